package launcher

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/driver"
	"agentbox/internal/guestfiles"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// On another machine's engine, each folder of a job's plan is a volume that lasts for one session.
// They are filled before it and emptied after it, so the rest of agentbox sees an ordinary box that has ended.

func (b *box) isRemote() bool {
	return b.record != nil && b.record.Container != nil && b.record.Container.Remote != nil
}

// needLocal refuses an engine that cannot see this machine's folders.
func needLocal(engine *runtime.Engine) error {
	if engine.Info.Elsewhere == "" {
		return nil
	}
	return ui.Fail("%s is set to use %s, which cannot see this machine's folders", engine.Name, engine.Info.Elsewhere).Hint(remoteHint)
}

const remoteHint = "only `agentbox task` works on another machine's engine; for this, unset DOCKER_HOST or CONTAINER_HOST, or choose a local context or connection. " +
	"If the engine is in a VM on this machine, share your home folder and agentbox's cache folder with that VM"

// reviewEngine comes once the engine is chosen.
func (s *launch) reviewEngine(ctx context.Context) (err error) {
	// Nothing is refused or lowered on the strength of a remembered answer alone.
	if s.in.Job == nil && s.engine.Info.Elsewhere != "" || s.asksForMoreThanEngineHas() {
		if _, err := s.engine.Recheck(ctx); err != nil {
			return err
		}
	}
	if s.in.net != nil && s.engine.Info.Arch != "" {
		s.in.net.guest, err = guestfiles.FindFor(s.Dirs.Cache, s.engine.Info.Arch)
		if err != nil {
			return err
		}
		s.in.net.Guest = s.in.net.guest.Command(boxGuest)
	}
	if s.in.Job == nil || s.engine.Info.Elsewhere == "" {
		return needLocal(s.engine)
	}
	problem := func(what string) *ui.Problem { return ui.Fail("on %s, a task %s", s.engine.Info.Elsewhere, what) }
	switch in := s.in; {
	case in.agent.Name != agent.None && (!in.hasKey() || in.RealKeys || len(agent.ProviderOf(in.agent.Keys[0]).Hosts) == 0):
		return problem("needs a key that the gateway can keep on this machine").Hint("set one, or save it with `agentbox auth login`; a login cannot stay behind")
	case len(in.mounts)+len(in.Blocked) > 0:
		return problem("has no --mount or --block-folder").Hint("leave them out, or run it here")
	case in.dev != nil && in.dev.Compose != nil:
		return problem("cannot use a devcontainer's compose files").Hint("add --no-devcontainer, and --with for its services")
	}
	s.in.safe.logins = ""
	return nil
}

func (s *launch) goesRemote() bool { return s.in.Job != nil && s.engine.Info.Elsewhere != "" }

// planRemote comes last.
func (p *planner) planRemote() error {
	remote := &state.Remote{User: p.user, Workdir: p.plan.Workdir}
	var mounts []runtime.Mount
	for _, mount := range p.plan.Mounts {
		part, installed := disk.Within(p.install.Dir, mount.Source)
		_, own := disk.Within(p.folder.Dir, mount.Source)
		_, inInbox := disk.Within(p.folder.Inbox(), mount.Source)
		_, isHistory := disk.Within(p.folder.Path("history"), mount.Source)
		volume := state.Volume{Name: "agentbox-" + p.boxID + "-" + disk.HashName(mount.Target)[:8], Target: mount.Target}
		switch {
		case mount.Type != "":
			mounts = append(mounts, mount)
			continue
		case inInbox && mount.Target != boxInbox: // single files, which the box can do without or is given in another way
			continue
		case mount.Target == agent.Parts[0].Target || installed && p.install.Dir != "":
			mounts = append(mounts, runtime.Mount{Type: "volume", Source: p.install.Dir + "-" + filepath.Base(part), Target: mount.Target, ReadOnly: true})
			continue
		case mount.Target == p.plan.Workdir || mount.Source == p.safe.home:
		case own || mount.Target == boxGuest:
			volume.Source, volume.Returns = mount.Source, isHistory || mount.Target == boxOutbox
		default:
			return ui.Fail("on %s, a task cannot mount %s", p.engine.Info.Elsewhere, mount.Source).Hint("add --no-devcontainer, or run it here")
		}
		remote.Volumes, p.plan.volumes = append(remote.Volumes, volume), append(p.plan.volumes, volume.Name)
		mounts = append(mounts, runtime.Mount{Type: "volume", Source: volume.Name, Target: mount.Target, ReadOnly: mount.ReadOnly})
	}
	if local := agent.Parts[1]; p.agent.Package == "" && p.agent.Script != "" && p.dev == nil {
		mounts = append(mounts, runtime.Mount{Type: "volume", Source: p.install.Dir + "-" + local.Name, Target: local.Target, ReadOnly: true})
	}
	p.plan.Mounts, p.plan.Keep, p.plan.remote = mounts, false, remote
	return nil
}

