package launcher

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/mirror"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Places in a staged box.
var boxTools = preset.Tools{Cache: boxPrivate + "/cache", Own: boxPrivate + "/tools"}

const (
	toolsFolder  = "tools"
	writesSuffix = ".writes"
)

// baselineScript gives an agent a git in which its own edits are all that has changed.
const baselineScript = `[ -e .git ] || { git init -q -b main && git config user.name agentbox && git config user.email agentbox@localhost &&
	git add -A && git -c gc.auto=0 commit -q --allow-empty --no-verify -m 'The project before this session'; } 2>/dev/null ||
	echo 'warning: the box has no git' >&2`

// identifyStaged takes the whole checkout, in which a package manager may look above the current folder.
func (l *Launcher) identifyStaged(in *inputs) error {
	home := disk.Real(l.Dirs.Home)
	holdsHome := func(dir string) bool { _, inside := disk.Within(dir, home); return inside }
	if holdsHome(l.Dir) {
		return ui.Fail("%s holds your home folder, all of which the box could read", l.Dir).Hint("change to the project's folder")
	}
	id := state.Identity{Kind: state.Staged, Name: cmp.Or(in.Name, in.Staging.Purpose), Project: l.Dir, Workspace: l.Dir}
	switch repo := in.repo; {
	case repo == nil:
	case repo.Checkout == "":
		return ui.Fail("%s is part of the repository's git dir, which no box may see", l.Dir).Hint("change to a checkout")
	case holdsHome(repo.Checkout): // a repository of dotfiles
		in.repo = nil
	default:
		id.Project, id.Repository, id.Workspace = repo.Root, repo.CommonDir, repo.Checkout
	}
	id.ID = disk.HashName(id.Kind, id.Workspace, in.Staging.Purpose, id.Name)
	in.identity, in.Staging.BoxID = id, id.ID
	in.subfolder, _ = disk.Within(id.Workspace, l.Dir)
	return nil
}

// readStaging refuses what a staged box cannot go with, and settles its command.
func (l *Launcher) readStaging(in *inputs) error {
	staging := in.Staging
	if staging == nil {
		return nil
	}
	if flags := chosenFlags(map[string]bool{
		"--use-stash": in.UseStash, "--from": in.From != "", "--devcontainer": in.Devcontainer != "", "--net host": in.Net == "host",
		"--privileged": in.Privileged, "--ssh": in.SSH, "--mount-docker-socket": in.DockerSocket, "--history N": in.History > 0,
	}); len(flags) > 0 {
		return ui.Usage("--staged cannot go with %s", strings.Join(flags, " or ")).Hint("leave out one of them")
	}
	for _, mount := range in.mounts {
		if _, inside := disk.Within(config.BoxWorkdir, mount.Target); inside {
			return ui.Usage("--staged cannot go with a mount in the project").Hint("give %s a container path outside it", mount.Source)
		}
	}
	in.Safe, in.ageEnv = staging.Purpose == state.StagedSession, l.project(in).AgeEnv(staging.MinReleaseAge)
	if info, err := os.Stat(l.Dir); err == nil && in.host.UID == 0 && disk.Owner(info) != 0 {
		in.warnings = append(in.warnings, "this folder is another user's, and root has no special rights in the box; run agentbox as its owner")
	}
	if staging.Prompt != "" {
		if in.agent.Name == agent.None || in.NoAutostart {
			return ui.Usage("--prompt needs an agent to start").Hint("choose one with --agent, and leave out --no-autostart")
		}
		in.Args, in.SkipPermissions = in.agent.Prompted(in.Args, staging.Prompt), true
	}
	in.agent = in.agent.Automatic(in.Args)
	if staging.Purpose == state.Serve && len(in.Args) == 0 {
		if in.Args = l.project(in).DevCommand(); in.Args == nil {
			return ui.Usage("this folder has no dev script in composer.json or package.json").Hint("give the command: agentbox serve -p 8000 python3 -m http.server")
		}
	}
	return nil
}

// stagedPath is the project's own, so that what tools record of it holds after the change is applied.
func stagedPath(workspace string) string {
	overlaps := func(dir string) bool {
		_, inside := disk.Within(dir, workspace)
		_, around := disk.Within(workspace, dir)
		return inside || around
	}
	reserved := []string{config.BoxHome, config.BoxPrivate, config.BoxLayer, preset.Scratch, "/usr/local/bin", "/usr/local/lib", "/usr/lib", "/dev", "/etc", "/proc", "/sys"}
	if !fitsMountOption(workspace) || slices.ContainsFunc(reserved, overlaps) {
		return path.Join("/workspaces", strings.TrimSuffix(strings.TrimPrefix(containerName(state.Identity{Project: workspace}), "agentbox-"), "-"))
	}
	return workspace
}

func fitsMountOption(path string) bool {
	return !strings.ContainsAny(path, `,:"\`) && !strings.ContainsFunc(path, unicode.IsControl)
}

// downloads is the project's own cache. What an install script leaves there does not reach an agent's box.
func (p *planner) downloads() string {
	user := "commands"
	if p.Staging.Purpose == state.StagedSession {
		user = "agents"
	}
	return filepath.Join(p.dirs.Cache, "downloads", disk.HashName(cmp.Or(p.identity.Repository, p.identity.Project), user))
}

func (p *planner) planStaged() {
	p.plan.Hardened, p.plan.WritableRoot = true, true
	p.plan.Spec.Env = append(p.plan.Spec.Env, p.ageEnv...)
	if p.Staging.Purpose == state.StagedSession && p.repo != nil && p.History != boxgit.NoGit {
		p.plan.setUp = "(" + baselineScript + ")\n"
	}
	p.planTools(p.downloads())
}

// planTools gives the package managers their folders, and has them install before the command.
func (p *planner) planTools(downloads string) {
	p.plan.Spec.Env, p.plan.downloads = append(p.plan.Spec.Env, boxTools.Env()...), downloads
	p.mount(runtime.Mount{Source: downloads, Target: boxTools.Cache})
	p.mount(runtime.Mount{Source: p.folder.Path(toolsFolder), Target: boxTools.Own})
	p.plan.setUp += changeDir(p.identity.Workspace, p.subfolder)
	for _, install := range p.installs {
		p.plan.setUp += "echo " + ui.Quote("agentbox: "+install) + " >&2; { " + install + "; } >&2 || exit\n"
	}
}

// mountLayer comes last, when all masks are known.
func (p *planner) mountLayer() {
	layer := layerOf(p.folder, p.identity.Workspace, nil)
	mount := runtime.Mount{Source: layer.Files(), Target: p.plan.Workdir}
	if p.overlay {
		mount = runtime.Mount{Type: "overlay", Source: layer.Lower(), Target: p.plan.Workdir, Options: overlayOptions(layer)}
	}
	p.mount(mount)
	if p.plan.Masked = union(p.plan.Masked, ".git"); p.Staging.Purpose == state.Serve {
		p.plan.Gateway.Mirror = &mirror.Mirror{From: p.identity.Workspace, Dir: layer.Dir, Masked: p.plan.Masked}
	}
}

// writesCommand has the guest list what a run has written outside the project.
func writesCommand(plan Plan, r run) []string {
	if plan.Box.Kind != state.Staged || plan.Gateway.Mirror != nil || !r.main {
		return nil
	}
	return slices.Concat(plan.Gateway.Guest, []string{"writes", path.Join(boxOutbox, r.id+writesSuffix), preset.Scratch})
}
