package workspace_test

import (
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/state"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/spec"
	"agentbox/launcher/internal/workspace"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestPathInBox(t *testing.T) {
	for onHost, want := range map[string]string{
		"/Users/me/shop":     "/Users/me/shop",
		"/srv/a, b":          "/workspaces/a--b",
		"/home/agentbox/app": "/workspaces/app",
		"/usr":               "/workspaces/usr",
	} {
		if got := workspace.PathInBox(onHost); got != want {
			t.Errorf("%s: got %s", onHost, got)
		}
	}
}

func TestALaunchCommandRepeatsTheProtection(t *testing.T) {
	try := &state.Staging{Purpose: state.Try}
	for want, request := range map[string]spec.Request{
		"agentbox start fix --agent none --safe --net none --block-folder=a": {Name: "fix", Safe: true, Net: "none", Blocked: []string{"a"}},
		"agentbox start in-place --agent none --no-git-worktree":             {InPlace: true},
		"agentbox try --keep-container --preset=node:22 --strict -- true":    {Staging: try, Strict: true, Preset: "node:22"},
	} {
		w := boxtest.New(t)
		request.Agent, request.Args = agent.None, []string{"true"}
		w.CallsOf(request)
		b, err := w.Boxes().OpenNamed(t.Context(), "")
		w.Must(err)
		if got := workspace.Of(b).LaunchCommand(b); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		b.Unlock()
	}
}
