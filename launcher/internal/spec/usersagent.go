package spec

// readUsersAgent reads what the user has configured for the agent on the host.
func (r *Resolver) readUsersAgent() error {
	if r.Policy.Folders != nil {
		return nil
	}
	servers, err := r.Agent.MCPServers(r.Dirs.Home, r.Box.Project)
	if err != nil {
		r.Messages.Warn("%v", err)
	}
	r.Agent.UsersServers = servers
	return nil
}
