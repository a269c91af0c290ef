package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/mirror"
	"agentbox/internal/state"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// staged is the user's project under a throwaway layer, for try, serve and --staged.
type staged struct {
	checkout
	staging state.Staging
	// dir is the current folder, and downloads is the package managers' cache.
	dir, downloads string

	// continues is true if the session goes on with the box's pending layer.
	continues bool
	// pendingOverlay is true if that layer is an overlay.
	pendingOverlay bool
	// overlayFailed rules out an overlay for a new layer.
	overlayFailed bool
}

// baselineScript gives an agent a git in which its own edits are all that has changed.
const baselineScript = `[ -e .git ] || { git init -q -b main && git config user.name agentbox && git config user.email agentbox@localhost &&
	git add -A && git -c gc.auto=0 commit -q --allow-empty --no-verify -m 'The project before this session'; } 2>/dev/null ||
	echo 'warning: the box has no git' >&2`

func (w *staged) forAgent() bool { return w.staging.Purpose == state.StagedSession }
func (w *staged) serves() bool   { return w.staging.Purpose == state.Serve }

func (w *staged) Identify(ctx context.Context, r *spec.Resolver) error {
	w.staging, w.dir = *r.Flags.Staging, r.Boxes.Dir
	if err := w.findProject(ctx, r); err != nil {
		return err
	}
	flags := &r.Flags
	if given := spec.Given(map[string]bool{
		"--use-stash": flags.UseStash, "--from": flags.From != "", "--devcontainer": flags.Devcontainer != "",
		"--ssh-agent": flags.SSHAgent, "--net host": flags.Net == gateway.ModeHost, "--history N": flags.History > 0,
		"--privileged": flags.Privileged, "--ssh": flags.SSH, "--mount-docker-socket": flags.DockerSocket, "--sudo": flags.Sudo,
	}); len(given) > 0 {
		return ui.Usage("--staged cannot go with %s", strings.Join(given, " or ")).Hint("leave out one of them")
	}
	flags.Safe, r.Policy.NoBridges = w.forAgent(), !w.forAgent()
	r.Policy.NoUserSettings, r.Policy.Hardened, r.Policy.WritableRoot = true, true, true
	r.Defaults.Allowlist, r.Defaults.FewFlags = true, !w.forAgent()
	if w.staging.Observe && !flags.Strict && flags.Net == "" && !trust.Decided(r.Dirs.State, r.Allowlist()) {
		flags.Learn = true
		r.Messages.Note("this project has no %s yet, so the box can reach any host, and its connections are recorded; --strict restricts that",
			trust.CommandList)
	}
	return w.chooseCommand(r)
}

// findProject takes the whole checkout, since a package manager may look above the current folder.
func (w *staged) findProject(ctx context.Context, r *spec.Resolver) error {
	if err := r.FindProject(ctx); err != nil {
		return err
	}
	home := disk.Real(r.Dirs.Home)
	if disk.IsWithin(w.dir, home) {
		return ui.Fail("%s holds your home folder, all of which the box could read", w.dir).Hint("change to the project's folder")
	}
	switch repo := r.Project.Repo; {
	case repo != nil && repo.Checkout == "":
		return insideGitDir(r.Project).Hint("change to a checkout")
	case repo == nil || disk.IsWithin(repo.Checkout, home): // a repository of dotfiles is no project
		r.Project.Repo, r.Box = nil, state.Identity{Project: w.dir, Workspace: w.dir}
	default:
		r.Box.Workspace = repo.Checkout
	}
	r.Box.Kind, r.Box.Name = state.Staged, cmp.Or(r.Flags.Name, w.staging.Purpose)
	r.Box.ID = r.Boxes.LocateID(ctx, r.Project.Repo, state.StagedID(r.Box.Workspace, w.staging.Purpose, r.Box.Name))
	return git.CheckBranchName(r.Box.Name)
}

func (w *staged) chooseCommand(r *spec.Resolver) error {
	flags := &r.Flags
	if w.staging.Prompt != "" {
		if r.Agent.Name == agent.None || flags.NoAutostart {
			return ui.Usage("--prompt needs an agent to start").Hint("choose one with --agent, and leave out --no-autostart")
		}
		flags.Args, flags.SkipPermissions = r.Agent.Prompted(flags.Args, w.staging.Prompt), true
	}
	r.Agent.Agent = r.Agent.Automatic(flags.Args)
	if w.serves() && len(flags.Args) == 0 {
		flags.Args = r.Manifests().DevCommand()
	}
	if w.serves() && len(flags.Args) == 0 {
		return ui.Usage("this folder has no dev script in composer.json or package.json").
			Hint("give the command: agentbox serve -p 8000 python3 -m http.server")
	}
	return nil
}

