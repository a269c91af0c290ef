package runtime

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

// The engines in these tests are scripts. Their answers have the fields and the spelling of each
// engine's source or of published output, cut down to what agentbox reads and a little more.
const (
	podman6Info = `{"host":{"arch":"arm64","cgroupVersion":"v2","cgroupControllers":["cpu","io","memory","pids"],"cpus":5,"memTotal":2036006912,
		"idMappings":{"gidmap":[],"uidmap":[{"container_id":0,"host_id":501,"size":1},{"container_id":1,"host_id":100000,"size":1000000}]},
		"ociRuntime":{"name":"crun","version":"crun version 1.27"},"remoteSocket":{"path":"unix:///run/user/501/podman/podman.sock","exists":true},
		"serviceIsRemote":true,"security":{"rootless":true,"selinuxEnabled":true},"emulatedArchitectures":["linux/amd64"]},
		"store":{"graphDriverName":"overlay","graphRoot":"/var/home/core/.local/share/containers/storage"},"version":{"Version":"6.0.0"}}`
	podman6List = `[
		{"Id":"1","Names":["one"],"Labels":{"agentbox.box":"a,b=c","agentbox.state":"s"},"State":"running","Status":"Up 2 minutes","Created":1781000000},
		{"Id":"2","Names":["two"],"Labels":null,"State":"exited","Status":"Exited (3) 1 second ago","Created":1781000000}
	]`
	podman6Connections = `[{"Name":"other","URI":"ssh://core@127.0.0.1:50001/run/podman/podman.sock","Default":false},
		{"Name":"work","URI":"ssh://core@127.0.0.1:50002/run/user/501/podman/podman.sock","IsMachine":true,"Default":true}]`
	desktopInfo = `{"ID":"desktop-id","Name":"docker-desktop","KernelVersion":"6.10.14-linuxkit",
		"OperatingSystem":"Docker Desktop","Architecture":"aarch64",
		"NCPU":8,"MemTotal":8217473024,"ServerVersion":"29.0.1","Driver":"overlayfs","CgroupVersion":"2","DockerRootDir":"/var/lib/docker",
		"MemoryLimit":true,"CpuCfsQuota":true,"PidsLimit":true,"SecurityOptions":["name=seccomp,profile=builtin","name=cgroupns"]}`
	snapInfo = `{"ServerVersion":"29.3.1","OperatingSystem":"Ubuntu Core 24","DockerRootDir":"/var/snap/docker/common/var-lib-docker"}`
)

