package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
)

const infoTimeout = 30 * time.Second

// Info is what an engine says about itself.
type Info struct {
	Format  int    `json:"format"`
	Version string `json:"version"`
	// Podman is also true for a `docker` command that is podman underneath.
	Podman   bool `json:"podman"`
	Rootless bool `json:"rootless"`
	// Remote is true for a podman in a VM or on another machine.
	Remote bool `json:"remote"`
	// Native is true if the engine's answer shows that it has this machine's kernel, files and network.
	// Of any other engine, only a probe can tell what it shares.
	Native bool `json:"native"`
	// Elsewhere is the address of an engine that does not see this machine's folders, and Reach the flags that lead there.
	Elsewhere string   `json:"elsewhere,omitempty"`
	Reach     []string `json:"reach,omitempty"`
	// Arch is as Go spells it.
	Arch            string `json:"arch"`
	CgroupVersion   string `json:"cgroup_version"`
	LimitsMemory    bool   `json:"limits_memory"`
	LimitsCPU       bool   `json:"limits_cpu"`
	LimitsProcesses bool   `json:"limits_processes"`
	Storage         string `json:"storage"`
	// SubordinateIDs is false for a rootless podman whose user has no range in /etc/subuid.
	SubordinateIDs bool `json:"subordinate_ids"`
	// Socket is the engine's API socket, if it is a unix socket.
	Socket string `json:"socket"`
	// ImageIndex is the file in which a local podman lists its images.
	ImageIndex string `json:"image_index"`
	// OldRunc is true for a podman with runc before 1.2.
	OldRunc bool `json:"old_runc"`
	// CPUs and Memory, in bytes, are what the engine's machine or VM has. They are 0 if it does not say.
	CPUs   int   `json:"cpus"`
	Memory int64 `json:"memory_bytes"`
	// ID tells one docker daemon from another.
	ID string `json:"id,omitempty"`
	// Snap is true for a docker that runs confined, as a snap package.
	Snap bool `json:"snap,omitempty"`
	// Program is the podman to run in place of the podman-docker shim.
	Program string `json:"program,omitempty"`
}

// infoReply holds the fields of both engines' replies; only podman's has Host.
type infoReply struct {
	Host *struct {
		CgroupVersion, Arch string
		CgroupControllers   []string
		CPUs                int
		MemTotal            int64
		ServiceIsRemote     bool
		RemoteSocket        struct{ Path string }
		OCIRuntime          struct{ Version string }
		Security            struct{ Rootless bool }
		IDMappings          struct{ UIDMap []json.RawMessage }
	}
	Store   struct{ GraphDriverName, GraphRoot string }
	Version struct{ Version string }

	ServerVersion, Driver, CgroupVersion, Architecture string
	ID, DockerRootDir, OperatingSystem                 string
	Name, KernelVersion                                string
	NCPU                                               int
	MemTotal                                           int64
	MemoryLimit, CPUCfsQuota, PidsLimit                bool
	SecurityOptions, ServerErrors                      []string
}

// Refresh asks the engine about itself, and fails if it does not work.
func (e *Engine) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, infoTimeout, fmt.Errorf("no answer in %s", infoTimeout))
	defer cancel()
	e.Info.Program = ""
	reply, isShim, err := e.askInfo(ctx)
	if err != nil {
		return e.notWorking(err)
	}
	var where location
	if reply.Host == nil {
		e.Info = reply.dockerInfo()
		where = e.locateDocker(ctx)
		e.Info.Socket = unixSocket(where.address)
		e.Info.Native = !e.Info.Rootless && reply.describesThisMachine() && disk.Real(e.Info.Socket) == disk.Real("/var/run/docker.sock")
	} else {
		e.Info = reply.podmanInfo()
		if isShim {
			e.Info.Program = e.podmanBehindShim(ctx, reply)
		}
		if e.Info.Remote {
			where = e.locatePodman(ctx)
		}
	}
	e.Info.Format = cacheFormat
	e.Info.Reach = e.flags
	if err := e.checkSharing(ctx, where); err != nil {
		return err
	}
	e.asked = true
	return nil
}

func (e *Engine) askInfo(ctx context.Context) (reply infoReply, isShim bool, err error) {
	var stderr strings.Builder
	command := e.command("info", "--format", wholeAsJSON)
	command.Stderr = &stderr
	out, err := e.runner.Output(ctx, command)
	decodeErr := json.Unmarshal([]byte(withoutShimBanner(out)), &reply)
	complaint := strings.TrimSpace(withoutShimBanner(stderr.String()))
	switch {
	case len(reply.ServerErrors) > 0:
		err = errors.New(reply.ServerErrors[0])
	case err != nil && ctx.Err() == nil && complaint != "":
		err = errors.New(complaint)
	case err == nil && decodeErr != nil:
		err = fmt.Errorf("its info is not JSON: %w", decodeErr)
	}
	return reply, strings.Contains(out+stderr.String(), shimBanner), err
}

