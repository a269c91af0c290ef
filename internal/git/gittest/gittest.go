// Package gittest serves the tests that run git.
package gittest

import (
	"os"
	"strings"
	"testing"
)

// Main is a TestMain that keeps the developer's git configuration and variables out of the tests.
func Main(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") {
			_ = os.Unsetenv(name)
		}
	}
	for _, name := range []string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME"} {
		_ = os.Setenv(name, os.DevNull)
	}
	m.Run()
}
