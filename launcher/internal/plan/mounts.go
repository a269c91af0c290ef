package plan

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

// planMounts goes in the order of precedence: a later mount replaces an earlier one at the same target.
func (p *planner) planMounts() error {
	s, l, in := p.spec, p.layout, input(p.spec, p.observed)
	p.mountOwnFolders()
	p.mountCache()
	p.mountDevcontainer()
	p.mountAgent()
	p.mountSkills()
	for _, mount := range s.Container.Mounts {
		mount.Target = l.Place(mount.Target)
		p.mountFromHost(mount)
	}
	p.mountUsersSetup()

	p.planGroups()
	p.observed.Workspace.Hide(in, l)
	// In place, agentbox's own folders may lie in the workspace, and with them the next launch's flags.
	for _, dir := range lists.Filter([]string{s.Dirs.Settings, s.Dirs.Cache, s.Dirs.State}, l.Files.IsDir) {
		l.HideFolders(l.Files.Real(dir))
	}
	for _, blocked := range s.Container.Blocked {
		if err := l.Block(blocked); err != nil {
			return err
		}
	}
	p.mountSharedLogin()

	p.observed.Workspace.Mount(in, l)
	p.mountProjectViews()
	l.Sort()
	p.mountSSHConfig()
	if l.Mirror != nil {
		p.plan.Gateway.Mirror = l.Mirror
	}
	return nil
}

func (p *planner) mountOwnFolders() {
	s, l := p.spec, p.layout
	switch {
	case s.Policy.Folders == nil || s.Policy.WritableRoot: // the image's own home folder will do
	case p.dev != nil: // a volume starts out with what the image has there
		l.Mount(runtime.Mount{Type: "volume", Target: l.Home})
	default:
		l.Mount(runtime.Mount{Source: s.Policy.Folders.Home, Target: l.Home})
	}
	l.Mount(runtime.Mount{Source: l.Box.Workspace, Target: l.Workdir})
	l.Mount(runtime.Mount{Source: l.Folder.Inbox(), Target: mailbox.Inbox, ReadOnly: true})
	l.Mount(runtime.Mount{Source: l.Folder.Outbox(), Target: mailbox.Outbox})
	zone := path.Join("/usr/share/zoneinfo", s.Host.TimeZone)
	imageLacksZones := p.observed.Image.Ready && !p.observed.Image.Facts.ZoneInfo
	if s.Host.ZoneFile != "" && !s.Policy.NoHostDetails && (imageLacksZones || !l.Files.Exists(zone)) {
		l.MountFromInbox(mailbox.TimeZoneFile, zone)
	}
}

func (p *planner) mountFromHost(mount config.Mount) {
	p.layout.Mount(runtime.Mount{Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Label: mount.Label, Options: mount.Options})
	p.warnIfRepository(mount.Source, mount.Origin)
}

// planGroups does nothing for a VM, whose file sharing reads this machine's files as the user.
func (p *planner) planGroups() {
	groups, has := p.spec.Container.Groups, p.observed.Capabilities
	switch {
	case len(groups) == 0 || !has.Native:
	case has.Rootless: // it can keep all groups or none
		p.plan.KeepGroups = !p.spec.Policy.Hardened
	default:
		p.plan.Groups = lists.Union(p.plan.Groups, groups...)
	}
}

func (p *planner) warnIfRepository(source, origin string) {
	if p.spec.Repo != nil && disk.IsWithin(p.layout.Files.Real(source), p.spec.Box.Repository) {
		p.messages.Warn("%s: %s holds the repository's git dir, so the box can reach its history, config and hooks", origin, source)
	}
}

func (p *planner) mountAgent() {
	of, l, ownFolders := p.spec.Agent, p.layout, p.spec.Policy.Folders
	if of.Name == agent.None {
		return
	}
	p.mountInstall(cmp.Or(p.observed.Install.Dir, of.Cache(p.spec.Dirs.Cache).Dir))
	if slices.ContainsFunc(of.Env, func(entry string) bool { return strings.Contains(entry, agent.History) }) {
		l.Mount(runtime.Mount{Source: filepath.Join(of.HistoryDir, "state"), Target: agent.History})
	}
	for _, folder := range of.Folders {
		source, target := folder.OnHost(p.spec.Dirs.Home), p.folderInBox(folder)
		if ownFolders != nil {
			source = folder.In(ownFolders.Agent)
		} else if folder.Optional && !l.Files.IsDir(source) {
			continue
		}
		l.Mount(runtime.Mount{Source: source, Target: target})
		for _, private := range folder.Private {
			l.Mount(runtime.Mount{Source: filepath.Join(of.HistoryDir, private), Target: path.Join(target, private)})
		}
	}
}