func (r infoReply) podmanInfo() Info {
	host := r.Host
	limits := func(controller string) bool {
		return !host.Security.Rootless || host.CgroupVersion == "v2" && slices.Contains(host.CgroupControllers, controller)
	}
	info := Info{
		Version:         r.Version.Version,
		Podman:          true,
		Arch:            host.Arch,
		Rootless:        host.Security.Rootless,
		Remote:          host.ServiceIsRemote,
		Native:          !host.ServiceIsRemote,
		CgroupVersion:   strings.TrimPrefix(host.CgroupVersion, "v"),
		LimitsMemory:    limits("memory"),
		LimitsCPU:       limits("cpu"),
		LimitsProcesses: limits("pids"),
		Storage:         r.Store.GraphDriverName,
		SubordinateIDs:  !host.Security.Rootless || len(host.IDMappings.UIDMap) > 1,
		CPUs:            host.CPUs,
		Memory:          host.MemTotal,
		Socket:          strings.TrimPrefix(host.RemoteSocket.Path, "unix://"),
		OldRunc:         strings.HasPrefix(host.OCIRuntime.Version, "runc version 1.0") || strings.HasPrefix(host.OCIRuntime.Version, "runc version 1.1."),
	}
	if !info.Remote {
		info.ImageIndex = filepath.Join(r.Store.GraphRoot, r.Store.GraphDriverName+"-images", "images.json")
	}
	return info
}

// goArch turns the kernel's name of an architecture, which docker reports, into Go's.
var goArch = strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64", "armv7l", "arm", "armv6l", "arm", "i686", "386", "loongarch64", "loong64")

func (r infoReply) dockerInfo() Info {
	return Info{
		Version: r.ServerVersion, Arch: goArch.Replace(r.Architecture), Rootless: slices.Contains(r.SecurityOptions, "name=rootless"),
		CgroupVersion: r.CgroupVersion, LimitsMemory: r.MemoryLimit, LimitsCPU: r.CPUCfsQuota, LimitsProcesses: r.PidsLimit,
		Storage: r.Driver, SubordinateIDs: true,
		CPUs: r.NCPU, Memory: r.MemTotal, ID: r.ID, Snap: r.isSnap(),
	}
}

// describesThisMachine reports whether docker has this machine's host name and kernel.
func (r infoReply) describesThisMachine() bool {
	var own unix.Utsname
	if err := unix.Uname(&own); err != nil {
		return false
	}
	return r.Name == unix.ByteSliceToString(own.Nodename[:]) && r.KernelVersion == unix.ByteSliceToString(own.Release[:])
}

// Platform returns the architecture for which the engine pulls and builds images, as Go spells it.
func (e *Engine) Platform() string {
	if parts := strings.Split(os.Getenv("DOCKER_DEFAULT_PLATFORM"), "/"); len(parts) > 1 && !e.Info.Podman {
		return goArch.Replace(parts[1])
	}
	return e.Info.Arch
}

// Socket returns the API socket to offer a box: DOCKER_HOST's, or else the engine's own.
func (e *Engine) Socket() string {
	if socket := unixSocket(os.Getenv("DOCKER_HOST")); socket != "" {
		return socket
	}
	return e.Info.Socket
}

func unixSocket(address string) string {
	if socket, ok := strings.CutPrefix(address, "unix://"); ok {
		return socket
	}
	return ""
}

// User is a numeric user and group inside a container.
type User struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

func (u User) String() string { return fmt.Sprintf("%d:%d", u.UID, u.GID) }

// UserFor returns the container user whose files belong to the caller on the host.
func (e *Engine) UserFor(caller User) User {
	if e.Info.Rootless && !e.Info.Podman {
		return User{} // rootless docker maps the caller to root and has no keep-id
	}
	return caller
}

// UserOn is UserFor on a network. An old runc cannot exec into a container that has its own user
// namespace and another's network, so there the caller is root, as under rootless docker.
func (e *Engine) UserOn(network string, caller User) User {
	if e.Info.Rootless && e.Info.OldRunc && strings.HasPrefix(network, "container:") {
		return User{}
	}
	return e.UserFor(caller)
}
