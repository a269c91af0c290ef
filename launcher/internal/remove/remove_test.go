package remove_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/remove"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestRemoveRefusesUnsavedWork(t *testing.T) {
	for reason, script := range map[string]string{
		"uncommitted new":        "touch new",
		"unmerged commit":        "git commit -q --allow-empty -m work",
		"its worktree is locked": "git worktree lock .",
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			w := boxtest.New(t)
			w.CallsOf(boxtest.Command("true"))
			tip := w.Shell("cd agentbox-worktrees/fix; " + script + "; git rev-parse HEAD")
			handler := remove.Handler{Boxes: w.Boxes(), Streams: w.Host.Streams}
			if failed, err := handler.Remove(t.Context(), nil, remove.Options{}); !failed || err != nil || !strings.Contains(w.Said(), reason) {
				t.Errorf("rm gave %v and %v", failed, err)
			}
			if failed, err := handler.Remove(t.Context(), nil, remove.Options{Merged: true, Force: true}); failed || err != nil {
				t.Errorf("rm --merged gave %v and %v", failed, err)
			}
			w.ExpectState("ended")
			if failed, err := handler.Remove(t.Context(), nil, remove.Options{Force: true}); failed || err != nil {
				t.Errorf("rm --force gave %v and %v", failed, err)
			}
			if disk.Exists(filepath.Join(w.Host.Dir, "agentbox-worktrees/fix")) || !strings.Contains(w.Shell("git rev-list --all"), tip) {
				t.Error("the worktree is left, or its commit is lost")
			}
		})
	}
}

// removeFix runs rm on the box fix, and returns what it has printed.
func removeFix(t *testing.T, w *boxtest.World, options remove.Options, wantFailure bool) string {
	t.Helper()
	before := len(w.Said())
	failed, err := remove.Handler{Boxes: w.Boxes(), Streams: w.Host.Streams}.Remove(t.Context(), []string{"fix"}, options)
	if failed != wantFailure || err != nil {
		t.Fatalf("rm gave %v and %v", failed, err)
	}
	return w.Said()[before:]
}

func TestARefusalClaimsUnsavedWorkOnlyIfThereIsSome(t *testing.T) {
	t.Parallel()
	w, request := boxtest.New(t), boxtest.Command("wait")
	request.Detach = true
	w.CallsOf(request)
	expectRefusal := func(want string) {
		t.Helper()
		if said := removeFix(t, w, remove.Options{}, true); !strings.Contains(said, "error: "+want) {
			t.Errorf("rm said %q, not %q", said, want)
		}
	}
	expectRefusal("box fix is still running\nhint: end it with `agentbox stop fix`")
	w.Shell("touch agentbox-worktrees/fix/new")
	expectRefusal("box fix has work that is saved nowhere else:\n  its session is running\n  uncommitted new")
	w.Must(w.Backend.Stop(t.Context(), "agentbox-project-fix", 0))
	w.Shell("cd agentbox-worktrees/fix; rm new; git worktree lock .")
	expectRefusal("box fix cannot be removed while its worktree is locked\nhint: run `git -C")
}

func TestTheCommitsOfAMergedBoxAreNotCalledUnmerged(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	// The second launch notes the first version of the commit, and the third one keeps that version as dropped.
	w.Shell("cd agentbox-worktrees/fix; git commit -q --allow-empty -m first-version")
	w.CallsOf(boxtest.Command("true"))
	w.Shell("cd agentbox-worktrees/fix; git commit -q --allow-empty --amend -m second-version")
	w.CallsOf(boxtest.Command("true"))
	w.Shell("git merge -q fix")
	said := removeFix(t, w, remove.Options{Merged: true}, false)
	if !strings.Contains(said, "a backup of") || strings.Contains(said, "no branch") || !strings.Contains(said, "removed box fix") {
		t.Errorf("rm said %q", said)
	}
	if kept := w.Shell("git log --format=%s --glob=refs/agentbox --not main"); kept != "first-version\n" {
		t.Errorf("the repository keeps %q", kept)
	}
}

func TestACommitOnADetachedHeadIsCalledUnmerged(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	w.Shell("cd agentbox-worktrees/fix; git switch -q --detach; git commit -q --allow-empty -m work")
	if said := removeFix(t, w, remove.Options{Force: true}, false); !strings.Contains(said, "commits that are on no branch") {
		t.Errorf("rm said %q", said)
	}
}

func TestARemovalDeletesTheExpiredCheckpointsOfOtherBoxes(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	expired := checkpoint.StoreOf(w.Host.Store(), "removed-long-ago")
	w.Must(os.MkdirAll(expired.Dir, 0o700))
	w.Shell("touch agentbox-worktrees/fix/new")
	removeFix(t, w, remove.Options{Force: true}, false)
	if left := checkpoint.Orphans(w.Host.Store()); len(left) != 1 || left[0].IsExpired() {
		t.Errorf("only the last checkpoint of the box fix should be left, but these stores are: %v", left)
	}
}