func remoteHelper(remote *state.Remote, script string) runtime.Spec {
	spec := runtime.Spec{Image: remote.Helper, User: remote.User, Network: "none", Entry: []string{image.Bash, "-c", script}}
	for _, volume := range remote.Volumes {
		spec.Mounts = append(spec.Mounts, runtime.Mount{Type: "volume", Source: volume.Name, Target: volume.Target})
	}
	return spec
}

// readyRemote leaves the box without a private git dir, so that it gets a new one with just the branch.
func (s *launch) readyRemote() error {
	g, err := s.openGit()
	if err != nil {
		return err
	}
	var warnings []string
	defer func() { s.tell(nil, warnings) }()
	return g.Retire(&warnings)
}

// ship fills the volumes. The branch is the pack in the inbox, and is checked out over there.
func (s *launch) ship(ctx context.Context, plan Plan) error {
	remote := s.record.Container.Remote
	if loose, err := s.git.Loose(ctx); err != nil || len(loose) > 0 {
		return errors.Join(err, ui.Fail("the worktree %s has uncommitted changes, which would not go to the other machine", s.record.Workspace).Hint("commit them"))
	}
	builtIn, err := s.builder.EnsureBuiltIn(ctx)
	if err != nil {
		return err
	}
	remote.Helper, remote.Tips = builtIn.Tag, s.git.Agreed()
	// What a killed attempt has left must not mix with this one.
	if err := errors.Join(s.folder.Save(s.record), s.engine.RemoveAll(ctx, "volume", remote.Names())); err != nil {
		return err
	}
	script := "set -e; tar -xpf - -C / --no-same-owner\n"
	checkOut := "set -e\n"
	for _, place := range s.in.places {
		tree := ui.Quote(path.Join(plan.Workdir, place.Path))
		checkOut += "mkdir -p " + tree + "; cd " + tree + "; echo gitdir: " + path.Join(boxgit.BoxDirs, place.Key()) + " >.git; git checkout-index --all --force --index\n"
	}
	for _, volume := range remote.Volumes {
		script += ui.Quote("chown", "-R", plan.User.String(), volume.Target) + "\n"
	}
	uid, gid, _ := strings.Cut(plan.User.String(), ":")
	spec := remoteHelper(remote, script+ui.Quote("setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", image.Bash, "-c", checkOut))
	spec.AsRoot = true
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() { packed <- errors.Join(disk.Pack(writer, remote.Folders(false)), writer.Close()) }()
	s.Streams.Say("sending the branch to %s", s.engine.Info.Elsewhere)
	if err := errors.Join(s.engine.RunHelper(ctx, spec, reader, nil, nil), reader.Close(), <-packed); err != nil {
		return ui.Fail("cannot send the branch to %s: %w", s.engine.Info.Elsewhere, err)
	}
	return nil
}

// retrieve commits the loose work over there, since only commits travel, and fetches the outbox and the conversation.
func (b *box) retrieve(ctx context.Context, r run) error {
	const maxSize = 8 << 30
	remote := b.record.Container.Remote
	g, err := b.openGit()
	if err = errors.Join(err, b.needEngine(ctx)); err != nil || remote.Fetched || remote.Helper == "" {
		return err
	}
	if there, err := b.engine.Existing(ctx, "volume", remote.Names()); err != nil || len(there) < len(remote.Volumes) {
		b.Streams.Warn("the box's volumes on %s are gone", b.engine.Info.Elsewhere)
		g.Unseen = g.Unseen && err != nil
		return errors.Join(err, g.Save())
	}
	folders := remote.Folders(true)
	script := "agentbox_in=" + boxInbox + " agentbox_out=" + boxOutbox + " agentbox_run=" + r.id + "\n. $agentbox_in/git.sh\nagentbox_git_begin main\n"
	for _, repo := range slices.Backward(g.Repos) {
		script += "(cd " + ui.Quote(path.Join(remote.Workdir, repo.Path)) + " && dir=" + path.Join(boxgit.BoxDirs, repo.Key()) +
			" && agentbox_git add --all && { agentbox_git diff --cached --quiet || agentbox_git commit --quiet -m 'Commit the loose work'; }) >&2 || exit\n"
		folders[path.Join(boxgit.BoxDirs, repo.Key(), "lfs")] = filepath.Join(boxgit.PrivateDir(b.folder, repo.Place), "lfs")
	}
	script += "agentbox_git_report >&2\ntar -cf - --ignore-failed-read -C /"
	for target := range folders {
		script += " " + ui.Quote(target[1:])
	}
	spec := remoteHelper(remote, script)
	spec.Hardened = true
	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		err := disk.Unpack(io.LimitReader(reader, maxSize), folders)
		if err == nil {
			_, _ = io.CopyN(io.Discard, reader, 1<<20) // tar's padding
		}
		_ = reader.Close()
		unpacked <- err
	}()
	err = b.engine.RunHelper(ctx, spec, nil, writer, nil)
	if err = errors.Join(err, writer.Close(), <-unpacked); err != nil {
		return ui.Fail("cannot fetch the work of box %s from %s: %w", b.record.Name, b.engine.Info.Elsewhere, err).
			Hint("it is in the volumes agentbox-%s-* there, and the next command on the box tries again", b.boxID(&inputs{identity: b.record.Identity}))
	}
	remote.Fetched = true
	return b.folder.Save(b.record)
}

