package backend

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentbox/internal/disk"
	"agentbox/internal/health"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Engines finds podman and docker.
type Engines runtime.Finder

// Choose prefers podman.
func (e Engines) Choose(ctx context.Context, reference string) (chosen Backend, passedOver, err error) {
	found, passedOver, err := runtime.Finder(e).Choose(ctx, reference)
	if err != nil {
		return nil, passedOver, err
	}
	return engine{found}, passedOver, nil
}

// Installed reports whether the engine's program is on PATH.
func (Engines) Installed(reference string) bool { return runtime.Installed(reference) }

// Names lists the two engines.
func (Engines) Names() []string { return []string{runtime.Podman, runtime.Docker} }

// Used lists the engines whose answers are remembered.
func (e Engines) Used() []string {
	remembered := disk.List(filepath.Join(e.CacheDir, "engines"))
	return lists.Filter(e.Names(), func(name string) bool {
		return slices.ContainsFunc(remembered, func(dir string) bool { return strings.HasPrefix(filepath.Base(dir), name) })
	})
}

// engine is podman or docker as a Backend. Most methods are those of runtime.Engine.
type engine struct{ *runtime.Engine }

func (e engine) Name() string { return e.Engine.Name }

func (e engine) Capabilities() Capabilities {
	info := e.Info
	capabilities := Capabilities{
		Arch: info.Arch, Platform: e.Platform(), CPUs: info.CPUs, Memory: info.Memory,
		LimitsMemory: info.LimitsMemory, LimitsCPU: info.LimitsCPU, LimitsProcesses: info.LimitsProcesses, CgroupVersion: info.CgroupVersion,
		Native: info.Native, Rootless: info.Rootless, Elsewhere: info.Elsewhere,
		Overlay: !info.Remote, OverlayWithSELinux: info.Podman, Labels: info.Podman,
		ScratchDir: e.ScratchDir(""), Sockets: e.socketCandidates(),
	}
	if !info.Podman {
		capabilities.DaemonID = info.ID
	}
	return capabilities
}

func (e engine) arguments(call Call) []string {
	switch call := call.(type) {
	case Run:
		return e.RunArgs(call.Spec, call.Detach)
	case RunService:
		return e.ServiceArgs(call.Spec)
	case Start:
		return e.StartArgs(call.Container, call.Detach)
	case Attach:
		return e.AttachArgs(call.Container)
	case Exec:
		return e.ExecArgs(call.Container, call.Terminal, call.Command...)
	}
	panic(fmt.Sprintf("unknown call %T", call))
}

func (e engine) Do(ctx context.Context, call Call) error { return e.Call(ctx, e.arguments(call)) }

func (e engine) Connect(ctx context.Context, call Call, streams proc.Command) (Client, error) {
	process, err := e.Client(ctx, e.arguments(call), streams)
	if err != nil {
		return nil, err
	}
	return process, nil
}

func (e engine) CommandLine(call Call) []string {
	return append([]string{e.Name()}, e.arguments(call)...)
}

func (e engine) Logs(ctx context.Context, name string) string { return e.LastWords(ctx, name) }

// socketCandidates has more than the client's socket, because in a VM that one is only forwarded, and is dead when mounted.
func (e engine) socketCandidates() (paths []string) {
	candidates := []string{e.Info.Socket}
	switch {
	case e.Info.Podman:
		candidates = append(candidates, strings.TrimPrefix(os.Getenv("CONTAINER_HOST"), "unix://"))
	case e.Info.Rootless:
		candidates = append(candidates, fmt.Sprintf("/run/user/%d/docker.sock", os.Getuid()), "/run/user/1000/docker.sock")
	default:
		candidates = append(candidates, UsualSocket)
	}
	for _, path := range candidates {
		if strings.HasPrefix(path, "/") && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (e engine) LocalSocket() (Socket, error) {
	path := e.Socket()
	info, err := os.Stat(path)
	switch {
	case err == nil && info.Mode().Type() == os.ModeSocket:
		socket := Socket{Path: disk.Real(path)}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Getuid() && !e.Info.Rootless {
			socket.Groups = []int{int(stat.Gid)}
		}
		return socket, nil
	case e.Info.Podman:
		return Socket{}, ui.Fail("--mount-docker-socket: podman's socket is not at %s", path).
			Hint("start it with `systemctl --user start podman.socket` or `podman system service --time=0 &`, or set DOCKER_HOST=unix://PATH")
	}
	return Socket{}, ui.Fail("--mount-docker-socket: docker has no unix socket at %q", path).Hint("set DOCKER_HOST=unix://PATH")
}

func (e engine) ExplainMountFailure(mounts []runtime.Mount, complaint string) *ui.Problem {
	var unseen string
	for _, mount := range mounts {
		if mount.Type == "" && strings.Contains(complaint, mount.Source) && disk.Exists(mount.Source) && len(mount.Source) > len(unseen) {
			unseen = mount.Source
		}
	}
	if unseen == "" {
		return nil
	}
	lines := strings.Split(complaint, "\n")
	said := lines[max(0, slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, unseen) }))]
	if e.Info.Elsewhere != "" {
		return ui.Fail("%s is set to use %s, which cannot see %s", e.Name(), e.Info.Elsewhere, unseen).Hint(ElsewhereHint)
	}
	if e.Info.Snap {
		return ui.Fail("docker is installed as a snap, which cannot see %s:\n%s", unseen, said).
			Hint("move that folder below your home folder, or replace the snap with your distribution's docker package")
	}
	return ui.Fail("%s cannot mount %s, which exists on this machine:\n%s", e.Name(), unseen, said).
		Hint("if the engine runs in a VM, share that folder with it (Docker Desktop: Settings > Resources > File sharing; " +
			"podman: podman machine init --volume; colima: --mount), or move it below your home folder")
}

func (e engine) CheckHealth(ctx context.Context, report *health.Report) error {
	if err := e.TryRuntime(ctx); err != nil {
		return err
	}
	info := e.Info
	report.OK("engine", "%s %s", e.Name(), info.Version)
	resources := fmt.Sprintf("%s, %s, %d MiB", info.Arch, ui.Count(info.CPUs, "CPU"), info.Memory>>20)
	switch {
	case info.Elsewhere != "":
		report.Warn("machine", info.Elsewhere+", which cannot see this machine's folders: "+resources, ElsewhereHint)
	case info.Native:
		report.OK("machine", "this one: %s", resources)
	default:
		report.OK("machine", "a VM, or namespaces apart from this machine's: %s", resources)
	}
	if info.Storage == "vfs" {
		report.Warn("storage", "the vfs driver copies the whole image at every start",
			`set driver = "overlay" in storage.conf, or install fuse-overlayfs`)
	}
	switch {
	case !info.Rootless:
		report.OK("rootless", "no: the engine runs as root, and boxes as your user")
	case !info.SubordinateIDs || !info.Remote && info.Podman && !proc.Installed("newuidmap"):
		report.Fail("rootless", ui.Fail("your user has no subordinate ids, or newuidmap is missing").
			Hint("install uidmap; then run `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER && podman system migrate`"))
	default:
		report.OK("rootless", "yes")
	}
	if info.LimitsMemory && info.LimitsCPU {
		report.OK("cgroups", "v%s: --memory and --cpus are enforced", info.CgroupVersion)
	} else {
		report.Warn("cgroups", "v"+info.CgroupVersion+": --memory or --cpus cannot be enforced",
			"a rootless engine needs cgroup v2, with the memory and cpu controllers delegated to your user")
	}
	return nil
}
