package agents

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyANewerValidLoginIsCopied(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		age     time.Duration
		copied  bool
	}{
		"newer":           {`{"new": 1}`, time.Minute, true},
		"older":           {`{"new": 1}`, 2 * time.Hour, false},
		"from the future": {`{"new": 1}`, -time.Hour, false},
		"cut short":       {`{"new"`, time.Minute, false},
	} {
		from, to := t.TempDir(), t.TempDir()
		write := func(dir, content string, age time.Duration) error {
			file := filepath.Join(dir, "auth.json")
			return errors.Join(os.WriteFile(file, []byte(content), 0o600), os.Chtimes(file, time.Time{}, time.Now().Add(-age)))
		}
		if err := errors.Join(write(from, c.content, c.age), write(to, "{}", time.Hour), copyIfNewer(from, to, "auth.json")); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(filepath.Join(to, "auth.json")); (string(got) == c.content) != c.copied {
			t.Errorf("%s: the login is %s", name, got)
		}
	}
}
