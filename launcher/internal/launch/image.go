package launch

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/trust"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/plan"
	"agentbox/runtime"
)

// chooseImage finds out which image the session needs. On the way it asks the user all that can be asked before that image is built.
func (a *launch) chooseImage(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		a.checkBackend, a.findGuest, a.confirmServers, a.reviewNetwork, a.setUpDevcontainer, a.lookUpImage, a.chooseToolchain,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if !a.spec.Image.Rebuild {
		if err := a.readImageLabel(ctx); err != nil {
			return err
		}
	}
	replaced, err := a.reviewKeptDevcontainer(ctx)
	if replaced && err == nil {
		return a.chooseImage(ctx)
	}
	return err
}

// checkBackend refuses a backend that cannot run this box.
func (a *launch) checkBackend(ctx context.Context) error {
	on, asked := a.box.Backend, a.spec.Container
	has := on.Capabilities()
	tooFar := has.Elsewhere != "" && !a.spec.Policy.MayRunElsewhere
	tooSmall := has.CPUs > 0 && asked.CPUs > float64(has.CPUs) || has.Memory > 0 && asked.Memory > has.Memory
	if tooFar || tooSmall { // nothing is refused or lowered on the strength of a remembered answer alone
		if _, err := on.Recheck(ctx); err != nil {
			return err
		}
	}
	return plan.CheckRemote(a.spec, on, a.dev != nil && a.dev.Compose != nil)
}

// findGuest finds the guest for the backend's machine. Only a box behind the gateway cannot start without it.
func (a *launch) findGuest(context.Context) error {
	if arch := a.box.Backend.Capabilities().Arch; arch != "" {
		a.guest, a.guestErr = guestfiles.FindFor(a.spec.Dirs.Cache, arch)
	} else {
		a.guest, a.guestErr = guestfiles.Find(a.spec.Dirs.Cache)
	}
	if a.spec.Network == nil {
		return nil
	}
	return a.guestErr
}

func (a *launch) confirmServers(ctx context.Context) error {
	for _, server := range a.spec.Bridges.NamedServers {
		if err := network.ConfirmMCPServer(ctx, a.Host, server, a.spec.Bridges.TrustServers); err != nil {
			return err
		}
	}
	return nil
}

// reviewNetwork gets consent for what is new in the project's allowlist.
func (a *launch) reviewNetwork(ctx context.Context) error {
	n, dirs := a.spec.Network, a.spec.Dirs
	if n == nil || a.listReviewed {
		return nil
	}
	a.listReviewed = true
	if n.ListChange != nil {
		if err := n.ListChange.Review(ctx, a.Host, n.TrustList, &a.messages); err != nil {
			return err
		}
	}
	for _, secret := range n.Secrets {
		for _, host := range secret.Hosts {
			if config.IsVariableName(secret.Name) && !secret.Model && !n.Policy.MayAllow(host, trust.WatchLists(dirs.State, n.UserList, n.ProjectList)) {
				a.messages.Note("%s is for %s, which the box may not reach; add --allow or --allow-local", secret.Name, host.Host)
			}
		}
	}
	return nil
}

// setUpDevcontainer does all for the devcontainer that comes before its image.
func (a *launch) setUpDevcontainer(ctx context.Context) (err error) {
	d, streams := a.dev, a.box.Streams
	if d == nil {
		return nil
	}
	if a.decide().Reuses() && a.box.Record.Container.Devcontainer == "" {
		a.messages.Note("the kept container was made without the settings of %s; --rebuild replaces it", d.File.Name)
		a.dev = nil
		return nil
	}
	if err := a.initializeDevcontainer(ctx); err != nil {
		return err
	}
	if err := d.ReadCompose(ctx, a.box.Backend); err != nil {
		return err
	}
	var usable bool
	a.source, usable, err = d.Source(a.spec.Image.BuiltIn)
	if err == nil && !usable {
		d.SayLeftOut()
		streams.Warn("%s cannot be used without %s, so the box has the built-in image", d.File.Name, d.Withheld)
		a.dev = nil
	} else if err == nil && d.Dockerfile+d.Image == "" {
		streams.Say("%s names no image or Dockerfile; using the built-in image", d.File.Name)
	}
	return err
}

