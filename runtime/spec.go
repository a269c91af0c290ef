package runtime

import (
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Mount puts a host path, a volume or a tmpfs in a container.
type Mount struct {
	// Type is empty for a host path, and otherwise "volume", "tmpfs" or "overlay". An overlay's
	// Options are its upperdir and workdir, and its paths hold no comma or colon.
	Type     string `json:"type,omitempty"`
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only"`
	// Label is "z" (shared) or "Z" (private) to relabel Source for SELinux.
	Label   string   `json:"label,omitempty"`
	Options []string `json:"options,omitempty"`
}

// Spec describes a container. It shows in `inspect`, so it holds no secret.
type Spec struct {
	Name    string   `json:"container"`
	Image   string   `json:"image"`
	Labels  []string `json:"labels"`
	User    User     `json:"user"`
	Groups  []int    `json:"groups,omitempty"`
	Network string   `json:"network"`
	// Hostname is empty for the engine's default.
	Hostname string `json:"hostname,omitempty"`
	Workdir  string `json:"workdir"`
	// Env is NAME=VALUE.
	Env        []string `json:"container_env"`
	Mounts     []Mount  `json:"mounts"`
	Privileged bool     `json:"privileged"`
	// Unconfined turns SELinux separation off, for mounts that must not be relabelled.
	Unconfined bool    `json:"selinux_unconfined"`
	Memory     int64   `json:"memory_bytes,omitempty"`
	CPUs       float64 `json:"cpus,omitempty"`
	OCIRuntime string  `json:"oci_runtime,omitempty"`
	Keep       bool    `json:"keep_container"`
	Terminal   bool    `json:"terminal"`
	// AsRoot starts the container as root, for an entry script that then becomes User.
	AsRoot      bool     `json:"starts_as_root,omitempty"`
	Init        bool     `json:"init,omitempty"`
	CapAdd      []string `json:"cap_add,omitempty"`
	SecurityOpt []string `json:"security_opt,omitempty"`
	// Hardened takes away all capabilities, new privileges and the writing of the root file system.
	Hardened  bool `json:"hardened,omitempty"`
	Processes int  `json:"pids_limit,omitempty"`
	// WritableRoot keeps the root file system of a Hardened container writable.
	WritableRoot bool `json:"writable_root,omitempty"`
	// KeepGroups lets the user keep the caller's secondary groups on a rootless engine. Only podman with crun can do that.
	KeepGroups bool `json:"keep_groups,omitempty"`
	// SharesUsers is true if the container whose network this one joins was made for the same User.
	SharesUsers bool `json:"-"`
	// Deadline is how long a container on a cluster may exist. The engines have no such limit.
	Deadline time.Duration `json:"-"`
	// Extra are further arguments. Any other field wins over them.
	Extra []string `json:"run_args,omitempty"`
	// Entry is the program and its arguments; the image's own entry point is not used.
	Entry []string `json:"-"`
}

// RunArgs returns the arguments that make and start the container, attached unless detach is set.
func (e *Engine) RunArgs(spec Spec, detach bool) []string {
	// Without --sig-proxy=false the container dies with the client. The default log driver would
	// store everything that crosses the terminal.
	args := slices.Concat([]string{"run"}, spec.Extra, []string{"--interactive", "--sig-proxy=false", "--log-driver=none"})
	args = append(args, "--pull=never", "--no-healthcheck", e.detachKeys())
	args = appendIf(args, spec.Init, "--init")
	args = appendValue(args, "--cap-add", spec.CapAdd...)
	args = appendValue(args, "--security-opt", spec.SecurityOpt...)
	args = appendIf(args, detach, "--detach")
	args = appendIf(args, spec.Terminal, "--tty")
	args = appendIf(args, !spec.Keep, "--rm")
	args = appendIf(args, spec.Privileged, "--privileged")
	args = appendIf(args, spec.Unconfined, "--security-opt=label=disable")
	// Podman would copy the proxy variables, passwords included, to where `inspect` shows them.
	args = appendIf(args, e.Info.Podman, "--http-proxy=false")
	args = append(args, e.userNamespaceArgs(spec)...)
	args = append(args, e.hardeningArgs(spec)...)
	args = appendIf(args, spec.Memory > 0, "--memory="+strconv.FormatInt(spec.Memory, 10))
	args = appendIf(args, spec.CPUs > 0, "--cpus="+strconv.FormatFloat(spec.CPUs, 'f', -1, 64))
	args = appendValue(args, "--runtime", spec.OCIRuntime)
	args = appendValue(args, "--name", spec.Name)
	args = appendValue(args, "--label", spec.Labels...)
	args = appendValue(args, "--network", spec.Network)
	args = appendValue(args, "--hostname", spec.Hostname)
	if spec.AsRoot {
		spec.User = User{}
	}
	args = appendValue(args, "--user", spec.User.String())
	for _, group := range spec.Groups {
		args = appendValue(args, "--group-add", strconv.Itoa(group))
	}
	addsGroup := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--group-add") })
	args = appendIf(args, spec.KeepGroups && e.Info.Podman && !addsGroup, "--group-add=keep-groups") // podman refuses it beside another
	args = appendValue(args, "--workdir", spec.Workdir)
	args = appendValue(args, "--env", spec.Env...)
	for _, mount := range spec.Mounts {
		args = append(args, e.mountArg(mount))
	}
	return slices.Concat(args, []string{"--entrypoint=" + spec.Entry[0], spec.Image}, spec.Entry[1:])
}

func (e *Engine) userNamespaceArgs(spec Spec) []string {
	switch {
	case !e.Info.Podman || !e.Info.Rootless || spec.User.UID == 0:
		return nil
	case spec.SharesUsers:
		return []string{"--userns=" + spec.Network}
	}
	// A user namespace cannot mount the sysfs of a network that it does not own. So the host's /sys is
	// mounted instead. On the host's network, podman does that itself.
	return appendIf([]string{"--userns=keep-id"}, strings.HasPrefix(spec.Network, "container:"), "--volume=/sys:/sys:ro")
}

func (e *Engine) hardeningArgs(spec Spec) []string {
	args := appendIf(nil, spec.Processes > 0, "--pids-limit="+strconv.Itoa(spec.Processes))
	if !spec.Hardened {
		return args
	}
	args = append(args, "--cap-drop=ALL", "--security-opt=no-new-privileges")
	if spec.WritableRoot {
		return args
	}
	for _, dir := range []string{"/tmp", "/var/tmp"} {
		args = appendIf(args, !spec.mountsAt(dir), "--tmpfs="+dir+":rw,exec,nosuid,nodev,mode=1777") // installers run what they unpack there
	}
	// Podman 5 makes /dev/shm read-only with the root unless its client says otherwise, which the client of podman 4.3 cannot do.
	if e.Info.Remote && !spec.choosesSharedMemory() {
		args = append(args, "--tmpfs=/dev/shm:rw,noexec,nosuid,nodev,mode=1777,size=64m")
	}
	return append(args, "--read-only")
}

func (s Spec) mountsAt(target string) bool {
	return slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.Target == target })
}

