package merge_test

import (
	"strings"
	"testing"

	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/merge"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestMerge(t *testing.T) {
	for name, c := range map[string]struct {
		inCheckout string
		options    merge.Options
		// want is in the error or, without one, in the log of main.
		want string
	}{
		"uncommitted work and no terminal": {":", merge.Options{}, "no terminal to ask"},
		"only the commits":                 {":", merge.Options{Commit: new(false)}, "work\nfirst\n"},
		"all":                              {":", merge.Options{Commit: new(true)}, "of box fix\nwork\nfirst\n"},
		"squashed":                         {":", merge.Options{Commit: new(true), Squash: true}, "Squash branch 'fix'\nfirst\n"},
		"a message":                        {":", merge.Options{Commit: new(false), Message: "#1 done"}, "#1 done\n"},
		"squashed with a message":          {":", merge.Options{Commit: new(false), Squash: true, Message: "#1 done"}, "#1 done\nfirst\n"},
		"a conflict":                       {"echo b >file; git add file; git commit -qm b", merge.Options{Commit: new(false)}, "conflicts in:\nfile"},
		"an ignored file in the way":       {"echo file >>.git/info/exclude; touch file", merge.Options{Commit: new(false)}, "would overwrite file"},
		"an ignored file below its path": {
			"echo '*.log' >>.git/info/exclude; mkdir file; touch file/a.log", merge.Options{Commit: new(false)}, "would overwrite file",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := boxtest.New(t)
			w.CallsOf(boxtest.Command("true"))
			w.Shell("cd agentbox-worktrees/fix; echo a >file; git add file; git commit -qm work; touch more")
			w.Shell(c.inCheckout)
			err := mergeBoxes(t, w, c.options, "fix")
			got := w.Shell("git log --format=%s")
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q", got)
			}
		})
	}
}
