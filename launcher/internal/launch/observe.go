package launch

import (
	"context"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/probe"
	"agentbox/launcher/internal/session"
	"agentbox/runtime"
)

// observeBox mends what an accident has left, finds the box's container, and refuses a launch that cannot go ahead.
// It leaves the box with the backend that the session is to use.
func (a *launch) observeBox(ctx context.Context) (err error) {
	b := a.box
	if err := a.workspace.Repair(ctx, b); err != nil {
		return err
	}
	if err := a.workspace.Observe(ctx, b, a.spec); err != nil {
		return err
	}
	if err := a.inspect(ctx); err != nil {
		return err
	}
	if a.live && a.spec.Policy.Exclusive {
		return ui.Fail("branch %s has a session that is running", b.Record.Name).Hint("end it with `agentbox stop %s`", ui.Quote(b.Record.Name))
	}
	if a.live {
		if err := b.CheckWorkspaceExists(); err != nil {
			return err
		}
	}
	if a.admission, err = a.workspace.Admit(ctx, b, a.spec); err != nil {
		return err
	}
	if err := a.offerReplacement(ctx, a.compareSettings()); err != nil || a.assumed {
		return err
	}
	return a.settleBackend(ctx)
}

// inspect finds the box's container. If the box has lost its repository, it also rescues the box's commits.
func (a *launch) inspect(ctx context.Context) error {
	lost := a.box.LostRepository(ctx)
	if !lost && a.assumeStopped(ctx) {
		return nil
	}
	if err := a.inspectContainer(ctx); err != nil || !lost || a.live || a.Host.DryRun {
		return err
	}
	return a.box.Rescue(ctx)
}

func (a *launch) inspectContainer(ctx context.Context) error {
	err := session.Inspect(ctx, a.box)
	a.assumed, a.live = false, a.box.Live()
	return err
}

// assumeStopped takes the record's word for a container that stays stopped between sessions, where the record
// leaves no doubt. The backend is then not asked, so that a warm launch is one call.
func (a *launch) assumeStopped(ctx context.Context) bool {
	b := a.box
	if !b.StaysStopped() || b.Record.Session != nil || a.spec.Image.Rebuild || a.Host.DryRun {
		return false
	}
	kept := b.Record.Container
	wantsTerminal := a.spec.Command.Detach || b.Streams.Interactive()
	mayRun := len(kept.Services) > 0 || disk.Exists(mailbox.IdleMark(b.Folder))
	if mayRun || kept.Terminal != wantsTerminal || !a.Host.Backends.Installed(b.Record.Engine) {
		return false
	}
	var err error
	b.Container = &runtime.Container{Name: kept.Name}
	if b.Backend, err = a.Host.ChooseBackend(ctx, b.Record.Engine); err != nil || a.compareSettings() != nil {
		return false
	}
	b.CollectCommits(ctx, box.Collection{Final: true}) // there are commits to collect only if that failed last time
	a.assumed = true
	return true
}

// settleBackend asks for a container that was only assumed. If the session needs a new container, it chooses the backend for that.
func (a *launch) settleBackend(ctx context.Context) error {
	if a.assumed {
		if err := a.inspectContainer(ctx); err != nil {
			return err
		}
	}
	if !a.decide().MakesContainer() {
		return nil
	}
	chosen, err := a.Host.ChooseBackend(ctx, a.spec.Container.Backend)
	if err == nil {
		a.box.Backend = chosen
	}
	return err
}

// decide ignores whether the mounts are stale, which affects only how a kept container is entered.
func (a *launch) decide() plan.Decision { return plan.Decide(a.situation()) }

func (a *launch) situation() plan.Situation {
	b := a.box
	situation := plan.Situation{
		Interactive: b.Streams.Interactive(), Detach: a.spec.Command.Detach,
		EndSession: a.admission.EndSession, ReplaceContainer: a.admission.ReplaceContainer || a.spec.Image.Rebuild,
	}
	if b.Container != nil {
		kept := b.Record.Container
		situation.HasContainer, situation.Running, situation.Live = true, b.Container.Running, a.live
		situation.Kept, situation.StaysStopped, situation.HasTerminal = kept.Keep, kept.StaysStopped, kept.Terminal
	}
	return situation
}

// observe gathers what is known now. It runs no program.
func (a *launch) observe() plan.Observed {
	b, on := a.box, a.box.Backend
	snapshot := a.workspace.Snapshot(b, a.spec)
	situation := a.situation()
	// A folder may have been made again, or the host may have replaced a blocked file.
	situation.StaleMounts = snapshot.New || a.target.NewGitDir || len(a.spec.Container.Blocked) > 0
	observed := plan.Observed{
		Files: layout.Disk{}, Messages: a.messages,
		Folder: b.Folder, StateLabel: a.Host.StateLabel(), Record: b.Record, Container: b.Container, Decision: plan.Decide(situation),
		Workspace: a.workspace, Snapshot: snapshot,
		BackendName: on.Name(), BackendReference: on.Reference(), Capabilities: on.Capabilities(),
		Findings:     probe.Known(on),
		Devcontainer: a.dev, Outdated: a.outdated, Source: a.source, Toolchain: a.toolchain,
		Image: a.target.Image, WantedTag: a.wantedTag, Install: a.target.Install, Guest: a.guest, GuestErr: a.guestErr,
	}
	if len(a.spec.Agent.Needs) > 0 {
		observed.Programs = agents.KnownPrograms(a.spec.Dirs, observed.Image.Tag)
	}
	if a.target.Builder != nil {
		observed.User = a.target.Builder.User
	}
	if a.spec.Container.DockerSocket && observed.Capabilities.Native {
		observed.LocalSocket, observed.SocketErr = on.LocalSocket()
	}
	return observed
}