// choosesSharedMemory reports whether a mount or an extra argument says what /dev/shm is.
func (s Spec) choosesSharedMemory() bool {
	return s.mountsAt("/dev/shm") || slices.ContainsFunc(s.Extra, func(arg string) bool {
		return strings.HasPrefix(arg, "--shm-size") || strings.HasPrefix(arg, "--ipc") || strings.Contains(arg, "/dev/shm")
	})
}

// ServiceArgs returns the arguments that start an image as it is, in the background. Entry is its command.
func (e *Engine) ServiceArgs(spec Spec) []string {
	args := []string{"run", "--detach", "--pull=never", "--name=" + spec.Name, "--network=" + spec.Network}
	args = appendIf(args, e.Info.Podman, "--http-proxy=false")
	args = appendValue(args, "--label", spec.Labels...)
	args = appendValue(args, "--env", spec.Env...)
	for _, mount := range spec.Mounts {
		args = append(args, e.mountArg(mount))
	}
	return slices.Concat(args, []string{spec.Image}, spec.Entry)
}

// mountArg prefers --mount, which can quote any path and never creates a missing source. Only
// --volume takes the user's other options, and docker's SELinux label.
func (e *Engine) mountArg(mount Mount) string {
	if mount.Type == "overlay" {
		return e.overlayArg(mount)
	}
	if mount.Type != "" {
		fields := appendIf([]string{"type=" + mount.Type, "target=" + mount.Target}, mount.Source != "", "source="+mount.Source)
		fields = appendIf(fields, mount.ReadOnly, "readonly")
		return mountFlag(append(fields, mount.Options...))
	}
	needsVolume := len(mount.Options) > 0 || mount.Label != "" && !e.Info.Podman
	if needsVolume && !strings.Contains(mount.Source+mount.Target, ":") {
		options := appendIf(slices.Clone(mount.Options), mount.ReadOnly, "ro")
		options = appendIf(options, mount.Label != "", mount.Label)
		return "--volume=" + mount.Source + ":" + mount.Target + ":" + strings.Join(options, ",")
	}
	fields := []string{"type=bind", "source=" + mount.Source, "target=" + mount.Target}
	fields = appendIf(fields, mount.ReadOnly, "readonly")
	fields = appendIf(fields, e.Info.Podman && mount.Label == "z", "relabel=shared")
	fields = appendIf(fields, e.Info.Podman && mount.Label == "Z", "relabel=private")
	return mountFlag(fields)
}

