package merge_test

import (
	"testing"

	"agentbox/internal/disk"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/remove"
)

func TestRemovingABoxThatAForgeHasMerged(t *testing.T) {
	if testing.Short() {
		t.Skip("makes a repository and a box for each of many cases")
	}
	const (
		squash = "git merge -q --squash fix; git commit -qm squashed; "
		rebase = "git cherry-pick main..fix; "
		// The box changes the last line of the file, and others change the first.
		nearby = "sed 1s/$/x/ lines >edited; mv edited lines; git commit -qam nearby; "
		pull   = "git merge -q --ff-only origin/main"
	)
	for name, c := range map[string]struct {
		onForge, here string
		removed       bool
	}{
		"squashed and fetched":          {squash, ":", true},
		"squashed and pulled":           {squash, pull, true},
		"rebased":                       {"put other other; " + rebase, ":", true},
		"squashed among other changes":  {nearby + squash + "put lines rewritten; ", ":", true},
		"rebased among other changes":   {nearby + rebase + "put lines rewritten; ", pull, true},
		"not merged":                    {nearby, ":", false},
		"partly merged":                 {nearby + "git cherry-pick fix~; ", ":", false},
		"merged with another content":   {"git merge -q --squash fix; put new other; ", ":", false},
		"a commit after the merge":      {squash, "cd agentbox-worktrees/fix; put late late", false},
		"taken back in part afterwards": {squash + nearby, "cd agentbox-worktrees/fix; git rm -q new; git commit -qm back", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := boxtest.New(t)
			w.Shell("seq 9 >lines; git add lines; git commit -qm lines")
			makeBox(w, "fix", "echo 10 >>lines; git commit -qam ten; put new new")
			tip := w.Shell("git update-ref refs/remotes/origin/fix fix; git rev-parse fix")
			w.Shell(put + "git switch -q --detach; " + c.onForge + "git update-ref refs/remotes/origin/main HEAD; git switch -q main; " + c.here)
			_, err := remove.Handler{Boxes: w.Boxes(), Streams: w.Host.Streams}.Remove(t.Context(), nil, remove.Options{Merged: true})
			w.Must(err)
			if removed := !disk.Exists(w.Host.Dir + "/agentbox-worktrees/fix"); removed != c.removed {
				t.Fatalf("removed: %v", removed)
			}
			if c.removed {
				expect(t, w, "git update-ref -d refs/remotes/origin/fix; git branch --list fix; git rev-list --all | grep "+tip, tip)
			}
		})
	}
}
