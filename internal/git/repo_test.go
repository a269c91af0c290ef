package git

import (
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/proc"
)

func TestAWorktreeIsFoundAfterItWasMovedAndDeleted(t *testing.T) {
	p := newProject(t)
	p.shell("git worktree add -q first box && git worktree move first second && rm -r second")
	repo, err := Discover(t.Context(), proc.Runner{}, p.dir)
	if err != nil {
		t.Fatal(err)
	}
	for folder, want := range map[string]string{"second": filepath.Join(repo.CommonDir, "worktrees", "first"), "first": ""} {
		if got := repo.AdminDir(filepath.Join(p.dir, folder)); got != want {
			t.Errorf("the git dir of %s is %q, not %q", folder, got, want)
		}
	}
}

func TestAnIgnoredNameIsNotReadAsAPattern(t *testing.T) {
	p := newProject(t)
	p.shell("echo '*.log' >.gitignore")
	for asked, want := range map[string]string{":!odd.log file a.log": ":!odd.log a.log", "file": ""} {
		ignored, err := p.sealed().IgnoredAmong(t.Context(), strings.Fields(asked))
		if got := strings.Join(ignored, " "); got != want || err != nil {
			t.Errorf("of %q, git ignores %q (%v), not %q", asked, got, err, want)
		}
	}
}

// Git runs the clean filter while it refreshes the index. The filter looks for a process group that has git's id.
func TestAKillOfOurProcessGroupMissesAGitThatLocksTheIndex(t *testing.T) {
	p := newProject(t)
	p.shell(`echo text >probed; git add probed; touch -t 200001010000 probed; echo 'probed filter=probe' >.gitattributes
		git config filter.probe.clean 'kill -s 0 -- -$PPID && touch .git/own-group; cat'`)
	if _, err := In(proc.Runner{}, p.dir).Status(t.Context(), StatusOptions{}); err != nil {
		t.Fatal(err)
	}
	p.shell("test -e .git/own-group")
}
