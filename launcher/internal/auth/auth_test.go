package auth_test

import (
	"errors"
	"runtime"
	"testing"

	"agentbox/launcher/internal/auth"
	"agentbox/launcher/internal/boxtest"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestAKeyIsCheckedSavedAndForgotten(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this would use the real keychain")
	}
	handler := auth.Handler{Host: boxtest.New(t).Host}
	for _, key := range []string{"", "two words", "line\nline"} {
		if handler.SaveKey("codex", "", key) == nil {
			t.Errorf("%q is taken for a key", key)
		}
	}
	saveErr := handler.SaveKey("codex", "", "\ufeffdummy\r\n")
	if status, err := handler.Status("codex"); errors.Join(saveErr, err) != nil || status.Saved != "CODEX_API_KEY" {
		t.Errorf("got %+v, %v and %v", status, saveErr, err)
	}
	logoutErr := handler.Logout("codex")
	if status, err := handler.Status("codex"); errors.Join(logoutErr, err) != nil || status.Saved != "" {
		t.Errorf("got %+v, %v and %v", status, logoutErr, err)
	}
}
