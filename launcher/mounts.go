package launcher

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Files in the inbox.
const (
	npmrcFile   = "npmrc"
	zoneFile    = "localtime"
	emptyFile   = "empty-file"
	emptyFolder = "empty-folder"
)

// mount adds a mount in place of any earlier one at the same target.
func (p *planner) mount(mount runtime.Mount) {
	p.plan.Mounts = slices.DeleteFunc(p.plan.Mounts, func(other runtime.Mount) bool { return other.Target == mount.Target })
	switch {
	case mount.Type != "":
	case !p.mayRelabel(mount.Source):
		mount.Label = ""
		if p.host.SELinux && !p.plan.Unconfined {
			p.plan.Unconfined = true
			p.warn("SELinux does not confine this box: %s must not be relabelled", mount.Source)
		}
	case p.engine.Info.Podman || p.host.SELinux:
		mount.Label = cmp.Or(mount.Label, "z")
	}
	p.plan.Mounts = append(p.plan.Mounts, mount)
}

// mayRelabel is false where a container's label would lock the user or the system out.
func (p *planner) mayRelabel(source string) bool {
	home := disk.Real(p.dirs.Home)
	source = disk.Real(source)
	_, holdsHome := disk.Within(source, home)
	_, inSSH := disk.Within(disk.Real(filepath.Join(home, ".ssh")), source)
	_, inHome := disk.Within(home, source)
	system := slices.ContainsFunc([]string{"/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/dev", "/proc", "/sys", "/run", "/var/lib", "/var/log"},
		func(dir string) bool { _, inside := disk.Within(dir, source); return inside })
	topLevel := filepath.Dir(source) == "/"
	return !holdsHome && !inSSH && (inHome || !system && !topLevel)
}

func (p *planner) planMounts() error {
	p.mount(runtime.Mount{Source: p.identity.Workspace, Target: p.plan.Workdir})
	p.mount(runtime.Mount{Source: p.folder.Inbox(), Target: boxInbox, ReadOnly: true})
	p.mount(runtime.Mount{Source: p.folder.Outbox(), Target: boxOutbox})
	if p.host.ZoneFile != "" && p.Visit == nil && (p.image.Ready && !p.image.Facts.ZoneInfo || !disk.Exists(path.Join("/usr/share/zoneinfo", p.host.TimeZone))) {
		p.mount(runtime.Mount{Source: filepath.Join(p.folder.Inbox(), zoneFile), Target: path.Join("/usr/share/zoneinfo", p.host.TimeZone), ReadOnly: true})
	}
	p.mountDevcontainer()
	p.mountAgent()
	if p.takesSettings() {
		p.mountSkills()
	}
	for _, mount := range p.mounts {
		mount.Target = p.place(mount.Target)
		p.mountFromHost(mount)
	}
	p.hideRepository()
	// In place, agentbox's own folders may lie in the workspace, and with them the next launch's flags.
	for _, dir := range []string{p.dirs.Settings, p.dirs.Cache, p.dirs.State} {
		if disk.IsDir(dir) {
			p.hideFolders(disk.Real(dir))
		}
	}
	for _, blocked := range p.Blocked {
		if err := p.block(blocked); err != nil {
			return err
		}
	}
	if p.Staging != nil {
		p.mountLayer()
	} else {
		p.mountGit()
		p.mountProjectParts()
	}
	slices.SortStableFunc(p.plan.Mounts, func(a, b runtime.Mount) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })
	return nil
}

func (p *planner) mountFromHost(mount config.Mount) {
	p.mount(runtime.Mount{Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Label: mount.Label, Options: mount.Options})
	p.warnIfRepository(mount.Source, mount.Origin)
}

func (p *planner) warnIfRepository(source, origin string) {
	if _, exposes := disk.Within(disk.Real(source), p.identity.Repository); exposes && p.repo != nil {
		p.warn("%s: %s holds the repository's git dir, so the box can reach its history, config and hooks", origin, source)
	}
}

func (p *planner) mountAgent() {
	if p.agent.Name == agent.None {
		return
	}
	if p.Safe {
		p.mountSafeInstall()
	} else {
		for _, part := range agent.Parts {
			p.mount(runtime.Mount{Source: filepath.Join(cmp.Or(p.install.Dir, p.agent.Cache(p.dirs.Cache).Dir), part.Name), Target: part.Target})
		}
	}
	history := p.folder.Path("history", p.agent.Name)
	if p.Staging != nil { // its box goes when the work is applied
		history = p.safe.agent + "-" + p.identity.ID
	}
	if slices.ContainsFunc(p.agent.Env, func(entry string) bool { return strings.Contains(entry, agent.History) }) {
		p.mount(runtime.Mount{Source: filepath.Join(history, "state"), Target: agent.History})
	}
	for _, folder := range p.agent.Folders {
		source, target := folder.OnHost(p.dirs.Home), p.place(path.Join(config.BoxHome, folder.Path))
		if p.Safe {
			source = filepath.Join(p.safe.agent, folderName(folder))
		} else if folder.Optional && !disk.IsDir(source) {
			continue
		}
		p.mount(runtime.Mount{Source: source, Target: target})
		for _, private := range folder.Private {
			p.mount(runtime.Mount{Source: filepath.Join(history, private), Target: path.Join(target, private)})
		}
	}
}

