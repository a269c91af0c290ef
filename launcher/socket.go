package launcher

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// usualSocket is where programs look for docker's socket, in a box as on a host.
const usualSocket = "/var/run/docker.sock"

// engineSocket is the engine's API socket, as the engine's own machine has it.
type engineSocket struct {
	Path string `json:"path"`
	// Groups are those that a box's user needs to open it.
	Groups []int `json:"groups,omitempty"`
}

// socketScript prints the owner of a socket and the ID of the daemon that answers there.
const socketScript = `const socketPath = '/engine.sock', {uid, gid} = require('fs').statSync(socketPath)
setTimeout(() => process.exit(1), 30000).unref()
require('http').get({socketPath, path: '/info'}, (reply) => {
	let body = ''
	reply.on('data', (part) => body += part).on('end', () => console.log(JSON.stringify({uid, gid, id: JSON.parse(body).ID})))
})`

// socketCandidates lists where the engine's own machine may have the socket, the likeliest first.
// In a VM, the socket that the client uses is only forwarded, and is dead when it is mounted.
func socketCandidates(engine *runtime.Engine) (paths []string) {
	clients, _ := strings.CutPrefix(os.Getenv("CONTAINER_HOST"), "unix://")
	candidates := []string{engine.Info.Socket, clients}
	switch {
	case engine.Info.Podman:
	case engine.Info.Rootless:
		candidates = []string{engine.Info.Socket, fmt.Sprintf("/run/user/%d/docker.sock", os.Getuid()), "/run/user/1000/docker.sock"}
	default:
		candidates = []string{engine.Info.Socket, usualSocket}
	}
	for _, path := range candidates {
		if strings.HasPrefix(path, "/") && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// findSocket returns the first candidate at which this very engine answers a container.
func (p prober) findSocket(ctx context.Context) (*engineSocket, error) {
	candidates := socketCandidates(p.engine)
	for _, path := range candidates {
		mounts := []runtime.Mount{{Source: path, Target: "/engine.sock"}}
		said, err := p.run(ctx, runtime.Spec{Network: "none", AsRoot: true, Mounts: mounts, Entry: nodeEntry(socketScript)})
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		var answer struct {
			UID, GID int
			ID       string
		}
		if err != nil || json.Unmarshal([]byte(said), &answer) != nil {
			continue
		}
		// Podman makes up a new ID for each answer.
		if !p.engine.Info.Podman && answer.ID != p.engine.Info.ID {
			continue
		}
		socket := &engineSocket{Path: path}
		if answer.UID != p.user.UID && p.user.UID != 0 {
			socket.Groups = []int{answer.GID}
		}
		return socket, nil
	}
	return nil, ui.Fail("--mount-docker-socket: %s does not answer a container at %s", p.engine.Name, strings.Join(candidates, " or ")).
		Hint("have the engine listen there on its own machine or VM, or leave out --mount-docker-socket")
}

func (p *planner) planSocket() error {
	if !p.DockerSocket {
		return nil
	}
	socket, err := p.engineSocket()
	if err != nil {
		return err
	}
	p.mountSocket(socket, usualSocket)
	// The host's own DOCKER_HOST may have been forwarded, and names a path that the box lacks.
	p.plan.Env = slices.DeleteFunc(p.plan.Env, func(v config.Variable) bool { return v.Name == "DOCKER_HOST" })
	p.plan.Spec.Env = append(p.plan.Spec.Env, "DOCKER_HOST=unix://"+usualSocket)
	return nil
}

func (p *planner) mountSocket(socket engineSocket, target string) {
	p.plan.Mounts = slices.DeleteFunc(p.plan.Mounts, func(other runtime.Mount) bool { return other.Target == target })
	p.plan.Mounts = append(p.plan.Mounts, runtime.Mount{Source: socket.Path, Target: target})
	p.plan.Groups = union(p.plan.Groups, socket.Groups...)
	p.plan.Unconfined = p.plan.Unconfined || p.engine.Info.Podman || p.host.SELinux
}

// engineSocket guesses in a plan that is made before the probe has run.
func (p *planner) engineSocket() (engineSocket, error) {
	switch {
	case p.engine.Info.Native:
		return p.nativeSocket()
	case p.found.Socket != nil:
		return *p.found.Socket, nil
	case p.engine.Info.Podman || p.engine.Info.Rootless:
		return engineSocket{Path: p.engine.Info.Socket}, nil
	}
	return engineSocket{Path: usualSocket}, nil
}

func (p *planner) nativeSocket() (engineSocket, error) {
	path := p.engine.Socket()
	info, err := os.Stat(path)
	switch {
	case err == nil && info.Mode().Type() == os.ModeSocket:
		socket := engineSocket{Path: disk.Real(path)}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != p.host.UID && !p.engine.Info.Rootless {
			socket.Groups = []int{int(stat.Gid)}
		}
		return socket, nil
	case p.engine.Info.Podman:
		return engineSocket{}, ui.Fail("--mount-docker-socket: podman's socket is not at %s", path).
			Hint("start it with `systemctl --user start podman.socket` or `podman system service --time=0 &`, or set DOCKER_HOST=unix://PATH")
	}
	return engineSocket{}, ui.Fail("--mount-docker-socket: docker has no unix socket at %q", path).Hint("set DOCKER_HOST=unix://PATH")
}

// isDockerSocket is true for the mount by which a devcontainer asks for the engine's socket.
func isDockerSocket(mount devcontainer.Mount) bool {
	return mount.Kind == devcontainer.MountHost && (mount.Source == usualSocket || mount.Source == "/run/docker.sock")
}

func (d *dev) mountsDockerSocket() bool {
	return d != nil && slices.ContainsFunc(d.Mounts, isDockerSocket)
}