// comeBack makes the box a local one, once its commits are home.
func (b *box) comeBack(ctx context.Context) {
	if b.stranded != nil {
		return
	}
	var warnings []string
	if err := errors.Join(b.git.CheckOut(ctx, b.record.Container.Remote.Tips), b.git.Retire(&warnings)); err != nil {
		warnings = append(warnings, "the branch has the work, but the files in "+b.record.Workspace+" do not: "+err.Error())
	}
	if err := b.removeOwned(ctx); err != nil {
		warnings = append(warnings, err.Error())
	} else {
		b.record.Owned = nil
	}
	b.tell(nil, warnings)
	b.record.Engine, b.engine = b.engine.Name, nil
}

// relayTranscript keeps the local outbox's copy up to date. It only serves those who watch: retrieve brings the whole.
func (b *box) relayTranscript(ctx context.Context) (stop func()) {
	file, err := os.Create(filepath.Join(b.folder.Outbox(), driver.TranscriptFile))
	if err != nil {
		return func() {}
	}
	defer file.Close()
	if b.needEngine(ctx) != nil {
		return func() {}
	}
	args := b.engine.ExecArgs(b.record.Container.Name, false, "tail", "-c", "+1", "-F", path.Join(boxOutbox, driver.TranscriptFile))
	client, err := b.engine.Client(ctx, args, proc.Command{Stdout: file})
	if err != nil {
		return func() {}
	}
	return func() {
		client.Kill()
		_, _ = client.Wait()
	}
}

// remoteInstallFile names the volumes that hold the agent on that engine.
func (s *launch) remoteInstallFile() string {
	return filepath.Join(s.engine.MemoryDir(), "install-"+s.in.agent.Name+"-"+disk.HashName(s.builder.User.String()))
}

func (s *launch) remoteInstall() agent.Install {
	prefix, _ := os.ReadFile(s.remoteInstallFile())
	part := agent.Parts[0]
	if s.in.agent.Package == "" {
		part = agent.Parts[1]
	}
	return agent.Install{Dir: string(prefix), Program: path.Join(part.Target, "bin", s.in.agent.Binary)}
}

func installVolumes(prefix string) (mounts []runtime.Mount, names []string) {
	for _, part := range agent.Parts {
		mounts, names = append(mounts, runtime.Mount{Type: "volume", Source: prefix + "-" + part.Name, Target: part.Target}), append(names, prefix+"-"+part.Name)
	}
	return mounts, names
}

// installRemotely is installAgent for volumes, which someone may have pruned since they were filled.
func (s *launch) installRemotely(ctx context.Context) error {
	release, err := disk.Lock(ctx, s.remoteInstallFile()+".lock", func() { s.Streams.Say("waiting for another agentbox to install %s", s.in.agent.Name) })
	if err != nil {
		return err
	}
	defer release()
	s.install = s.remoteInstall()
	_, former := installVolumes(s.install.Dir)
	if there, err := s.engine.Existing(ctx, "volume", former); err != nil || len(there) == len(former) && !s.in.RefreshCache {
		return err
	}
	prefix := "agentbox-" + s.in.agent.Name + "-" + time.Now().Format("20060102") + "-" + disk.RandomName()[:6]
	mounts, names := installVolumes(prefix)
	wanted := s.in.agent
	if wanted.Package != "" { // the script's installation would be in the other volume
		wanted.Script = ""
	}
	if said, err := s.runInstallScript(ctx, wanted, mounts); err != nil {
		_ = s.engine.RemoveAll(context.WithoutCancel(ctx), "volume", names)
		return ui.Fail("cannot install %s on %s:\n%s", wanted.Name, s.engine.Info.Elsewhere, said).Hint("check that machine's network")
	}
	_ = s.engine.RemoveAll(ctx, "volume", former) // unless a box uses them
	err = disk.Write(s.remoteInstallFile(), []byte(prefix), 0o600)
	s.install = s.remoteInstall()
	return err
}
