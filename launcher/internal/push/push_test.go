package push_test

import (
	"slices"
	"strings"
	"testing"

	"agentbox/internal/link"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/push"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestABoxCanPushOnlyItsOwnBranch(t *testing.T) {
	w, request := boxtest.New(t), boxtest.Command("wait")
	w.Shell("git init -q --bare ../origin; git remote add origin ../origin")
	request.Detach = true
	result, err := w.Launch(request)
	w.Must(err)
	commit := strings.TrimSpace(w.Shell("git rev-parse fix"))
	for want, asked := range map[string]link.Push{
		"only its own branch": {Remote: "origin", Ref: "refs/heads/main", Commit: commit},
		"has no remote":       {Remote: "elsewhere", Ref: "refs/heads/fix", Commit: commit},
		"cannot delete":       {Remote: "origin", Ref: "refs/heads/fix"},
	} {
		if _, err := push.Prepare(t.Context(), w.Host, result.BoxID, asked); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v", asked, err)
		}
	}
	planned, err := push.Prepare(t.Context(), w.Host, result.BoxID, link.Push{Remote: "origin", Ref: "refs/heads/fix", Commit: commit})
	if err != nil || !slices.Contains(planned.Args, commit+":refs/heads/fix") {
		t.Errorf("got %q and %v", planned.Args, err)
	}
}
