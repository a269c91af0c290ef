package plan

import (
	"path"
	"path/filepath"
	"slices"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/preset"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/setup"
	"agentbox/runtime"
)

// mountCache gives the box the project's package caches. Another machine would have to be sent all of them, and so does without.
func (p *planner) mountCache() {
	if project := p.spec.Shared; project != nil && !isRemote(p.observed) {
		p.layout.Mount(runtime.Mount{Source: project.Cache.Packages(), Target: mailbox.Cache})
	}
}

// planSetUp names the set-up by all that its result depends on.
func (p *planner) planSetUp() {
	o, project := p.observed, p.spec.Shared
	if project == nil || project.SetUp == "" {
		return
	}
	p.plan.setUpKey = disk.HashName(slices.Concat(
		[]string{project.SetUp, o.SetUpInputs.Locks, p.plan.Image, o.Image.Facts.SourceID, p.plan.Workdir, o.BackendReference}, p.plan.serviceNames)...)
	hasRun := o.Files.Exists(filepath.Join(o.Folder.Outbox(), mailbox.SetUpPrefix+p.plan.setUpKey))
	p.plan.setUpIsDue = !hasRun || p.startsEmpty() || p.spec.Image.Rebuild
}

// startsEmpty reports whether the workspace lacks all that an earlier set-up has made in the box.
func (p *planner) startsEmpty() bool { return p.observed.Snapshot.New || isRemote(p.observed) }

// projectFiles lists what the inbox is to hold for the project's caches and its set-up.
func (p *planner) projectFiles() []session.InboxFile {
	if p.spec.Shared == nil {
		return nil
	}
	files := []session.InboxFile{{Name: mailbox.ProjectFile, Content: []byte(setup.BoxScript)}}
	for _, name := range []string{"pnpm", "yarn"} {
		files = append(files, session.InboxFile{Name: path.Join(mailbox.ToolsFolder, name), Content: []byte(preset.NodeManager), Mode: 0o755})
	}
	if key := p.plan.setUpKey; key != "" {
		files = append(files, session.InboxFile{Name: path.Join(mailbox.SetUpFolder, key+".sh"), Content: []byte(p.spec.Shared.SetUp)})
	}
	return files
}

// prepareProject comes when the mount points have been made, so that those do not count as the set-up's work.
func (p *planner) prepareProject() (operations []apply.Operation) {
	o, project := p.observed, p.spec.Shared
	if project == nil {
		return nil
	}
	if !isRemote(o) {
		operations = append(operations, setup.MakeCache{Cache: project.Cache})
	}
	if p.startsEmpty() || p.spec.Image.Rebuild {
		operations = append(operations, session.ClearOutbox{Prefix: mailbox.SetUpPrefix})
	}
	if !p.plan.setUpIsDue {
		return operations
	}
	operations = append(operations, session.ClearOutbox{Prefix: mailbox.SetUpResult})
	// A script may also fill a service's database, or write to a mount in the project. A copy of the worktree's files has neither.
	writesElsewhere := len(p.plan.Services) > 0 || len(p.layout.Volumes) > 0 || slices.ContainsFunc(p.spec.Container.Mounts, isWritableInProject)
	untouched := o.Snapshot.New && !o.Snapshot.Carried && !o.Decision.Reuses()
	if untouched && !isRemote(o) && !writesElsewhere {
		operations = append(operations, setup.Share{
			Cache: project.Cache, Box: p.plan.Box, Rebuild: p.spec.Image.Rebuild,
			Key: p.plan.setUpKey, SavedKey: disk.HashName(append([]string{p.plan.setUpKey, o.SetUpInputs.Manifests}, p.layout.Blocked...)...),
		})
	}
	return operations
}

func isWritableInProject(mount config.Mount) bool {
	return !mount.ReadOnly && disk.IsWithin(config.BoxWorkdir, mount.Target)
}
