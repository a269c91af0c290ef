//go:build linux

package git

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

func TestPlainCheckoutAgreesWithGit(t *testing.T) {
	for _, c := range []struct {
		script, from string
		plain        bool
	}{
		{"", ".", true},
		{"mkdir -p a/b; git remote add origin 'https://example.com/a b'; git config branch.x/y.remote origin", "a/b", true},
		{"git init -q inner", "inner", true},
		{"", ".git/refs", false},
		{"git init -q --bare inner.git", "inner.git", false},
		{"git config core.bare true", ".", false},
		{"mkdir other; git config core.worktree ../other", ".", false},
		{`printf '[core] worktree = /\n' >>.git/config`, ".", false},
		{"git config include.path more", ".", false},
		{"git config extensions.worktreeConfig true", ".", false},
		{"git config core.repositoryformatversion 7", ".", false},
		{"echo 'not a setting' >>.git/config", ".", false},
		{"echo >.git/HEAD", ".", false},
		{"mkdir -p a/.git", "a", false},
		{"git init -q --separate-git-dir=kept a", "a", false},
	} {
		root := disk.Real(t.TempDir())
		shell := func(dir, script string) (string, error) {
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir = dir
			out, err := cmd.Output()
			return strings.TrimSpace(string(out)), err
		}
		if _, err := shell(root, "git init -q; "+c.script+"\n"); err != nil {
			t.Fatal(c.script, err)
		}
		from := filepath.Join(root, c.from)
		found := plainCheckout(from)
		asked, _ := shell(from, "git rev-parse --show-toplevel --absolute-git-dir")
		if (found != "") != c.plain || c.plain && asked != found+"\n"+found+"/.git" {
			t.Errorf("%q, from %s: found %q, and git says %q", c.script, c.from, found, asked)
		}
	}
}
