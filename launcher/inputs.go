package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"agentbox/devcontainer"
	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// inputs are a request with everything that it refers to read and checked. Making them changes
// nothing and needs no engine.
type inputs struct {
	Request
	identity state.Identity
	// repo is nil outside a repository.
	repo     *git.Repo
	worktree *worktree.Plan
	// places are the repositories in the workspace, and foreign the submodules that a box cannot have.
	places   []boxgit.Place
	foreign  []string
	agent    agent.Agent
	host     config.Host
	builtIn  image.Source
	source   image.Source
	mounts   []config.Mount
	env      []config.Variable
	preStart string
	notes    []string
	warnings []string
	// net is nil on the host's network, and safe without --safe.
	net  *network
	safe *safeDirs
	// dev is nil without a devcontainer. Edited are its files whose changes by a box do not count.
	dev    *dev
	edited []string
	// toolchain is empty without a preset. Installs are the shell commands that come before a dev server.
	toolchain preset.Choice
	installs  []string
	// ageEnv holds young releases back.
	ageEnv []string
	// subfolder is the current folder within a staged workspace.
	subfolder string
	// imported is what a visit will record. APIOnly leaves the registries off its allowlist.
	imported *state.Import
	apiOnly  bool
}

// devcontainer is the path of the configuration in use, if any.
func (in *inputs) devcontainer() string {
	if in.dev == nil {
		return ""
	}
	return in.dev.file.Path
}

// uses lists the host paths that the launch mounts or builds from.
func (in *inputs) uses() []string {
	paths := []string{in.devcontainer(), in.source.Dockerfile}
	if in.dev != nil {
		paths = append(paths, in.dev.file.Parts()...)
	}
	for _, mount := range in.mounts {
		paths = append(paths, mount.Source)
	}
	return paths
}

// homeFolders lists the parents of the mounts in the box's home, which the engine would make as root.
func (in *inputs) homeFolders() []string {
	var folders []string
	for _, mount := range in.mounts {
		_, inProject := disk.Within(config.BoxWorkdir, mount.Target)
		if folder, inHome := disk.Within(config.BoxHome, path.Dir(mount.Target)); inHome && !inProject {
			folders = append(folders, folder)
		}
	}
	return folders
}

func (in *inputs) note(format string, args ...any) {
	in.notes = append(in.notes, fmt.Sprintf(format, args...))
}

// readInputs does all but resolveWorkspace, which needs the box's lock.
func (l *Launcher) readInputs(ctx context.Context, request Request) (in *inputs, err error) {
	in = &inputs{Request: request}
	in.InPlace = in.InPlace || in.Staging != nil
	// While git answers.
	var reading sync.WaitGroup
	defer reading.Wait()
	host := &in.host
	reading.Go(func() { *host = config.ReadHost(l.Dirs.Home) })
	if in.agent, err = agent.Lookup(cmp.Or(request.Agent, agent.Names()[0])); err != nil {
		return nil, err
	}
	identify := l.identify
	if in.Visit != nil {
		identify = l.takeImport
	}
	if err := identify(ctx, in); err != nil {
		return nil, err
	}
	if err := l.readMounts(in); err != nil {
		return nil, err
	}
	if err := l.readEnv(in); err != nil {
		return nil, err
	}
	reading.Wait()
	for _, read := range []func(*inputs) error{l.readJob, l.readStaging, l.readSavedKey, l.readSafe, l.readNetwork, l.checkSafeLogin} {
		if err := read(in); err != nil {
			return nil, err
		}
	}
	if in.takesSettings() {
		in.preStart, err = l.readPreStart()
	}
	if err = cmp.Or(err, l.readToolchain(ctx, in)); err != nil {
		return nil, err
	}
	if in.builtIn, err = image.BuiltIn(l.Containerfile, l.Dirs); err != nil {
		return nil, err
	}
	in.source, err = l.chooseSource(ctx, in)
	return in, err
}

