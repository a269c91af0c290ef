package changes

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestPackagesForLinuxStayOffAMac(t *testing.T) {
	l := layerWith(t, "b/node_modules/fsevents/fsevents.node="+machOMagic, "b/node_modules/kept.js=1")
	build(t, l.Files(),
		"a/node_modules/rollup/rollup.node="+elfMagic, "a/node_modules/rollup/index.js=1",
		"c/node_modules/left-pad/index.js=1", "c/node_modules/left-pad/cli=#!/bin/sh",
		"d/node_modules/esbuild/esbuild="+elfMagic, "package-lock.json={}", "own.so="+elfMagic)
	must(t, os.Remove(filepath.Join(l.Files(), "b/node_modules/fsevents/fsevents.node")))
	must(t, os.Chmod(filepath.Join(l.Files(), "c/node_modules/left-pad/cli"), 0o755))
	must(t, os.Chmod(filepath.Join(l.Files(), "d/node_modules/esbuild/esbuild"), 0o755))
	list := scan(t, l)
	if got := l.LinuxOnly(list, "darwin"); !slices.Equal(got, []string{"a/node_modules", "b/node_modules", "d/node_modules"}) {
		t.Errorf("on macOS: got %q", got)
	}
	if got := l.LinuxOnly(list, "linux"); got != nil {
		t.Errorf("on Linux: got %q", got)
	}
}
