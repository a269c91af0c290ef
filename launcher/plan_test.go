package launcher

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/state"
	"agentbox/runtime"
)

// planOn plans for engines and hosts that the tests cannot run on.
func planOn(t *testing.T, engine runtime.Engine, in inputs, home string) Plan {
	t.Helper()
	var err error
	if in.agent, err = agent.Lookup("claude-code"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	plan, err := makePlan(planner{
		inputs: &in, engine: &engine, user: engine.UserFor(runtime.User{UID: 501, GID: 20}), tree: in.identity.Workspace,
		dirs: config.Dirs{Home: home, Cache: filepath.Join(home, "cache")}, folder: state.Store{Dir: filepath.Join(home, "state")}.Box("id"),
	})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func mountArgument(t *testing.T, plan Plan, source string) string {
	t.Helper()
	i := slices.IndexFunc(plan.EngineCommand, func(arg string) bool {
		return strings.Contains(arg, "="+source+",") || strings.Contains(arg, "="+source+":")
	})
	if i < 0 {
		t.Fatalf("%s is not mounted in %q", source, plan.EngineCommand)
	}
	return plan.EngineCommand[i]
}

func TestSELinuxLabels(t *testing.T) {
	for _, engine := range []runtime.Engine{{Name: runtime.Podman, Info: runtime.Info{Podman: true}}, {Name: runtime.Docker}} {
		t.Run(engine.Name, func(t *testing.T) {
			home := t.TempDir()
			project, ssh := filepath.Join(home, "project"), filepath.Join(home, ".ssh")
			if err := os.Mkdir(ssh, 0o700); err != nil {
				t.Fatal(err)
			}
			shared := func(arg string) bool { return strings.HasSuffix(arg, "relabel=shared") || strings.HasSuffix(arg, ":z") }
			const unconfined = "--security-opt=label=disable"

			in := inputs{host: config.Host{SELinux: true}, identity: state.Identity{Workspace: project}}
			plan := planOn(t, engine, in, home)
			for _, source := range []string{project, filepath.Join(home, ".claude")} {
				if arg := mountArgument(t, plan, source); !shared(arg) {
					t.Errorf("%s lacks the shared label", arg)
				}
			}
			if slices.Contains(plan.EngineCommand, unconfined) {
				t.Error("an ordinary box is unconfined")
			}

			in.identity.Workspace = home
			in.mounts = []config.Mount{{Source: ssh, Target: "/ssh", Label: "Z"}, {Source: "/etc", Target: "/host-etc"}}
			plan = planOn(t, engine, in, home)
			for _, source := range []string{home, ssh, "/etc"} {
				if arg := mountArgument(t, plan, source); !strings.HasPrefix(arg, "--mount") || strings.Contains(arg, "relabel") {
					t.Errorf("%s is relabelled", arg)
				}
			}
			if !slices.Contains(plan.EngineCommand, unconfined) || len(plan.Warnings) != 1 {
				t.Errorf("want an unconfined box and one warning, got %q and %q", plan.EngineCommand, plan.Warnings)
			}
		})
	}
}

func TestRootlessDockerRunsAsTheMappedRoot(t *testing.T) {
	plan := planOn(t, runtime.Engine{Name: runtime.Docker, Info: runtime.Info{Rootless: true}}, inputs{identity: state.Identity{Workspace: "/p/q"}}, t.TempDir())
	for _, want := range []string{"--user=0:0", "--env=IS_SANDBOX=1"} {
		if !slices.Contains(plan.EngineCommand, want) {
			t.Errorf("%s is missing from %q", want, plan.EngineCommand)
		}
	}
}
