package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"agentbox/internal/link"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/remote"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// prepare returns the operations that ready the box's folder and services for the planned container.
func (p *planner) prepare() (operations []apply.Operation) {
	s, o, plan := p.spec, p.observed, p.plan
	add := func(more ...apply.Operation) { operations = append(operations, more...) }
	// On another machine the box's files are sent first. An engine that labels its mounts for SELinux could miss a file that appears meanwhile.
	p.plan.overlaps = o.Decision.MakesContainer() && !isRemote(o) && !s.Host.SELinux
	if p.plan.overlaps {
		add(apply.Overlap{})
	}
	if !o.Snapshot.ErasesBox { // otherwise Arrange has removed it
		add(removeContainer(o)...)
	}
	add(session.OpenRecord{
		Identity: plan.Box, Agent: plan.Agent, Engine: plan.Engine, Image: plan.Image, Net: plan.Net, Env: plan.Env,
		Safe: s.Remembered.Safe, Flags: s.Remembered.Flags, KeptContainer: o.Decision.Reuses(), Remote: isRemote(o),
		LastLaunch: s.Remembered.LastLaunch, OneOff: s.Remembered.OneOff,
	})
	if !o.Decision.Reuses() {
		add(session.ResetOutbox{NewImage: s.Image.Rebuild})
	} else if o.Snapshot.New { // a new worktree lacks what the create-time commands put in the old one
		add(session.ClearOutbox{Prefix: mailbox.DonePrefix})
	}
	if s.Command.Task != nil {
		add(session.ClearOutbox{Prefix: "task-"})
	}
	if isRemote(o) {
		add(remote.DropGitDir{})
	}
	add(o.Workspace.Prepare(input(s, o), workspace.Planned{
		Layout: p.layout, Command: plan.Command, Toolchain: o.Toolchain.String(), Devcontainer: p.dev.Path(), Pushes: p.pushes(),
	})...)
	add(p.prepareAgent()...)
	add(p.agentOperations...)
	if o.GuestErr == nil {
		add(network.InstallGuest{Guest: o.Guest, Bundle: len(plan.link.Secrets) > 0, ExtraCAs: s.Host.ExtraCAs})
	}
	add(p.writeFiles())
	add(p.prepareProject()...)
	return append(operations, p.startServices()...)
}

// pushes reports whether the box may ask to push. On another machine it cannot, as the push would need a report through the outbox.
func (p *planner) pushes() bool {
	gateway := p.plan.Gateway
	return gateway != nil && gateway.Gate != nil && gateway.Gate.Push && !isRemote(p.observed)
}

func (p *planner) prepareAgent() []apply.Operation {
	of := p.spec.Agent.Agent
	if p.spec.Policy.Folders == nil && len(of.Folders) == 0 {
		return nil
	}
	if p.spec.Policy.Folders == nil {
		return []apply.Operation{agents.SnapshotSettings{Agent: of}}
	}
	if p.spec.Command.Task == nil { // Arrange has made the folders; only a task's lie in the box's folder, which is new
		return nil
	}
	folders := *p.spec.Policy.Folders
	if isRemote(p.observed) { // no login leaves this machine
		folders.Logins = ""
	}
	return []apply.Operation{agents.PrepareFolders{Agent: of, Folders: folders}}
}

