package plan

import (
	"path"

	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
)

// serversFolder is in the inbox, and holds the file of MCP servers.
const serversFolder = "mcp-servers"

// giveServers gives the agent the MCP servers that it would not find in its folders. It returns the arguments that go with them.
func (p *planner) giveServers() []string {
	of := p.spec.Agent
	given := of.MCP.Give(of.UsersServers, of.AddedServers, path.Join(mailbox.Inbox, serversFolder))
	if given.File != "" {
		p.plan.serversFile = session.InboxFile{Name: path.Join(serversFolder, given.File), Content: given.Content}
	}
	p.plan.Env = append(p.plan.Env, given.Env...)
	return given.Args
}
