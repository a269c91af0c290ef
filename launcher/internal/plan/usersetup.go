package plan

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/layout"
	"agentbox/runtime"
)

// mountUsersSetup makes the agent in the box the one that the user has configured. It comes after the user's own mounts, and replaces none.
func (p *planner) mountUsersSetup() {
	setup := p.spec.Agent.Setup
	p.plan.Missing = append(p.plan.Missing, setup.Warnings...)
	p.agentOperations = append(p.agentOperations, agents.RememberLinks{Setup: setup})
	for _, folder := range p.spec.Agent.Folders {
		if p.layout.HasMountAt(p.folderInBox(folder)) {
			p.mountHostPath(folder)
			p.mountMemory(folder)
		}
	}
	for _, name := range setup.LocalGuards {
		if !p.layout.Files.Exists(filepath.Join(p.layout.Tree, name)) {
			p.miss("the box's worktree lacks your %s, with its deny rules or hooks; new worktrees get it once %s names it", name, worktree.IncludeFile)
		}
	}
	// An item that holds another makes that one needless, so the outer ones go first.
	byDepth := func(a, b agents.Item) int { return len(a.Place) - len(b.Place) }
	for _, item := range slices.SortedStableFunc(slices.Values(setup.Items), byDepth) {
		p.mountItem(item)
	}
}

func (p *planner) folderInBox(folder agent.Folder) string {
	return p.layout.Place(path.Join(config.BoxHome, folder.Path))
}

// mountExtra adds a mount that a kept container can do without. It reports whether the session's container has that mount.
func (p *planner) mountExtra(mount runtime.Mount) bool {
	p.layout.Mount(mount)
	extra := state.Mount{Source: p.layout.Files.Real(mount.Source), Target: mount.Target}
	p.plan.extras = append(p.plan.extras, extra)
	return !p.observed.Decision.Reuses() || slices.Contains(p.observed.Record.Container.Extras, extra)
}

func (p *planner) warnOfKeptContainer(what string) {
	p.miss("the kept container was made without %s; --rebuild replaces the container", what)
}

// shows reports whether the box already has a file of the host at a target.
func (p *planner) shows(source, target string) bool {
	l := p.layout
	parent, relative, found := layout.Enclosing(l.Mounts, target)
	return found && parent.Type == "" && l.Files.Real(filepath.Join(parent.Source, relative)) == l.Files.Real(source)
}

// isTaken reports whether a mount at a target would hide something that the box needs, or would change the project.
func (p *planner) isTaken(target string) bool {
	l := p.layout
	holdsTarget := func(dir string) bool { return disk.IsWithin(dir, target) }
	return l.HasMountAt(target) || disk.IsWithin(target, l.Home) || disk.IsWithin(target, l.Workdir) ||
		slices.ContainsFunc([]string{l.Workdir, config.BoxWorkdir, config.BoxPrivate, config.BoxLayer}, holdsTarget)
}

// mountHostPath lets settings name the agent's files by their paths on the host.
func (p *planner) mountHostPath(folder agent.Folder) {
	onHost, inBox := folder.OnHost(p.spec.Dirs.Home), p.folderInBox(folder)
	if p.spec.Policy.Folders != nil || p.isTaken(onHost) || p.shows(onHost, onHost) {
		return
	}
	links := p.layout.Folder.Path("host-paths", disk.HashName(onHost, inBox))
	p.agentOperations = append(p.agentOperations, agents.LinkHostPath{Dir: links, OnHost: onHost, InBox: inBox})
	// The links can be written through. A new file there would never reach the real folder, so making one has to fail.
	if !p.mountExtra(runtime.Mount{Source: links, Target: onHost, ReadOnly: true}) {
		p.layout.Mounts = slices.DeleteFunc(p.layout.Mounts, func(mount runtime.Mount) bool { return mount.Target == onHost })
	}
}

