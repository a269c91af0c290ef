package remove_test

import (
	"path/filepath"
	"strings"
	"testing"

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
