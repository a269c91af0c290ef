package launcher

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// installAgent installs the agent beside any installation in use, and then makes it the current one.
func (s *launch) installAgent(ctx context.Context) error {
	wanted, cache := s.in.agent, s.in.agent.Cache(s.Dirs.Cache)
	before, _ := cache.Current()
	release, err := disk.Lock(ctx, cache.LockFile(), func() { s.Streams.Say("waiting for another agentbox to install %s", wanted.Name) })
	if err != nil {
		return err
	}
	defer release()
	install, installed := cache.Current()
	if !installed || s.in.RefreshCache && install == before {
		if install, err = s.runInstaller(ctx, cache); err != nil {
			return err
		}
		// The one just replaced stays: a launch may have chosen it and not yet said so in its record.
		if inUse, known := s.installsInUse(); known {
			_ = cache.RemoveUnused(append(inUse, before.Dir))
		}
	}
	if s.reusing() {
		s.Streams.Say("the kept container goes on with its own %s; --rebuild replaces the container", wanted.Name)
	} else {
		s.install = install
	}
	return nil
}

func (l *Launcher) installsInUse() (dirs []string, known bool) {
	records, unreadable := l.store().Records()
	for _, record := range records {
		if record.Container != nil {
			dirs = append(dirs, record.Container.Install)
		}
	}
	return dirs, len(unreadable) == 0
}

func (s *launch) runInstaller(ctx context.Context, cache agent.Cache) (install agent.Install, err error) {
	staged, err := cache.Stage()
	if err != nil {
		return install, err
	}
	var mounts []runtime.Mount
	for _, part := range agent.Parts {
		mount := runtime.Mount{Source: filepath.Join(staged, part.Name), Target: part.Target}
		if s.engine.Info.Podman || s.in.host.SELinux {
			mount.Label = "z"
		}
		mounts = append(mounts, mount)
	}
	said, err := s.runInstallScript(ctx, cache.Agent, mounts)
	install, whole := cache.At(staged)
	if err == nil && whole {
		return install, cache.Publish(staged)
	}
	if failure, failed := errors.AsType[installFailure](err); failed {
		err = s.explainInstall(cache.Agent, mounts, cmp.Or(said, failure.Error()))
	} else if err == nil {
		err = s.explainInstall(cache.Agent, mounts, said)
	}
	return install, errors.Join(err, disk.RemoveAll(staged))
}

// installFailure is the script's own, unlike an interrupt or an image that cannot be built.
type installFailure struct{ error }

func (s *launch) explainInstall(wanted agent.Agent, mounts []runtime.Mount, said string) *ui.Problem {
	if problem := s.explainUnseen(mounts, said); problem != nil {
		return problem
	}
	return ui.Fail("cannot install %s:\n%s", wanted.Name, said).
		Hint("check the network, HTTPS_PROXY and npm's registry; any earlier installation is unchanged")
}

// runInstallScript always uses the built-in image: all projects share the installation. It returns the end of the output.
func (s *launch) runInstallScript(ctx context.Context, wanted agent.Agent, mounts []runtime.Mount) (said string, err error) {
	builtIn, err := s.builder.EnsureBuiltIn(ctx)
	if err != nil {
		return "", err
	}
	spec := runtime.Spec{
		Image: builtIn.Tag, User: s.builder.User, Network: "host", Workdir: config.BoxHome, Mounts: mounts,
		Entry: []string{image.Bash, "-c", agent.InstallScript, "install", wanted.Binary, wanted.Package, wanted.Script},
	}
	env := s.in.env
	if s.goesRemote() { // no secret goes there, and this machine's proxy is not that one's
		env = nil
	}
	if registry := s.in.host.NPMRegistry; registry != "" {
		env = append([]config.Variable{{Name: "NPM_CONFIG_REGISTRY", Value: registry}}, env...)
	}
	step := s.Streams.Step(s.Verbose, "installing %s", wanted.Name)
	err = s.engine.RunHelper(ctx, spec, strings.NewReader(handover(env, s.in.preStart)), step, step)
	if step.Done(); err == nil {
		s.Streams.Say("installed %s %s", wanted.Name, step.Tail(1))
	} else if ctx.Err() == nil {
		err = installFailure{err}
	}
	return step.Tail(12), err
}
