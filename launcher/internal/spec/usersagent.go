package spec

import (
	"sync"

	"agentbox/launcher/internal/agents"
)

// readUsersAgent reads what the user has configured for the agent on the host, as far as the box is to get it.
func (r *Resolver) readUsersAgent() error {
	of := &r.Agent
	if r.Policy.Folders != nil {
		if !r.Policy.NoHostDetails && !r.Flags.loggingIn {
			of.Setup = agents.ReadRules(r.Dirs, of.Agent, r.Box)
		}
		return nil
	}
	var reading sync.WaitGroup
	reading.Go(func() { of.Setup = agents.ReadSharedSetup(r.Dirs, of.Agent, r.Box) })
	servers, err := of.MCPServers(r.Dirs.Home, r.Box.Project)
	reading.Wait()
	if err != nil {
		of.Setup.Warnings = append(of.Setup.Warnings, err.Error())
	}
	of.UsersServers = servers
	of.Needs = agents.Needs(r.Dirs.Home, of.Setup.Commands, servers)
	return nil
}