// mountMemory gives the box the agent's notes on the project, which would otherwise lie among the box's own conversations.
func (p *planner) mountMemory(folder agent.Folder) {
	s, l := p.spec, p.layout
	if folder.Memory == "" || isRemote(p.observed) {
		return
	}
	source := filepath.Join(folder.OnHost(s.Dirs.Home), folder.MemoryOf(s.Box.Project))
	if s.Policy.Folders != nil {
		source = s.Policy.Folders.Memory
	}
	inFolder := folder.MemoryOf(l.Workdir)
	// A box that has notes of its own from an earlier release keeps them.
	own := filepath.Join(s.Agent.HistoryDir, inFolder)
	if source == "" || !l.Files.IsVacant(own) || l.Files.HasLink(s.Agent.HistoryDir, inFolder) {
		return
	}
	if s.Policy.Folders == nil && l.Files.HasLink(folder.OnHost(s.Dirs.Home), folder.MemoryOf(s.Box.Project)) {
		p.miss("the box does not get %s, as there is a link on that path", source)
		return
	}
	p.agentOperations = append(p.agentOperations, agents.MakeFolder{Path: source})
	p.mountExtra(runtime.Mount{Source: source, Target: path.Join(p.folderInBox(folder), inFolder)})
}

func (p *planner) mountItem(item agents.Item) {
	target := item.Place
	if !path.IsAbs(target) {
		target = path.Join(p.layout.Home, target)
	}
	inOuterItem := slices.ContainsFunc(p.itemTargets, func(outer string) bool { return disk.IsWithin(outer, target) })
	if inOuterItem || p.shows(item.Source, target) {
		return
	}
	if p.isTaken(target) {
		p.miss("the box does not get %s, as it has something else at %s", item.Origin, target)
		return
	}
	if blocked := p.blockedPartOf(item.Source); blocked != "" {
		p.miss("the box does not get %s, because of --block-folder %s", item.Origin, blocked)
		return
	}
	p.itemTargets = append(p.itemTargets, target)
	source := item.Source
	if item.Copy != nil {
		source = p.layout.Folder.Path("copies", disk.HashName(target))
		if isRemote(p.observed) && !item.Copy.IsFolder() {
			p.sendFile(item.Copy, source, target)
			return
		}
		p.agentOperations = append(p.agentOperations, agents.WriteCopy{Path: source, Copy: item.Copy})
	}
	if !p.mountExtra(runtime.Mount{Source: source, Target: target, ReadOnly: true}) {
		p.warnOfKeptContainer(item.Origin)
	}
}

// blockedPartOf returns a value of --block-folder that hides some of a real path in the user's checkout, or "".
func (p *planner) blockedPartOf(source string) string {
	for _, text := range p.spec.Container.Blocked {
		blocked := p.layout.InProject(p.spec.Dirs.Expand(text, p.spec.Dirs.Home))
		if relative, inProject := disk.Within(p.layout.Workdir, blocked); inProject {
			blocked = relative
		}
		if !path.IsAbs(blocked) {
			blocked = filepath.Join(p.spec.Box.Project, blocked)
		}
		if disk.IsWithin(blocked, source) || disk.IsWithin(source, blocked) {
			return text
		}
	}
	return ""
}

// sendFile puts a single file in a folder, since only folders go to another machine.
func (p *planner) sendFile(file *agents.Copy, source, target string) {
	parent, relative, found := layout.Enclosing(p.layout.Mounts, target)
	if found && disk.IsWithin(p.layout.Folder.Dir, parent.Source) && path.Dir(relative) == "." {
		p.agentOperations = append(p.agentOperations, agents.WriteCopy{Path: filepath.Join(parent.Source, relative), Copy: file})
		return
	}
	p.agentOperations = append(p.agentOperations, agents.WriteCopy{Path: source, Copy: file.InFolder(path.Base(target))})
	p.mountExtra(runtime.Mount{Source: source, Target: path.Dir(target), ReadOnly: true})
}

// writableFolders lists the real paths of the user's folders that the box can write.
func (p Plan) writableFolders() (folders []string) {
	l := p.Layout
	ownFolders := []string{l.Files.Real(l.Dirs.State), l.Files.Real(l.Dirs.Cache)}
	for _, mount := range p.Mounts {
		if mount.Type != "" || mount.ReadOnly || disk.IsWithin(l.Dirs.State, mount.Source) {
			continue
		}
		folder := l.Files.Real(mount.Source)
		if mount.Source == l.Box.Workspace && l.Box.Kind == state.Worktree { // one entry then stands for all of the project's worktrees
			folder = filepath.Dir(folder)
		}
		holdsFolder := func(other string) bool { return strings.HasPrefix(folder+"/", other+"/") }
		if !slices.ContainsFunc(ownFolders, holdsFolder) && !slices.ContainsFunc(folders, holdsFolder) {
			folders = append(folders, folder)
		}
	}
	return folders
}
