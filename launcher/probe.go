package launcher

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// findings are the results of probes of an engine that is not native. A nil field has not been probed.
type findings struct {
	Format int `json:"format"`
	// SharesLoopback is true if a box on the host's network reaches this machine's 127.0.0.1.
	SharesLoopback *bool `json:"shares_loopback,omitempty"`
	// FileEvents is true if a box is told when this machine changes a mounted file.
	FileEvents *bool         `json:"file_events,omitempty"`
	Socket     *engineSocket `json:"socket,omitempty"`
}

const findingsFormat = 1

func findingsFile(engine *runtime.Engine) string {
	return filepath.Join(engine.FindingsDir(), "probes.json")
}

// knownFindings runs nothing. A file that it cannot use only makes the probes run again.
func knownFindings(engine *runtime.Engine) findings {
	if engine.Info.Native {
		return findings{}
	}
	found, err := disk.ReadJSON[findings](findingsFile(engine))
	if err != nil || found.Format != findingsFormat {
		return findings{Format: findingsFormat}
	}
	return found
}

// prober asks an engine questions that only a running container can answer.
type prober struct {
	engine *runtime.Engine
	image  string
	user   runtime.User
}

// probeEngine runs the probes whose answers this launch needs and lacks. It needs the image.
func (s *launch) probeEngine(ctx context.Context) error {
	if s.in.Safe || s.in.Staging != nil || s.in.Visit != nil {
		if err := s.engine.CheckHardening(ctx, s.image.Tag); err != nil {
			return refusal{err}
		}
	}
	if s.engine.Info.Native || s.goesRemote() {
		return nil
	}
	probe := prober{engine: s.engine, image: s.image.Tag, user: s.builder.User}
	known := knownFindings(s.engine)
	found := known
	if found.SharesLoopback == nil && s.needsLoopbackProbe() {
		found.SharesLoopback = probe.sharesLoopback(ctx)
		s.introduceLoopback(found.SharesLoopback)
	}
	if found.FileEvents == nil && s.in.serves() {
		found.FileEvents = probe.hasFileEvents(ctx, s.Dirs.State)
	}
	if found.Socket == nil && !s.reusing() && (s.in.DockerSocket || s.in.dev.mountsDockerSocket()) {
		var err error
		if found.Socket, err = probe.findSocket(ctx); err != nil && s.in.DockerSocket {
			return err
		}
	}
	if found == known || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return disk.WriteJSON(findingsFile(s.engine), found)
}

func (in *inputs) serves() bool { return in.Staging != nil && in.Staging.Purpose == state.Serve }

// run starts a container and returns what it printed.
func (p prober) run(ctx context.Context, spec runtime.Spec) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute, errors.New("no answer in two minutes"))
	defer cancel()
	spec.Image, spec.User, spec.Unconfined = p.image, p.user, true
	var output strings.Builder
	err := p.engine.RunHelper(ctx, spec, nil, &output, nil)
	return strings.TrimSpace(output.String()), err
}

// nodeEntry runs a script on the Node that every box's image has.
func nodeEntry(script string) []string {
	return []string{image.Bash, "-c", "PATH=" + path.Dir(image.Node) + `:$PATH; exec node -e "$0"`, script}
}

// sees fails if the engine cannot mount a folder of this machine.
func (p prober) sees(ctx context.Context, dir string) error {
	mounts := []runtime.Mount{{Source: dir, Target: "/mnt", ReadOnly: true}}
	_, err := p.run(ctx, runtime.Spec{Network: "none", Mounts: mounts, Entry: []string{image.Bash, "-c", ":"}})
	if err == nil {
		return nil
	}
	if problem := (&box{engine: p.engine}).explainUnseen(mounts, err.Error()); problem != nil {
		return problem
	}
	return err
}

// existingFolder returns the real path of dir or, if there is none yet, of the nearest folder above it.
func existingFolder(dir string) string {
	for !disk.IsDir(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return disk.Real(dir)
}

const fileEventsScript = `const answer = (word) => { console.log(word); process.exit() }
require('fs').watch('/mnt', () => answer('events'))
setTimeout(() => answer('silence'), 2000)`

// hasFileEvents keeps saving a file near dir, as serve does, while a container watches. It returns nil if it cannot tell.
func (p prober) hasFileEvents(ctx context.Context, dir string) *bool {
	watched, err := os.MkdirTemp(existingFolder(dir), "agentbox-probe-")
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
	said, err := p.run(ctx, runtime.Spec{Network: "none", Mounts: mounts, Entry: nodeEntry(fileEventsScript)})
	stopSaving()
	<-stopped
	if err != nil {
		return nil
	}
	return new(said == "events")
}

// pollingEnv makes the usual file watchers poll: those of Vite and nodemon, webpack and Next.js, tsc, and uvicorn.
var pollingEnv = []string{"CHOKIDAR_USEPOLLING=1", "WATCHPACK_POLLING=true", "TSC_WATCHFILE=DynamicPriorityPolling", "WATCHFILES_FORCE_POLLING=true"}

func (p *planner) planPolling() {
	if !p.serves() || !isFalse(p.found.FileEvents) {
		return
	}
	p.plan.Spec.Env = append(p.plan.Spec.Env, pollingEnv...)
	p.note("%s passes no file events to a box, so Vite, webpack, nodemon, tsc and uvicorn are told to poll; any other watcher needs its own option for that", p.engine.Name)
}

func isFalse(finding *bool) bool { return finding != nil && !*finding }

// checkArchitecture refuses an agent in an emulated image. The agent is installed for the engine's own architecture.
func (p *planner) checkArchitecture() error {
	arch := p.image.Facts.ForeignArch
	if arch == "" || p.agent.Binary == "" {
		return nil
	}
	return ui.Fail("the image %s is for %s, and %s is installed for %s, which is what %s runs on", p.source.Name(), arch, p.agent.Name, p.engine.Platform(), p.engine.Name).
		Hint("choose an image for %s, or add --agent none to use this one under emulation", p.engine.Platform())
}