func (l *Launcher) identify(ctx context.Context, in *inputs) error {
	if name := l.importAround(); name != "" {
		return ui.Fail("this folder belongs to the imported box %s, which takes no other box and no allowlist", name).
			Hint("use `agentbox %[1]s`, or once you trust it `agentbox promote %[1]s --to DIR`", name)
	}
	repo, err := l.discover(ctx)
	if in.loggingIn { // the state folder may lie in a repository of dotfiles
		repo, err = nil, nil
	}
	if errors.Is(err, git.ErrNotRepository) {
		if !in.InPlace {
			problem := ui.Fail("%s is %w", l.Dir, err).Hint("run `git init` and commit, or pass --no-git-worktree to use this folder as it is")
			problem.Status = ui.StatusNotRepository
			return problem
		}
	} else if err != nil {
		return err
	}
	in.repo, in.identity.Project = repo, l.Dir
	if repo != nil {
		in.identity.Project, in.identity.Repository = repo.Root, repo.CommonDir
	}
	id := &in.identity
	switch {
	case in.Staging != nil:
		if err := l.identifyStaged(in); err != nil {
			return err
		}
	case in.InPlace:
		id.Kind, id.Name, id.Workspace = state.InPlace, cmp.Or(in.Name, state.InPlace), l.Dir
		id.ID = disk.HashName(id.Kind, l.Dir, id.Name)
		if _, inside := disk.Within(id.Repository, l.Dir); inside && repo != nil && repo.Checkout == "" {
			return ui.Fail("%s is part of the repository's git dir, which no box may see", l.Dir).Hint("change to a checkout, or leave out --no-git-worktree")
		}
	default:
		id.Kind, id.Name = state.Worktree, cmp.Or(in.Name, "agentbox-"+time.Now().Format(time.DateOnly))
		id.ID = state.WorktreeID(repo.CommonDir, id.Name)
	}
	id.ID = l.boxIDFor(ctx, in.repo, id.ID)
	if in.Staging != nil {
		in.Staging.BoxID = id.ID
	}
	return git.CheckBranchName(id.Name)
}

func (in *inputs) resolveWorkspace(ctx context.Context) error {
	if in.Visit != nil { // any other repository in it goes to the quarantine
		in.places = []boxgit.Place{{Path: ".", GitDir: in.repo.CommonDir, CommonDir: in.repo.CommonDir}}
		return nil
	}
	if in.InPlace {
		if in.From != "" {
			in.note("--from has no effect with --no-git-worktree")
		}
		return in.findRepositories(ctx)
	}
	plan, err := worktree.Resolve(ctx, in.repo, in.identity.Name, in.From)
	if err == nil && plan.NewBranchAt == "" && in.From != "" && in.Job == nil {
		in.note("branch %s exists, so --from has no effect", plan.Branch)
	}
	in.worktree, in.identity.Workspace = &plan, plan.Path
	if err != nil {
		return err
	}
	return in.findRepositories(ctx)
}

func (l *Launcher) readMounts(in *inputs) (err error) {
	var defaults []config.Mount
	if in.takesSettings() {
		defaults, err = l.Dirs.DefaultMounts(l.Dir)
	}
	if err != nil || in.loggingIn {
		return err
	}
	for _, mount := range defaults {
		if !mount.Missing() {
			in.mounts = append(in.mounts, mount)
		} else if name, relative := disk.Within(l.Dir, mount.Source); relative && mount.Relative {
			// Unlike an optional ~/.something, this is likely meant as a volume's name or a variable.
			in.note("%s: skipped, as the current folder has no %s", mount.Origin, name)
		}
	}
	texts := in.Mounts
	if in.SSH && !in.Safe && in.takesSettings() { // else it is refused
		texts = append([]string{sshMount}, texts...)
	}
	for _, text := range texts {
		origin := "--mount"
		if text == sshMount {
			origin = "--ssh"
		}
		mount, err := l.Dirs.ParseMount(text, l.Dir, origin)
		if err != nil {
			return err
		}
		if mount.Missing() {
			return ui.Fail("%s: %s does not exist", origin, mount.Source).Hint("create it, or leave that flag out")
		}
		in.mounts = append(in.mounts, mount)
	}
	for _, mount := range in.mounts {
		if _, inside := disk.Within(boxPrivate, mount.Target); inside {
			return ui.Usage("%s: %s is agentbox's own folder in the box", mount.Origin, boxPrivate).Hint("choose another container path")
		}
	}
	return nil
}