// writeFiles lists what the inbox is to hold.
func (p *planner) writeFiles() session.WriteFiles {
	s, plan := p.spec, p.plan
	write := session.WriteFiles{
		Mounts: plan.Mounts, Files: p.projectFiles(),
		Remove: []string{mailbox.SetUpFolder, mailbox.SavingFolder, mailbox.RestoringFolder, mailbox.PastedFolder, mailbox.KeeperFolder},
	}
	add := func(file session.InboxFile, text string) {
		file.Content = []byte(text)
		write.Files = append(write.Files, file)
	}
	add(session.InboxFile{Name: mailbox.EmptyFile}, "")
	write.Remove = append(write.Remove, serversFolder)
	if plan.serversFile.Name != "" {
		write.Files = append(write.Files, plan.serversFile)
	}
	npmConfig := "registry=" + cmp.Or(s.Host.NPMRegistry, "https://registry.npmjs.org/") + "\n"
	if s.Network != nil {
		npmConfig += s.Network.NPMConfig
		add(session.InboxFile{Name: mailbox.AptConfigFile}, fmt.Sprintf("Acquire::http::Proxy %[1]q;\nAcquire::https::Proxy %[1]q;\n", proxyURL()))
	}
	add(session.InboxFile{Name: mailbox.NPMConfigFile}, npmConfig)
	if s.Host.ZoneFile != "" {
		add(session.InboxFile{Name: mailbox.TimeZoneFile, CopyOf: s.Host.ZoneFile}, "")
	}
	if plan.sshConfig != "" || p.hasSSHConfigCopy() {
		add(session.InboxFile{Name: mailbox.SSHConfigFile}, plan.sshConfig)
	}
	if s.Bridges.SSHAgent != "" && p.layout.Files.Exists(p.knownHosts()) {
		add(session.InboxFile{Name: mailbox.KnownHostsFile, CopyOf: p.knownHosts()}, "")
	}
	if plan.link.Keeper != nil {
		write.Files = append(write.Files, plan.keeperFile)
	}
	if plan.holder != "" { // the services' own users read it too
		hosts := "127.0.0.1 localhost " + holderHost + " " + strings.Join(plan.serviceNames, " ") + "\n::1 localhost\n"
		add(session.InboxFile{Name: mailbox.HostsFile, Mode: 0o644}, hosts)
	}
	if s.Command.Task != nil {
		add(session.InboxFile{Name: mailbox.TaskFile}, string(s.Command.Task.Order))
	}
	if plan.devScript != nil {
		add(session.InboxFile{Name: mailbox.LifecycleFile}, string(devsetup.LifecycleScript))
		add(session.InboxFile{Name: mailbox.DevcontainerFile}, plan.devScript.String())
	} else {
		write.Remove = append(write.Remove, mailbox.DevcontainerFile)
	}
	if p.pushes() { // this program stands for the remotes in the box's git
		helper := session.InboxFile{Name: path.Join(mailbox.GateFolder, "git-remote-"+link.PushScheme), Mode: 0o755}
		add(helper, "#!/bin/sh\nexec "+ui.Quote(plan.Gateway.Guest...)+" push \"$2\"\n")
	} else {
		write.Remove = append(write.Remove, mailbox.GateFolder)
	}
	return write
}

func (p *planner) startServices() (operations []apply.Operation) {
	plan, reuses := p.plan, p.observed.Decision.Reuses()
	if len(p.layout.Volumes) > 0 {
		operations = append(operations, services.OwnVolumes(p.layout.Volumes))
	}
	if reuses && p.observed.Outdated {
		return append(operations, services.RestartKept{Containers: p.observed.Record.Container.Services})
	}
	composed := plan.Services // the sidecars come first
	if plan.holder != "" {
		operations = append(operations, p.startSidecars())
		composed = composed[len(p.spec.Network.Sidecars):]
	}
	if p.dev == nil || p.dev.Compose == nil {
		return operations
	}
	compose := services.StartCompose{Project: p.dev.Compose, Services: slices.Clone(composed), KeepContainers: reuses}
	if plan.holder != "" {
		compose.Network, compose.ProxyEnv = plan.Network, proxyEnv(plan.serviceNames)
	}
	return append(operations, compose)
}

func (p *planner) startSidecars() services.StartSidecars {
	plan := p.plan
	start := services.StartSidecars{Holder: runtime.Spec{
		Name: plan.holder, Image: plan.Image, User: plan.User, Network: "none", Hostname: holderHost,
		Keep: true, Hardened: true, Entry: services.IdleCommand,
	}}
	for i, sidecar := range p.spec.Network.Sidecars {
		start.Sidecars = append(start.Sidecars, runtime.Spec{
			Name: plan.Services[i].Container, Image: sidecar.Image, Network: plan.Network,
			Env: sidecar.Env, Mounts: plan.Services[i].Mounts, Entry: sidecar.Command,
		})
	}
	return start
}