// mountInstall mounts the agent's installation. A safe box gets the parts that hold the agent read-only, and
// can still write the rest of ~/.local.
func (p *planner) mountInstall(dir string) {
	l := p.layout
	if p.spec.Policy.Folders == nil {
		for _, part := range agent.Parts {
			l.Mount(runtime.Mount{Source: filepath.Join(dir, part.Name), Target: part.Target})
		}
		return
	}
	npm, local := agent.Parts[0], agent.Parts[1]
	localDir := filepath.Join(dir, local.Name)
	l.Mount(runtime.Mount{Source: filepath.Join(dir, npm.Name), Target: npm.Target, ReadOnly: true})
	switch {
	case !strings.HasPrefix(p.observed.Install.Program, local.Target+"/"):
	case l.Home != config.BoxHome:
		l.Mount(runtime.Mount{Source: localDir, Target: local.Target, ReadOnly: true})
	default:
		for _, source := range append(l.Files.List(filepath.Join(localDir, "share")), filepath.Join(localDir, "bin")) {
			if name, _ := disk.Within(localDir, source); l.Files.IsDir(source) && !l.Files.HasLink(localDir, name) {
				l.Mount(runtime.Mount{Source: source, Target: path.Join(local.Target, name), ReadOnly: true})
			}
		}
	}
}

// mountSkills mounts the user's skills and workflows read-only, since they are instructions to every other box's agent too.
func (p *planner) mountSkills() {
	l := p.layout
	for _, name := range []string{config.SkillsDir, config.WorkflowsDir} {
		source := p.spec.Dirs.Setting(name)
		if p.spec.Policy.NoUserSettings || !l.Files.IsDir(source) {
			continue
		}
		if name == config.SkillsDir && p.spec.Agent.Skills != "" {
			l.Mount(runtime.Mount{Source: source, Target: l.Place(p.spec.Agent.Skills), ReadOnly: true})
		}
		target := path.Join(l.Workdir, name)
		if !l.Files.IsVacant(filepath.Join(l.Tree, name)) {
			target = l.Place(path.Join(config.BoxHome, name))
			l.Note("the project has its own %s, so yours is at %s", name, target)
		}
		l.Mount(runtime.Mount{Source: source, Target: target, ReadOnly: true})
	}
}

// mountSSHConfig covers a mounted ~/.ssh/config that would stop the box's ssh.
func (p *planner) mountSSHConfig() {
	l := p.layout
	parent, relative, found := layout.Enclosing(l.Mounts, l.Place(path.Join(config.BoxHome, ".ssh", "config")))
	// A box can write its own folders, so only a mount that the user has asked for is read.
	if !found || !p.isUsersMount(parent) {
		return
	}
	file := l.Files.Real(filepath.Join(parent.Source, relative))
	relative, inside := disk.Within(l.Files.Real(parent.Source), file)
	if !inside {
		return // it is a link that leads nowhere in the box
	}
	original, err := l.Files.Read(file)
	if err != nil {
		return
	}
	text, needed := tolerantSSHConfig(string(original))
	// A kept container goes on mounting an earlier copy, which must stay current.
	if needed || p.hasSSHConfigCopy() {
		p.plan.sshConfig = text
	}
	if needed {
		l.MountFromInbox(mailbox.SSHConfigFile, path.Join(parent.Target, relative))
	}
}

func (p *planner) hasSSHConfigCopy() bool {
	return p.layout.Files.Exists(filepath.Join(p.layout.Folder.Inbox(), mailbox.SSHConfigFile))
}

// tolerantSSHConfig returns an ssh configuration that the ssh of Linux accepts, and whether the
// original needs that. Apple's ssh has options of its own, at which any other refuses to start.
func tolerantSSHConfig(original string) (text string, needed bool) {
	for line := range strings.Lines(strings.ToLower(original)) {
		words := strings.Fields(strings.ReplaceAll(line, "=", " "))
		// An included file may have such an option too.
		if len(words) > 0 && slices.Contains([]string{"usekeychain", "applemultipath", "include"}, words[0]) {
			needed = true
		}
	}
	// The first IgnoreUnknown is the only one that counts, so this one has to cover the user's own.
	return "IgnoreUnknown *\n" + original, needed
}

// targets lists the mount points in the box's home and project, which are those that depend on the project's files.
func (p Plan) targets() (targets []string) {
	for _, mount := range p.Mounts {
		if p.sshConfig != "" && filepath.Base(mount.Source) == mailbox.SSHConfigFile {
			continue // a kept container is of use with or without it
		}
		if slices.ContainsFunc(p.extras, func(extra state.Mount) bool { return extra.Target == mount.Target }) {
			continue
		}
		if mount.Type == "" && (disk.IsWithin(p.Workdir, mount.Target) || disk.IsWithin(config.BoxHome, mount.Target)) {
			targets = append(targets, mount.Target)
		}
	}
	return targets
}

// checkKeptMounts notices what the flags do not show: a blocked path or a folder of the project has come or gone
// since the kept container was made.
func (p *planner) checkKeptMounts() error {
	if !p.observed.Decision.Reuses() {
		return nil
	}
	if err := agents.CheckKeptExtras(p.observed.Record, p.layout.Files); err != nil {
		return err
	}
	has, wanted := p.observed.Record.Container.Targets, p.plan.targets()
	differing := append(lists.Without(has, wanted), lists.Without(wanted, has)...)
	if len(differing) == 0 {
		return nil
	}
	return ui.Fail("box %s has a kept container whose mounts no longer fit, at %s", p.spec.Box.Name, strings.Join(differing, ", ")).
		Hint(box.RebuildHint)
}