// overlayArg mounts an overlay. Docker has no option for that, so it gets a volume that is one.
func (e *Engine) overlayArg(mount Mount) string {
	options := strings.Join(mount.Options, ",")
	if e.Info.Podman {
		return "--volume=" + mount.Source + ":" + mount.Target + ":O," + options
	}
	// Without userxattr, only root could read the attributes with which the overlay marks its folders.
	return mountFlag([]string{
		"type=volume", "target=" + mount.Target, "volume-nocopy", "volume-driver=local", "volume-opt=type=overlay",
		"volume-opt=device=overlay", "volume-opt=o=lowerdir=" + mount.Source + "," + options + ",userxattr",
	})
}

// mountFlag writes --mount, whose value both engines read as a line of CSV.
func mountFlag(fields []string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder takes every write
	return "--mount=" + strings.TrimSuffix(line.String(), "\n")
}

// StartArgs returns the arguments that start a stopped container, attached unless detach is set.
func (e *Engine) StartArgs(name string, detach bool) []string {
	if detach {
		return []string{"start", name}
	}
	args := []string{"start", "--attach", "--interactive", e.detachKeys()}
	args = appendIf(args, e.Info.Podman, "--sig-proxy=false")
	return append(args, name)
}

// AttachArgs returns the arguments that join a container's main process.
func (e *Engine) AttachArgs(name string) []string {
	return []string{"attach", "--sig-proxy=false", e.detachKeys(), name}
}

// ExecArgs returns the arguments that run a command beside the main process.
func (e *Engine) ExecArgs(name string, terminal bool, command ...string) []string {
	args := appendIf([]string{"exec", "--interactive", e.detachKeys()}, terminal, "--tty")
	return slices.Concat(args, []string{name}, command)
}

// detachKeys frees Ctrl-P, which agents use. Docker cannot turn its keys off, so it gets a
// sequence that nobody types. So does a remote podman: before 5.8 its client refuses an empty value,
// and for an exec its server takes an empty value to mean Ctrl-P Ctrl-Q.
func (e *Engine) detachKeys() string {
	if e.Info.Podman && !e.Info.Remote {
		return "--detach-keys="
	}
	return "--detach-keys=ctrl-^,ctrl-@,ctrl-^"
}

func appendIf(list []string, condition bool, item string) []string {
	if condition {
		return append(list, item)
	}
	return list
}
