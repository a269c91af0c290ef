// Package probe asks a backend the questions that only a running container can answer.
package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/runtime"
)

// Prober runs probes in the containers of a helper.
type Prober struct{ box.Helper }

// run starts a container and returns what it printed.
func (p Prober) run(ctx context.Context, spec runtime.Spec) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute, errors.New("no answer in two minutes"))
	defer cancel()
	spec.Unconfined = true
	var output strings.Builder
	err := p.Run(ctx, spec, nil, &output, nil)
	return strings.TrimSpace(output.String()), err
}

// nodeScript runs a script on the Node that every box's image has.
func nodeScript(script string) []string {
	return image.Script("PATH="+path.Dir(image.Node)+`:$PATH; exec node -e "$0"`, script)
}

// CheckMount fails if the backend cannot mount a folder of this machine.
func (p Prober) CheckMount(ctx context.Context, dir string) error {
	mounts := []runtime.Mount{{Source: dir, Target: "/mnt", ReadOnly: true}}
	_, err := p.run(ctx, runtime.Spec{Mounts: mounts, Entry: image.Script(":")})
	if err == nil {
		return nil
	}
	if problem := p.Backend.ExplainMountFailure(mounts, err.Error()); problem != nil {
		return problem
	}
	return err
}

// SharesLoopback has a container on the host's network read a word from a port of this machine.
// It returns nil if it cannot tell.
func (p Prober) SharesLoopback(ctx context.Context) *bool {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil
	}
	defer listener.Close()
	word := disk.RandomName()
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			fmt.Fprintln(connection, word)
			_ = connection.Close()
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	const script = `read -r -t 10 word </dev/tcp/127.0.0.1/"$0"; echo "$word"`
	said, err := p.run(ctx, runtime.Spec{Network: "host", Entry: image.Script(script, port)})
	if err != nil {
		return nil
	}
	return new(said == word)
}

// OwnNetwork is the engines' name for the network that a container gets unless it asks for another.
const OwnNetwork = "default"

// SharedLocalhost tells the user what it means if HasOwnNetworks is false.
const SharedLocalhost = "the default network does not work, so all boxes share the engine's localhost"

// HasOwnNetworks reports whether a container starts on OwnNetwork, and has a default route there.
func (p Prober) HasOwnNetworks(ctx context.Context) bool {
	const script = `while read -r _ destination _; do [[ $destination != 00000000 ]] || echo routed; done </proc/net/route`
	said, err := p.run(ctx, runtime.Spec{Network: OwnNetwork, Entry: image.Script(script)})
	return err == nil && said != ""
}

const fileEventsScript = `const answer = (word) => { console.log(word); process.exit() }
require('fs').watch('/mnt', () => answer('events'))
setTimeout(() => answer('silence'), 2000)`

// HasFileEvents keeps saving a file near dir, as serve does, while a container watches. It returns nil if it cannot tell.
func (p Prober) HasFileEvents(ctx context.Context, dir string) *bool {
	watched, err := os.MkdirTemp(disk.Nearest(dir), "agentbox-probe-")
	if err != nil {
		return nil
	}
	defer func() { _ = disk.RemoveAll(watched) }()
	saving, stopSaving := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for proc.Sleep(saving, 100*time.Millisecond) {
			_ = disk.Write(filepath.Join(watched, "file"), nil, 0o600)
		}
	}()
	mounts := []runtime.Mount{{Source: watched, Target: "/mnt"}}
	said, err := p.run(ctx, runtime.Spec{Mounts: mounts, Entry: nodeScript(fileEventsScript)})
	stopSaving()
	<-stopped
	if err != nil {
		return nil
	}
	return new(said == "events")
}

// socketScript prints the owner of a socket and the ID of the daemon that answers there.
const socketScript = `const socketPath = '/engine.sock', {uid, gid} = require('fs').statSync(socketPath)
setTimeout(() => process.exit(1), 30000).unref()
require('http').get({socketPath, path: '/info'}, (reply) => {
	let body = ''
	reply.on('data', (part) => body += part).on('end', () => console.log(JSON.stringify({uid, gid, id: JSON.parse(body).ID})))
})`

// FindSocket returns the first of the backend's possible sockets at which that very backend answers a container.
func (p Prober) FindSocket(ctx context.Context) (*backend.Socket, error) {
	capabilities := p.Backend.Capabilities()
	for _, candidate := range capabilities.Sockets {
		mounts := []runtime.Mount{{Source: candidate, Target: "/engine.sock"}}
		said, err := p.run(ctx, runtime.Spec{AsRoot: true, Mounts: mounts, Entry: nodeScript(socketScript)})
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		var answer struct {
			UID, GID int
			ID       string
		}
		if err != nil || json.Unmarshal([]byte(said), &answer) != nil || capabilities.DaemonID != "" && answer.ID != capabilities.DaemonID {
			continue
		}
		socket := &backend.Socket{Path: candidate}
		if answer.UID != p.User.UID && p.User.UID != 0 {
			socket.Groups = []int{answer.GID}
		}
		return socket, nil
	}
	return nil, ui.Fail("--mount-docker-socket: %s does not answer a container at %s", p.Backend.Name(), strings.Join(capabilities.Sockets, " or ")).
		Hint("have the engine listen there on its own machine or VM, or leave out --mount-docker-socket")
}