func (w *staged) Complete(ctx context.Context, r *spec.Resolver) error {
	for _, mount := range r.Container.Mounts {
		if disk.IsWithin(config.BoxWorkdir, mount.Target) {
			return ui.Usage("--staged cannot go with a mount in the project").Hint("give %s a container path outside it", mount.Source)
		}
	}
	if info, err := os.Stat(w.dir); err == nil && r.Host.UID == 0 && disk.Owner(info) != 0 {
		r.Messages.Warn("this folder is another user's, and root has no special rights in the box; run agentbox as its owner")
	}
	if gate := r.Network.Gate; gate != nil {
		gate.Push = false
	}
	if folders := r.Policy.Folders; folders != nil { // the box's own folder goes when the work is applied
		r.Agent.HistoryDir = folders.Agent + "-" + r.Box.ID
	}
	// What an install script leaves in the cache must not reach an agent's box.
	cacheUser := "commands"
	if w.forAgent() {
		cacheUser = "agents"
	}
	w.downloads = filepath.Join(r.Dirs.Cache, "downloads", disk.HashName(cmp.Or(r.Box.Repository, r.Box.Project), cacheUser))
	r.Image.OpenSystem, r.Container.Workdir = true, PathInBox(r.Box.Workspace)
	r.Container.Env = r.Manifests().AgeEnv(w.staging.MinReleaseAge)
	r.Command.ListsWrites, r.Command.WatchesFiles = !w.serves(), w.serves()
	if w.forAgent() && r.Repo != nil && r.History != boxgit.NoGit {
		r.Command.SetUp = "(" + baselineScript + ")\n"
	}
	installs, err := w.chooseToolchain(ctx, r)
	subfolder, _ := disk.Within(r.Box.Workspace, w.dir)
	useTools(r, subfolder, installs)
	return err
}

// chooseToolchain returns the shell commands that install a dev server's dependencies.
func (w *staged) chooseToolchain(ctx context.Context, r *spec.Resolver) (installs []string, err error) {
	command := r.Command.Args
	if r.Command.StartsAgent {
		command = nil
	}
	if err := r.ChooseToolchain(ctx, command); err != nil || !w.serves() {
		return nil, err
	}
	// `serve npm run dev` in a PHP project needs both toolchains, and every image has Node.
	project := r.Manifests()
	if own := project.Guess(nil); r.Flags.Preset+r.Flags.Image == "" && r.Image.Toolchain.Name == "node" && own != "node" && own != "" {
		r.Image.Toolchain, err = project.Choose(ctx, own, nil)
	}
	return project.Installs(cmp.Or(r.Image.Toolchain.Name, project.Guess(command))), err
}

// Admit decides what becomes of the box's last layer. An agent goes on with its own, and a command starts afresh.
func (w *staged) Admit(_ context.Context, b *box.Box, _ *spec.Spec) (Admission, error) {
	if b.Record == nil {
		return Admission{}, nil
	}
	if b.Live() && w.staging.Purpose == state.Try {
		return Admission{}, ui.Fail("box %s is still running %s", b.Record.Name, ui.Quote(b.Record.Stage.Command...)).
			Hint("end it with `agentbox stop %s`, or give this run another --name", ui.Quote(b.Record.Name))
	}
	if err := ResumeApply(b); err != nil {
		return Admission{}, err
	}
	w.continues = w.forAgent() && b.Record.Pending()
	w.pendingOverlay = w.continues && b.Record.Stage.Overlay
	return Admission{ReplaceContainer: !w.continues && !b.Live()}, nil
}

func (w *staged) Snapshot(b *box.Box, s *spec.Spec) Snapshot {
	snapshot := w.checkout.Snapshot(b, s)
	if w.continues {
		snapshot.Overlay = w.pendingOverlay
		return snapshot
	}
	snapshot.ErasesBox = true
	capabilities := b.Backend.Capabilities()
	probed, _ := os.ReadFile(overlayMemory(b))
	// An overlay has no file events for the host's edits, which serve needs.
	wanted := !w.staging.Copy && !w.serves() && !w.overlayFailed && string(probed) != "no"
	snapshot.Overlay = wanted && goruntime.GOOS == "linux" && capabilities.Overlay && (capabilities.OverlayWithSELinux || !s.Host.SELinux) &&
		fitsMountOption(b.Folder.Dir) && !disk.HasMountsBelow(s.Box.Workspace)
	snapshot.TryOverlay = snapshot.Overlay && string(probed) != "yes"
	return snapshot
}

func (w *staged) FallBack(b *box.Box, s *spec.Spec) bool {
	if w.continues || !w.Snapshot(b, s).Overlay {
		return false
	}
	b.Streams.Say("the box did not start with an overlay mount, so trying a copy of the project")
	w.overlayFailed = true
	return true
}

func (w *staged) Hide(in Input, l *layout.Layout) {
	l.Masks = true
	w.checkout.Hide(in, l)
}

// Mount puts the layer in place of the project.
func (w *staged) Mount(in Input, l *layout.Layout) {
	layer := layerOf(l.Folder, in.Path, nil)
	if in.Overlay {
		l.Mount(overlayMount(layer, l.Workdir))
	} else {
		l.Mount(runtime.Mount{Source: layer.Files(), Target: l.Workdir})
	}
	mountTools(l, w.downloads)
	l.Masked = lists.Union(l.Masked, ".git")
	if w.serves() {
		l.Mirror = &mirror.Mirror{From: in.Path, Dir: layer.Dir, Masked: l.Masked}
	}
}

func (w *staged) Arrange(in Input, _ []string) []apply.Operation {
	if in.TryOverlay {
		return []apply.Operation{probeOverlay{failed: &w.overlayFailed}}
	}
	return nil
}

func (w *staged) Prepare(in Input, container Planned) []apply.Operation {
	stage := state.Stage{
		Purpose: w.staging.Purpose, Overlay: in.Overlay, Masked: container.Layout.Masked, Command: container.Command, Dir: w.dir,
		Toolchain: container.Toolchain, Cache: w.downloads, Observed: in.Network.Learn, Again: w.staging.Again,
	}
	if in.ErasesBox {
		return []apply.Operation{makeLayer{stage: stage, mirror: container.Layout.Mirror}}
	}
	return []apply.Operation{continueLayer{stage: stage}}
}
