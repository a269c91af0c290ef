package spec

import (
	"cmp"
	"os"

	"agentbox/internal/agent"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/lists"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/network"
)

// Bridges is what the box may have of the user's machine, over its link or through its terminal.
type Bridges struct {
	supervisor.Bridges
	// AutoPorts publishes each port on which the box listens, wherever its loopback is not the user's.
	AutoPorts bool
	// HostPorts are the ports of the user's loopback that they have named for a box without a gateway.
	HostPorts []int
	// NamedServers are the user's definitions of the MCP servers. TrustServers gives consent for those that a box may have written.
	NamedServers []agent.MCPServer
	TrustServers bool
}

// readBridges comes when the network is known.
func (r *Resolver) readBridges() error {
	if r.Policy.NoBridges {
		return nil
	}
	flags, b := r.Flags, &r.Bridges
	distrusted := flags.Safe && !flags.loggingIn
	b.AutoPorts = !distrusted
	if flags.AutoPorts != nil {
		b.AutoPorts = *flags.AutoPorts
	}
	b.PasteFiles = !flags.NoPaste
	b.PasteImages = !flags.NoPaste && r.Command.StartsAgent
	switch {
	case flags.NoBrowser:
	// A link can carry data to any host, so it is a way round an allowlist.
	case distrusted || r.Network != nil && r.Network.Policy.Mode != gateway.ModeOpen:
		b.Browser = supervisor.BrowserAsks
	default:
		b.Browser = supervisor.BrowserOpens
	}
	return cmp.Or(r.readSSHAgent(), r.readMCPServers(), r.readHostPorts())
}

func (r *Resolver) readMCPServers() (err error) {
	if len(r.Flags.MCP) == 0 {
		return nil
	}
	if !r.Agent.MCP.TakesServers() {
		return ui.Usage("--mcp: the agent %s cannot be given MCP servers", r.Agent.Name).Hint("leave the flag out, or choose another agent")
	}
	b := &r.Bridges
	b.TrustServers = r.Flags.TrustMCP
	b.NamedServers, err = network.FindMCPServers(r.Dirs, r.Agent.Agent, r.Box, r.Flags.MCP)
	for _, server := range b.NamedServers {
		b.MCP = append(b.MCP, network.BridgeTo(server, r.Dirs, r.Box))
		r.Agent.AddedServers = append(r.Agent.AddedServers, agent.MCPServer{Name: server.Name, Command: guestfiles.MCPBridge, Args: []string{server.Name}})
	}
	return err
}

func (r *Resolver) readSSHAgent() error {
	if !r.Flags.SSHAgent {
		return nil
	}
	const fix = "leave it out, or add --no-ssh-agent if it is in default-flags"
	if r.Flags.Safe {
		return ui.Usage("--safe cannot go with --ssh-agent").Hint(fix)
	}
	socket := os.Getenv("SSH_AUTH_SOCK")
	if info, err := os.Stat(socket); err != nil || info.Mode().Type() != os.ModeSocket {
		return ui.Fail("--ssh-agent: SSH_AUTH_SOCK names no running agent").Hint("start one with `eval \"$(ssh-agent)\" && ssh-add`")
	}
	r.Bridges.SSHAgent = socket
	if r.Network != nil && r.Network.Gate != nil {
		r.Messages.Note("with --ssh-agent the box can use your keys, so it can push to any allowed host without asking for your approval")
	}
	return nil
}

func (r *Resolver) readHostPorts() error {
	if r.Network != nil {
		return nil
	}
	destinations, err := r.localDestinations()
	for _, destination := range destinations {
		if destination.IsLoopback() { // the host's network reaches any other already
			r.Bridges.HostPorts = lists.Union(r.Bridges.HostPorts, destination.Port)
		}
	}
	return err
}