// initializeDevcontainer fetches the features, gets consent, and runs initializeCommand. Each needs the one before.
func (a *launch) initializeDevcontainer(ctx context.Context) error {
	d, cas, rebuild := a.dev, a.spec.Host.ExtraCAs, a.spec.Image.Rebuild
	first := !a.initialized
	a.initialized = true
	if first && (rebuild || len(d.Unfetched()) > 0) {
		if err := a.target.Run(ctx, devsetup.FetchFeatures{Devcontainer: d, ExtraCAs: cas, Refresh: rebuild}); err != nil {
			return err
		}
	}
	if err := d.AskForWorkspace(ctx, a.workspace.Snapshot(a.box, a.spec).Path); err != nil {
		return err
	}
	if !first || d.Options.SkipLifecycle || len(d.Initialize) == 0 {
		return nil
	}
	return a.target.Run(ctx, devsetup.Initialize{Devcontainer: d, ExtraCAs: cas})
}

// readImageLabel merges in the devcontainer settings that the image has.
func (a *launch) readImageLabel(ctx context.Context) error {
	facts := a.target.Image.Facts.Dev
	if a.dev == nil || facts == nil || facts.Label == "" {
		return nil
	}
	return a.dev.AskForImage(ctx, facts.Label)
}

func (a *launch) newBuilder() *image.Builder {
	s, on := a.spec, a.box.Backend
	var network string
	if a.dev != nil {
		network = a.dev.Network
	}
	return &image.Builder{
		Backend: backend.BuilderOf(on), Dirs: s.Dirs, Host: s.Host, Streams: a.box.Streams, Verbose: a.Host.Verbose,
		BuiltIn: s.Image.BuiltIn, HomeFolders: s.Image.HomeFolders, LFS: s.Image.LFS, OpenSystem: s.Image.OpenSystem,
		User: on.UserOn(network, runtime.User{UID: s.Host.UID, GID: s.Host.GID}),
	}
}

// lookUpImage finds out, without running anything, whether the image and the agent are ready.
func (a *launch) lookUpImage(context.Context) (err error) {
	t, decision := a.target, a.decide()
	t.Builder = a.newBuilder()
	source := a.source
	source.Additions = a.spec.Image.Additions
	if t.Image, err = t.Builder.Lookup(source); err != nil {
		return err
	}
	a.wantedTag = t.Image.Tag
	if !decision.MakesContainer() && a.box.Record.Container.Devcontainer != "" {
		kept := a.box.Record.Container
		t.Image = image.Image{Tag: kept.Image, Ready: true}
		if json.Unmarshal(kept.Facts, &t.Image.Facts) == nil && t.Image.Facts.Dev != nil {
			t.Builder.User = t.Image.Facts.Dev.User
		}
	}
	switch cache := a.spec.Agent.Cache(a.spec.Dirs.Cache); {
	case decision.Reuses():
		t.Install, _ = cache.At(a.box.Record.Container.Install)
	case a.box.Backend.Capabilities().Elsewhere != "":
		t.Install = agents.InVolumes(t.Builder, a.spec.Agent.Agent)
	default:
		t.Install, _ = cache.Current()
	}
	return nil
}

// chooseToolchain falls back on another version, with a warning, if the wanted one cannot be pulled and the user did not name it.
func (a *launch) chooseToolchain(ctx context.Context) error {
	const askAgain = 24 * time.Hour
	choice := a.toolchain
	if choice.Version == "" || a.target.Image.Ready || !a.decide().MakesContainer() {
		return nil
	}
	ref, _ := choice.Official()
	mark := filepath.Join(a.box.Backend.MemoryDir(), "unavailable", disk.HashName(ref))
	info, err := os.Stat(mark)
	failedLately := err == nil && time.Since(info.ModTime()) < askAgain
	if !failedLately || a.spec.Image.Rebuild || choice.Origin == preset.Flag {
		if err := a.target.Run(ctx, apply.PullToolchain{Choice: choice}); !errors.Is(err, apply.ErrUnavailable) {
			return err
		}
		_ = disk.Write(mark, nil, 0o600)
	}
	if a.WarnedOfToolchain == nil || !*a.WarnedOfToolchain {
		a.messages.Warn("cannot get %s to match %s, so the box has another version of %s; --rebuild tries again", ref, choice.Origin, choice.Name)
	}
	if a.WarnedOfToolchain != nil && !a.Host.DryRun {
		*a.WarnedOfToolchain = true
	}
	a.toolchain.Version, a.source = "", a.spec.Image.Fallback
	return a.lookUpImage(ctx)
}
