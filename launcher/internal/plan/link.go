package plan

import (
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/link"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// planLink gives the box the guest and its bridges. It comes after the gateway, which shares that link.
func (p *planner) planLink() error {
	settings := p.plan.Gateway
	if settings == nil {
		settings = &supervisor.Config{Policy: gateway.Policy{Mode: gateway.ModeHost}}
	}
	p.plan.link = settings
	wanted := p.spec.Bridges
	settings.Bridges = wanted.Bridges
	settings.Bridges.Workdir, settings.Bridges.User = p.layout.Workdir, p.observed.User.UID
	p.planLoopback()
	settings.Relay = wanted.AutoPorts && settings.Bridges.OwnLoopback
	if p.observed.GuestErr == nil {
		settings.Guest = p.observed.Guest.Command(mailbox.Guest)
		p.layout.Mount(runtime.Mount{Source: p.observed.Guest.Dir, Target: mailbox.Guest, ReadOnly: true})
	}
	if wanted.SSHAgent != "" && p.layout.Files.Exists(p.knownHosts()) {
		p.layout.MountFromInbox(mailbox.KnownHostsFile, "/etc/ssh/ssh_known_hosts")
	}
	if followsWork(p.spec, p.observed) && linkVersion(p.observed) > 0 {
		gitDirs := lists.Map(p.observed.Snapshot.Places, func(place boxgit.Place) string { return place.GitDir })
		settings.Work = &supervisor.Work{OnHost: gitDirs, InBox: boxgit.BoxDirs}
	}
	if isRemote(p.observed) {
		settings.Remote, settings.Work = true, &supervisor.Work{InBox: boxgit.BoxDirs}
	}
	p.dropWhatNeedsTheGuest()
	p.plan.Bridges = Bridges{Bridges: settings.Bridges, AutoPorts: settings.Relay, HostPorts: settings.Loopback}
	return nil
}

// followsWork is true if the session's commits are collected as they are made, and its files get checkpoints.
func followsWork(s *spec.Spec, o Observed) bool {
	return o.Snapshot.Direct && len(o.Snapshot.Places) > 0 && !isRemote(o) && s.Command.Purpose != state.Errand
}

// Bridges is what a box gets of the user's machine.
type Bridges struct {
	supervisor.Bridges
	AutoPorts bool `json:"auto_ports"`
	// HostPorts are those of the user's loopback that the link brings to the box's.
	HostPorts []int `json:"host_ports,omitempty"`
}

func (p *planner) knownHosts() string { return filepath.Join(p.spec.Dirs.Home, ".ssh", "known_hosts") }

// linkVersion is that of the guest in the session's container, or 0 if it has none that knows of bridges.
func linkVersion(o Observed) int {
	switch {
	case o.Decision.Reuses():
		return o.Record.Container.Link
	case o.GuestErr != nil:
		return 0
	}
	return link.Version
}

// dropWhatNeedsTheGuest lets a session run without a guest that knows of bridges, and says what it then lacks.
func (p *planner) dropWhatNeedsTheGuest() {
	o, settings := p.observed, p.plan.link
	if linkVersion(o) > 0 {
		return
	}
	bridges := &settings.Bridges
	var lacking []string
	for name, wanted := range map[string]bool{
		"your browser": bridges.Browser != "" && o.Decision.Terminal, "automatic ports": settings.Relay, "your ssh-agent": bridges.SSHAgent != "",
		"your MCP servers": len(bridges.MCP) > 0, "your localhost": !settings.HasGateway() && len(settings.Loopback) > 0,
		"checkpoints during the session": followsWork(p.spec, o) && p.spec.Command.StartsAgent,
	} {
		if wanted {
			lacking = append(lacking, name)
		}
	}
	bridges.Browser, bridges.SSHAgent, bridges.MCP, settings.Relay = "", "", nil, false
	if !settings.HasGateway() {
		settings.Guest, settings.Loopback, settings.Ports = nil, nil, nil
	}
	slices.Sort(lacking)
	switch {
	case len(lacking) == 0:
	case o.Decision.Reuses():
		p.messages.Note("the kept container was made without %s; --rebuild replaces it", strings.Join(lacking, ", "))
	default:
		p.messages.Warn("the box goes without %s, as %v; see `agentbox doctor`", strings.Join(lacking, ", "), o.GuestErr)
	}
}

// checkBridgedServers refuses an MCP server that the host would start from files which the box can write. It comes after the mounts.
func (p *planner) checkBridgedServers() error {
	files := p.layout.Files
	for _, server := range p.spec.Bridges.MCP {
		for _, name := range server.Command.Paths() {
			for _, mount := range p.layout.Mounts {
				source := files.Real(mount.Source)
				if mount.Type == "" && !mount.ReadOnly && (disk.IsWithin(source, name) || disk.IsWithin(source, files.Real(name))) {
					return ui.Fail("--mcp %s: the box can write %s, so it could choose what runs on this machine", server.Name, name).
						Hint("move the server's files elsewhere, or leave the flag out and let the server run in the box")
				}
			}
		}
	}
	return nil
}