// scripted puts a program on PATH that answers by the branches of a shell's case statement.
// It returns a Finder, and a function that takes the calls so far.
func scripted(t *testing.T, name, branches string) (Finder, func() []string) {
	t.Helper()
	dir := t.TempDir()
	log := filepath.Join(dir, "calls")
	script := "#!/bin/sh\necho \"$*\" >>'" + log + "'\ncase \"$*\" in\n" + branches + "\nesac\n"
	if err := disk.Write(filepath.Join(dir, name), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("HOME", dir)
	for _, variable := range strings.Fields("DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG CONTAINER_HOST CONTAINER_CONNECTION XDG_CONFIG_HOME") {
		t.Setenv(variable, "")
	}
	return Finder{CacheDir: filepath.Join(dir, "cache")}, func() []string {
		text, _ := os.ReadFile(log)
		_ = os.Remove(log)
		return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
}

// answer is the branch that prints a text for a call that has these words.
func answer(words, text string) string { return "*'" + words + "'*) echo '" + text + "' ;;\n" }

func dockerContextAt(name, address string) string {
	return answer("context inspect", `[{"Name":"`+name+`","Endpoints":{"docker":{"Host":"`+address+`"}}}]`)
}

// refusesMounts is the branch of an engine that lacks this machine's folders.
const refusesMounts = `*'create --name'*) echo "Error: no such file or directory: $*" >&2; exit 125 ;;` + "\n"

func choose(t *testing.T, finder Finder, reference string) *Engine {
	t.Helper()
	engine, _, err := finder.Choose(t.Context(), reference)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func TestPodman6InAMachineOfAnyName(t *testing.T) {
	finder, calls := scripted(t, Podman, answer("info --format", podman6Info)+
		answer("connection list", podman6Connections)+answer("--format json", podman6List))
	engine := choose(t, finder, Podman)
	info := engine.Info
	if info.Version != "6.0.0" || info.CPUs != 5 || info.Arch != "arm64" || info.Native || info.Elsewhere != "" ||
		!info.LimitsMemory || info.Socket != "/run/user/501/podman/podman.sock" {
		t.Errorf("got %+v", info)
	}
	if made := strings.Join(calls(), "\n"); !strings.Contains(made, "\nrm --force") || !strings.Contains(made, "\nrmi ") {
		t.Errorf("the probe has not removed its container and image:\n%s", made)
	}
	containers, err := engine.Containers(t.Context(), LabelState+"=s")
	want := []Container{{Name: "one", Box: "a,b=c", State: "s", Running: true}, {Name: "two", Failed: true}}
	if err != nil || !slices.Equal(containers, want) {
		t.Errorf("got %+v, %v", containers, err)
	}
	for _, args := range [][]string{runArgs(engine, Spec{}), engine.StartArgs("c", false), engine.AttachArgs("c"), engine.ExecArgs("c", false)} {
		if slices.Contains(args, "--detach-keys=") {
			t.Errorf("a remote client before 5.8 refuses %q", args)
		}
	}
}

func TestPodmanThroughATunnelIsElsewhere(t *testing.T) {
	finder, _ := scripted(t, Podman, answer("info --format", podman6Info)+answer("connection list", podman6Connections)+refusesMounts)
	engine := choose(t, finder, Podman)
	if !engine.Info.OverSSH() || engine.Reference() != "podman --connection=work" {
		t.Errorf("got %q at %q", engine.Reference(), engine.Info.Elsewhere)
	}
}

func TestDockerDesktopIsAskedOnceUntilItRestarts(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "docker.sock")
	finder, calls := scripted(t, Docker, answer("info --format", desktopInfo)+dockerContextAt("desktop-linux", "unix://"+socket))
	info := choose(t, finder, Docker).Info
	if info.Native || info.Snap || info.Arch != "arm64" || info.CPUs != 8 || info.Memory != 8217473024 || !info.LimitsCPU || info.Socket != socket {
		t.Errorf("got %+v", info)
	}
	calls()
	choose(t, finder, Docker)
	if made := calls(); len(made) > 0 {
		t.Errorf("a remembered engine was asked %q", made)
	}
	if err := os.WriteFile(socket, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	choose(t, finder, Docker)
	if len(calls()) == 0 {
		t.Error("the engine was not asked again after its socket was replaced")
	}
}

func TestEveryCallGoesToTheReferencedContext(t *testing.T) {
	finder, calls := scripted(t, Docker, answer("info --format", desktopInfo)+dockerContextAt("big", "ssh://big")+
		refusesMounts+answer("image inspect", "[]"))
	engine, ctx := choose(t, finder, "docker --context=big"), t.Context()
	_, findErr := engine.FindImage(ctx, "image")
	_, listErr := engine.Containers(ctx, "label")
	for _, err := range []error{
		findErr, listErr, engine.Pull(ctx, "image", io.Discard), engine.Build(ctx, Build{Tag: "tag"}, io.Discard),
		engine.RunHelper(ctx, Spec{Entry: []string{"true"}}, nil, nil, nil), engine.ComposeUp(ctx, Compose{}, false, io.Discard),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	var verbs []string
	for _, call := range calls() {
		rest, pinned := strings.CutPrefix(call, "--context=big ")
		if !pinned {
			t.Errorf("%q goes to the default engine", call)
		}
		verbs = append(verbs, strings.Fields(rest)[0])
	}
	for _, verb := range []string{"pull", "build", "run", "compose"} {
		if !slices.Contains(verbs, verb) {
			t.Errorf("no %s among %q", verb, verbs)
		}
	}
}

func TestSnapIsKnownWhereverItsDataIs(t *testing.T) {
	for _, info := range []string{snapInfo, strings.Replace(snapInfo, "/var/snap/docker/common", "/home/data", 1)} {
		finder, _ := scripted(t, Docker, answer("info --format", info))
		if got, want := choose(t, finder, Docker).ScratchDir("/tmp"), os.Getenv("HOME")+"/snap/docker/common/agentbox"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestShimIsPodmanAndItsBannerIsNoOutput(t *testing.T) {
	local := strings.Replace(podman6Info, `"serviceIsRemote":true`, `"serviceIsRemote":false`, 1)
	scripted(t, Podman, answer("info --format", local))
	podman := filepath.Join(os.Getenv("HOME"), Podman)
	finder, _ := scripted(t, Docker, answer("info --format", shimBanner+" Create /etc/containers/nodocker to quiet msg.\n"+local))
	if info := choose(t, finder, Docker).Info; !info.Podman || !info.Native || info.Program != podman {
		t.Errorf("got %+v", info)
	}
}

func TestFailedBuildKeepsItsOutputAndStatus(t *testing.T) {
	finder, _ := scripted(t, Docker, answer("info --format", desktopInfo)+"build*) echo out; echo err >&2; exit 7 ;;")
	var output strings.Builder
	err := choose(t, finder, Docker).Build(t.Context(), Build{}, &output)
	if err == nil || err.Error() != "docker exited with status 7" || output.String() != "out\nerr\n" {
		t.Errorf("got %v and %q", err, output.String())
	}
}
