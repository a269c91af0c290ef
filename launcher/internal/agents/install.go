// Package agents gives a box its agent: the installation, the agent's folders, and its login.
package agents

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

// Installer is what the two ways to install an agent share. All projects use one installation, so the
// installer always runs in the built-in image.
type Installer struct {
	Agent agent.Agent
	// Refresh installs the agent even if it is there.
	Refresh bool
	// Env and PreStart are the installer's environment.
	Env      []config.Variable
	PreStart string
}

func (i Installer) lock(ctx context.Context, t *apply.Target, file string) (release func(), err error) {
	return disk.Lock(ctx, file, func() { t.Box.Streams.Say("waiting for another agentbox to install %s", i.Agent.Name) })
}

// errInstallerFailed is the installer's own failure, unlike an interrupt or an image that cannot be built.
var errInstallerFailed = errors.New("the installer failed")

// run returns the end of the installer's output or, if a failed installer has printed nothing, the text of its error.
func (i Installer) run(ctx context.Context, t *apply.Target, mounts []runtime.Mount) (said string, err error) {
	helper, err := box.BuiltInHelper(ctx, t.Builder)
	if err != nil {
		return "", err
	}
	spec := runtime.Spec{
		Network: "host", Workdir: config.BoxHome, Mounts: mounts,
		Entry: image.Script(agent.InstallScript, "install", i.Agent.Binary, i.Agent.Package, i.Agent.Script, i.Agent.WantedVersion()),
	}
	env := i.Env
	if registry := t.Builder.Host.NPMRegistry; registry != "" {
		env = append([]config.Variable{{Name: "NPM_CONFIG_REGISTRY", Value: registry}}, env...)
	}
	step := t.Box.Streams.Step(t.Box.Host.Verbose, "installing %s", i.Agent.Name)
	err = helper.Run(ctx, spec, strings.NewReader(mailbox.EnvScript(env, i.PreStart)), step, step)
	step.Done()
	said = step.Tail(12)
	if err == nil {
		t.Box.Streams.Say("installed %s %s", i.Agent.Name, step.Tail(1))
	} else if ctx.Err() == nil {
		return cmp.Or(said, err.Error()), errInstallerFailed
	}
	return said, err
}

// Install is the operation that installs an agent in the cache, beside any installation in use, and makes it the current one.
type Install struct {
	Installer
	// Label is the SELinux label of the installer's mounts, or "".
	Label string
	// KeptContainer is true if the session runs in a container that has an installation already.
	KeptContainer bool
}

func (i Install) Describe() []string { return []string{"install " + i.Agent.Name} }

func (i Install) Apply(ctx context.Context, t *apply.Target) error {
	cache := i.Agent.Cache(t.Box.Host.Dirs.Cache)
	before, _ := cache.Current()
	release, err := i.lock(ctx, t, cache.LockFile())
	if err != nil {
		return err
	}
	defer release()
	install, installed := cache.Current()
	if !installed || i.Refresh && install == before {
		if install, err = i.installIn(ctx, t, cache); err != nil {
			return err
		}
		// The replaced installation stays, as another launch may have chosen it and not yet said so in its record.
		if inUse, known := InstallsInUse(t.Box.Host.Store()); known {
			_ = cache.RemoveUnused(append(inUse, before.Dir))
		}
	}
	if i.KeptContainer {
		t.Box.Streams.Say("the kept container still uses its earlier version of %s; --rebuild replaces the container", i.Agent.Name)
	} else {
		t.Install = install
	}
	return nil
}

func (i Install) installIn(ctx context.Context, t *apply.Target, cache agent.Cache) (agent.Install, error) {
	staged, err := cache.Stage()
	if err != nil {
		return agent.Install{}, err
	}
	mounts := lists.Map(agent.Parts, func(part agent.Part) runtime.Mount {
		return runtime.Mount{Source: filepath.Join(staged, part.Name), Target: part.Target, Label: i.Label}
	})
	said, err := i.run(ctx, t, mounts)
	install, whole := cache.At(staged)
	if err == nil && whole {
		return install, cache.Publish(staged)
	}
	if err == nil || errors.Is(err, errInstallerFailed) {
		err = cmp.Or(t.Box.Backend.ExplainMountFailure(mounts, said), ui.Fail("cannot install %s:\n%s", i.Agent.Name, said).
			Hint("check the network, HTTPS_PROXY and npm's registry; any earlier installation is unchanged"))
	}
	return install, errors.Join(err, disk.RemoveAll(staged))
}

// InstallsInUse lists the installations that containers mount. Known is false if a record cannot be read.
func InstallsInUse(store state.Store) (dirs []string, known bool) {
	records, unreadable := store.Records()
	for _, record := range records {
		if record.Container != nil {
			dirs = append(dirs, record.Container.Install)
		}
	}
	return dirs, len(unreadable) == 0
}

// InstallInVolumes is the operation that installs an agent on another machine's backend, unless its volumes are there.
type InstallInVolumes struct{ Installer }

// volumesFile holds the prefix of the names of the volumes that have the agent.
func volumesFile(builder *image.Builder, of agent.Agent) string {
	return filepath.Join(builder.Backend.MemoryDir(), "install-"+of.Name+"-"+disk.HashName(builder.User.String()))
}

// InVolumes returns the agent's installation on another machine's backend. Its Dir is the prefix of the volumes' names.
func InVolumes(builder *image.Builder, of agent.Agent) agent.Install {
	prefix, _ := os.ReadFile(volumesFile(builder, of))
	return agent.Install{Dir: string(prefix), Program: path.Join(of.MainPart().Target, "bin", of.Binary)}
}

func installVolumes(prefix string) (mounts []runtime.Mount, names []string) {
	for _, part := range agent.Parts {
		mounts = append(mounts, runtime.Mount{Type: "volume", Source: prefix + "-" + part.Name, Target: part.Target})
		names = append(names, prefix+"-"+part.Name)
	}
	return mounts, names
}

func (i InstallInVolumes) Describe() []string {
	return []string{"install " + i.Agent.Name + " on the other machine, unless it is there"}
}

func (i InstallInVolumes) Apply(ctx context.Context, t *apply.Target) error {
	on, file := t.Box.Backend, volumesFile(t.Builder, i.Agent)
	release, err := i.lock(ctx, t, file+".lock")
	if err != nil {
		return err
	}
	defer release()
	t.Install = InVolumes(t.Builder, i.Agent)
	_, former := installVolumes(t.Install.Dir)
	// Someone may have pruned the volumes since they were filled.
	if there, err := on.Existing(ctx, backend.Volume, former); err != nil || len(there) == len(former) && !i.Refresh {
		return err
	}
	prefix := "agentbox-" + i.Agent.Name + "-" + time.Now().Format("20060102") + "-" + disk.RandomName()[:6]
	mounts, names := installVolumes(prefix)
	if i.Agent.Package != "" { // the vendor's script would install into the other volume
		i.Agent.Script = ""
	}
	if said, err := i.run(ctx, t, mounts); err != nil {
		_ = on.RemoveAll(context.WithoutCancel(ctx), backend.Volume, names)
		if !errors.Is(err, errInstallerFailed) {
			return err
		}
		return ui.Fail("cannot install %s on %s:\n%s", i.Agent.Name, on.Capabilities().Elsewhere, said).Hint("check that machine's network")
	}
	_ = on.RemoveAll(ctx, backend.Volume, former) // this fails if a box uses them
	t.Install.Dir = prefix
	return disk.Write(file, []byte(prefix), 0o600)
}
