package runtime

import (
	"slices"
	"strings"
	"testing"

	"agentbox/internal/lists"
)

var (
	rootlessPodman = &Engine{Info: Info{Podman: true, Rootless: true}}
	rootfulPodman  = &Engine{Info: Info{Podman: true}}
	remotePodman   = &Engine{Info: Info{Podman: true, Remote: true}}
	rootlessDocker = &Engine{Info: Info{Rootless: true}}
	rootfulDocker  = &Engine{}
)

// wantArgs compares the arguments that start with one of the prefixes.
func wantArgs(t *testing.T, args []string, want string, prefixes ...string) {
	t.Helper()
	got := lists.Filter(args, func(arg string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(arg, prefix) })
	})
	if strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func runArgs(engine *Engine, spec Spec) []string {
	spec.Entry = []string{"true"}
	return engine.RunArgs(spec, false)
}

func TestMounts(t *testing.T) {
	for _, test := range []struct {
		engine *Engine
		mount  Mount
		want   string
	}{
		{rootfulDocker, Mount{Source: "/a b:c", Target: "/t", ReadOnly: true}, "--mount=type=bind,source=/a b:c,target=/t,readonly"},
		{rootfulDocker, Mount{Source: `/a,"b`, Target: "/t\nu"}, `--mount=type=bind,"source=/a,""b","target=/t` + "\nu\""},
		{rootfulPodman, Mount{Source: "/s", Target: "/t", Label: "z"}, "--mount=type=bind,source=/s,target=/t,relabel=shared"},
		{rootfulPodman, Mount{Source: "/s", Target: "/t", Label: "Z"}, "--mount=type=bind,source=/s,target=/t,relabel=private"},
		{rootfulDocker, Mount{Source: "/s", Target: "/t", Label: "Z", ReadOnly: true}, "--volume=/s:/t:ro,Z"},
		{rootfulDocker, Mount{Source: "/s:x", Target: "/t", Label: "Z", ReadOnly: true}, "--mount=type=bind,source=/s:x,target=/t,readonly"},
		{rootfulPodman, Mount{Source: "/s", Target: "/t", Options: []string{"noexec"}, Label: "z"}, "--volume=/s:/t:noexec,z"},
		{rootfulDocker, Mount{Type: "volume", Source: "v", Target: "/t", ReadOnly: true}, "--mount=type=volume,target=/t,source=v,readonly"},
		{rootfulDocker, Mount{Type: "tmpfs", Target: "/t", Options: []string{"tmpfs-size=1"}}, "--mount=type=tmpfs,target=/t,tmpfs-size=1"},
		{rootfulPodman, Mount{Type: "overlay", Source: "/s", Target: "/t", Options: []string{"upperdir=/u"}}, "--volume=/s:/t:O,upperdir=/u"},
		{
			rootfulDocker, Mount{Type: "overlay", Source: "/s", Target: "/t", Options: []string{"upperdir=/u"}},
			"--mount=type=volume,target=/t,volume-nocopy,volume-driver=local,volume-opt=type=overlay,volume-opt=device=overlay," +
				`"volume-opt=o=lowerdir=/s,upperdir=/u,userxattr"`,
		},
	} {
		wantArgs(t, runArgs(test.engine, Spec{Mounts: []Mount{test.mount}}), test.want, "--mount", "--volume")
	}
}

func TestHardening(t *testing.T) {
	const dropped = "--cap-drop=ALL --security-opt=no-new-privileges"
	for want, spec := range map[string]Spec{
		"":                             {},
		"--security-opt=label=disable": {Unconfined: true},
		"--pids-limit=9 " + dropped:    {Hardened: true, WritableRoot: true, Processes: 9},
		dropped + " --tmpfs=/var/tmp:rw,exec,nosuid,nodev,mode=1777 --read-only": {Hardened: true, Mounts: []Mount{{Target: "/tmp"}}},
	} {
		for _, engine := range []*Engine{rootlessPodman, rootfulDocker} {
			wantArgs(t, runArgs(engine, spec), want, "--cap", "--security-opt", "--tmpfs", "--read-only", "--pids-limit", "--privileged")
		}
	}
}

func TestAHardenedBoxInPodmansVMCanWriteItsSharedMemory(t *testing.T) {
	const own = "--tmpfs=/dev/shm:rw,noexec,nosuid,nodev,mode=1777,size=64m"
	wantArgs(t, runArgs(remotePodman, Spec{Hardened: true}), own, "--tmpfs=/dev/shm")
	for _, spec := range []Spec{
		{},
		{Hardened: true, WritableRoot: true},
		{Hardened: true, Extra: []string{"--shm-size=2g"}},
		{Hardened: true, Mounts: []Mount{{Target: "/dev/shm"}}},
	} {
		wantArgs(t, runArgs(remotePodman, spec), "", "--tmpfs=/dev/shm")
	}
}

func TestUserNamespaces(t *testing.T) {
	oldRunc := &Engine{Info: Info{Podman: true, Rootless: true, OldRunc: true}}
	for _, test := range []struct {
		engine *Engine
		spec   Spec
		want   string
	}{
		{rootlessPodman, Spec{}, "--userns=keep-id --user=1000:100"},
		{rootlessPodman, Spec{AsRoot: true}, "--userns=keep-id --user=0:0"},
		{rootlessPodman, Spec{Network: "container:c"}, "--userns=keep-id --volume=/sys:/sys:ro --user=1000:100"},
		{rootlessPodman, Spec{Network: "container:c", SharesUsers: true}, "--userns=container:c --user=1000:100"},
		{oldRunc, Spec{Network: "container:c"}, "--user=0:0"},
		{rootfulPodman, Spec{}, "--user=1000:100"},
		{rootfulDocker, Spec{}, "--user=1000:100"},
		{rootlessDocker, Spec{}, "--user=0:0"},
	} {
		test.spec.User = test.engine.UserOn(test.spec.Network, User{UID: 1000, GID: 100})
		wantArgs(t, runArgs(test.engine, test.spec), test.want, "--user", "--volume")
	}
}

func TestOnlyPodmanKeepsGroupsAndNeverBesideAnother(t *testing.T) {
	wantArgs(t, runArgs(rootlessPodman, Spec{KeepGroups: true}), "--group-add=keep-groups", "--group-add")
	wantArgs(t, runArgs(rootlessDocker, Spec{KeepGroups: true}), "", "--group-add")
	wantArgs(t, runArgs(rootlessPodman, Spec{KeepGroups: true, Groups: []int{7}}), "--group-add=7", "--group-add")
	wantArgs(t, runArgs(rootlessPodman, Spec{KeepGroups: true, Extra: []string{"--group-add=video"}}), "--group-add=video", "--group-add")
}

func TestEveryAttachedCallFreesCtrlP(t *testing.T) {
	const untyped = "ctrl-^,ctrl-@,ctrl-^"
	for engine, keys := range map[*Engine]string{rootlessPodman: "", remotePodman: untyped, rootfulDocker: untyped} {
		for _, args := range [][]string{runArgs(engine, Spec{}), engine.StartArgs("c", false), engine.AttachArgs("c"), engine.ExecArgs("c", true)} {
			wantArgs(t, args, "--detach-keys="+keys, "--detach-keys")
		}
	}
}

func TestFieldsComeAfterExtraArgumentsAndSoWin(t *testing.T) {
	args := rootfulDocker.RunArgs(Spec{Network: "none", Extra: []string{"--network=host"}, Image: "image", Entry: []string{"sh", "-c"}}, false)
	wantArgs(t, args, "--network=host --network=none --entrypoint=sh image -c", "--network", "--entrypoint", "image", "-c")
}