const (
	sshMount      = "${HOME}/.ssh:~/.ssh:ro"
	literalOrigin = "--env"
)

// readEnv gathers the variables that may be secret. A later one wins.
func (l *Launcher) readEnv(in *inputs) error {
	if in.Visit == nil {
		in.env = slices.Concat(config.Forward("the host", config.ProxyVariables...), config.Forward("the host", "COLORTERM", "NO_COLOR", "TERM_PROGRAM"))
	}
	in.env = append(in.env, config.Forward(in.agent.Name, slices.Concat(in.agent.Keys, in.agent.Forward)...)...)
	if in.takesSettings() {
		names, err := l.Dirs.ForwardedNames()
		if err != nil {
			return err
		}
		for _, name := range names {
			in.env = append(in.env, config.Forward(name.Place, name.Text)...)
		}
	}
	for _, text := range in.Env {
		variable, set, err := config.ParseVariable(text, literalOrigin)
		if err != nil {
			return err
		}
		if set {
			in.env = append(in.env, variable)
		} else {
			in.note("--env %s is not set on the host, so the box does not get it", variable.Name)
		}
	}
	return nil
}

// readPreStart returns "" for a script that is all comments, as the template is.
func (l *Launcher) readPreStart() (string, error) {
	file := l.Dirs.Setting(config.PreStartFile)
	if lines, err := textfile.Lines(file); len(lines) == 0 {
		return "", err
	}
	return textfile.Read(file)
}

// usersCheckout is never a box's worktree, which an agent may have edited. Here is true if it is the one that the command runs in.
func (l *Launcher) usersCheckout(in *inputs) (dir string, here bool) {
	if in.repo == nil {
		return l.Dir, true
	}
	if _, boxed := disk.Within(worktree.Path(in.repo, ""), l.Dir); boxed || in.repo.Checkout == "" {
		return in.repo.Root, false
	}
	return in.repo.Checkout, true
}

// checkout is the folder whose devcontainer.json counts.
func (l *Launcher) checkout(in *inputs) string {
	dir, here := l.usersCheckout(in)
	if here && dir != l.Dir && in.InPlace && len(devcontainer.Find(l.Dir)) > 0 {
		return l.Dir
	}
	return dir
}

// chooseSource gives a devcontainer's image as it is without consent, until setUpDevcontainer knows better.
func (l *Launcher) chooseSource(ctx context.Context, in *inputs) (source image.Source, err error) {
	if in.Visit != nil {
		return l.visitSource(in)
	}
	if in.Image != "" {
		return image.FromFlag(l.Dirs.Expand(in.Image, l.Dirs.Home), l.Dir)
	}
	if in.Preset != "" || in.Staging != nil {
		return l.toolchainSource(in)
	}
	if in.dev, err = l.openDevcontainer(ctx, in); in.dev == nil || err != nil {
		return in.builtIn, err
	}
	if source = in.builtIn; in.dev.Compose == nil {
		source, _, err = in.dev.source(in.builtIn)
	}
	// With consent, initializeCommand may yet make a missing file, and a variable complete a name.
	if err = cmp.Or(err, in.dev.check()); len(in.dev.Asks) > 0 && err != nil {
		return in.builtIn, nil //nolint:nilerr // setUpDevcontainer meets it again
	}
	return source, err
}