// mountSkills mounts them read-only: they are instructions to every other box's agent.
func (p *planner) mountSkills() {
	for _, name := range []string{config.SkillsDir, config.WorkflowsDir} {
		source := p.dirs.Setting(name)
		if !disk.IsDir(source) {
			continue
		}
		if name == config.SkillsDir && p.agent.Skills != "" {
			p.mount(runtime.Mount{Source: source, Target: p.place(p.agent.Skills), ReadOnly: true})
		}
		target := path.Join(p.plan.Workdir, name)
		if !vacant(filepath.Join(p.tree, name)) {
			target = p.place(path.Join(config.BoxHome, name))
			p.note("the project has its own %s, so yours is at %s", name, target)
		}
		p.mount(runtime.Mount{Source: source, Target: target, ReadOnly: true})
	}
}

// vacant reports whether a mount at path would hide nothing.
func vacant(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() {
		return err != nil
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

// hideFolders covers those of the host's folders that lie in the workspace, and are not covered yet.
func (p *planner) hideFolders(dirs ...string) {
	for _, dir := range dirs {
		relative, inside := disk.Within(p.identity.Workspace, dir)
		target := path.Join(p.plan.Workdir, relative)
		if parent, _, _ := enclosingMount(p.plan.Mounts, target); inside && relative != "." && !p.isCover(parent) && parent.Type == "" {
			p.cover(target, true)
		}
	}
}

func (p *planner) isCover(mount runtime.Mount) bool {
	return strings.HasPrefix(mount.Source, p.folder.Inbox())
}

// cover puts an empty, read-only file or folder over target.
func (p *planner) cover(target string, folder bool) {
	if name, inProject := disk.Within(p.plan.Workdir, target); inProject && p.Staging != nil {
		p.plan.Masked = union(p.plan.Masked, name)
		return
	}
	source := emptyFile
	if folder {
		source = emptyFolder
	}
	p.plan.Mounts = slices.DeleteFunc(p.plan.Mounts, func(mount runtime.Mount) bool { return strings.HasPrefix(mount.Target, target+"/") })
	p.mount(runtime.Mount{Source: filepath.Join(p.folder.Inbox(), source), Target: target, ReadOnly: true})
	// A mount point cannot be renamed. Otherwise the box could move a parent, and find the contents
	// uncovered at its next start.
	for dir := path.Dir(target); ; dir = path.Dir(dir) {
		parent, relative, found := enclosingMount(p.plan.Mounts, dir)
		if !found || relative == "." || parent.Type != "" {
			return
		}
		parent.Source, parent.Target = filepath.Join(parent.Source, relative), dir
		p.plan.Mounts = append(p.plan.Mounts, parent)
	}
}

// enclosingMount finds the innermost mount at or above target, and target's path within it.
func enclosingMount(mounts []runtime.Mount, target string) (parent runtime.Mount, relative string, found bool) {
	for _, mount := range mounts {
		if within, inside := disk.Within(mount.Target, target); inside && len(mount.Target) > len(parent.Target) {
			parent, relative, found = mount, within, true
		}
	}
	return parent, relative, found
}

// block hides a path given from the project's root, by its place in the checkout, or by its place in the box.
func (p *planner) block(text string) error {
	target := path.Clean(p.dirs.Expand(text, config.BoxHome))
	for _, base := range []string{p.identity.Workspace, p.identity.Project} {
		if relative, inside := disk.Within(base, disk.Real(target)); inside && path.IsAbs(target) {
			target = relative
		}
	}
	if target = p.place(target); !path.IsAbs(target) {
		target = path.Join(p.plan.Workdir, target)
	}
	parent, relative, found := enclosingMount(p.plan.Mounts, target)
	if !found || target == p.plan.Workdir || strings.HasPrefix(target, boxPrivate) {
		return ui.Usage("--block-folder: %s is not inside the project or a mount", text).Hint("give a path from the project's root, such as secrets or config/.env")
	}
	if p.isCover(parent) || parent.Type != "" {
		return nil
	}
	base := disk.Real(parent.Source)
	if parent.Source == p.identity.Workspace {
		base = p.tree
	}
	onHost := disk.Real(filepath.Join(base, relative))
	relative, inside := disk.Within(base, onHost)
	switch {
	case !disk.Exists(onHost):
		p.warn("--block-folder %s: the box has no such path, so nothing is hidden", text)
		if name, inProject := disk.Within(p.plan.Workdir, target); inProject {
			p.plan.hidden = append(p.plan.hidden, name) // git may still have it
		}
	case !inside || relative == "." && parent.Target == p.plan.Workdir:
		return ui.Fail("--block-folder: %s is a link to %s", text, onHost).Hint("name the folder or file itself")
	default:
		p.cover(path.Join(parent.Target, relative), disk.IsDir(onHost))
		if name, inProject := disk.Within(p.plan.Workdir, path.Join(parent.Target, relative)); inProject {
			p.plan.hidden = append(p.plan.hidden, name)
		}
		if !disk.IsDir(onHost) && (p.InPlace && p.Staging == nil || parent.Source != p.identity.Workspace) {
			p.warn("--block-folder %s: saving that file on the host during the session can uncover it; a blocked folder is safer", text)
		}
	}
	return nil
}
