package agent

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

// GivenServers is how an agent gets MCP servers for one session.
type GivenServers struct {
	// Args go before the agent's other arguments. Neither they nor Env hold a secret.
	Args []string
	Env  []config.Variable
	// File is the name under which Content has to be, or "". Content may hold secrets.
	File    string
	Content []byte
}

// TakesServers reports whether a launch can give the agent MCP servers.
func (m MCP) TakesServers() bool { return m.Style == codexStyle || len(m.Args) > 0 || m.Variable != "" }

// Give returns what the agent needs to have the user's servers and the added ones. An added server has only a name, a command and
// arguments, and replaces the user's of the same name. Dir is the folder in the box that is to hold the file.
func (m MCP) Give(users, added []MCPServer, dir string) (given GivenServers) {
	if m.Style == codexStyle {
		return GivenServers{Args: codexOverrides(users, added)}
	}
	entries := map[string]json.RawMessage{}
	for _, server := range users {
		if server.original != nil {
			entries[server.Name] = server.original
		}
	}
	for _, server := range added {
		entries[server.Name] = m.entryFor(server)
	}
	if len(entries) == 0 || !m.TakesServers() {
		return given
	}
	table := "mcpServers"
	if m.Style == openCodeStyle {
		table = "mcp"
	}
	given.Content, _ = json.Marshal(map[string]map[string]json.RawMessage{table: entries})
	// A VM's file sharing may serve the old content of a name. The hash is too short to recover a secret from.
	given.File = disk.HashName(string(given.Content))[:6] + ".json"
	inBox := path.Join(dir, given.File)
	for _, arg := range m.Args {
		given.Args = append(given.Args, strings.ReplaceAll(arg, "{file}", inBox))
	}
	if m.Variable != "" {
		given.Env = []config.Variable{{Name: m.Variable, Value: inBox, Origin: "MCP servers"}}
	}
	return given
}

func (m MCP) entryFor(server MCPServer) json.RawMessage {
	if m.Style == openCodeStyle {
		return json.RawMessage(`{"type": "local", "command": ` + jsonList(append([]string{server.Command}, server.Args...)) + `}`)
	}
	return json.RawMessage(`{"command": ` + jsonString(server.Command) + `, "args": ` + jsonList(server.Args) + `}`)
}

// codexOverrides gives a replacement a name of its own, since Codex would merge it with the user's entry, its address and folder included.
func codexOverrides(users, added []MCPServer) []string {
	var entries []string
	for _, server := range added {
		name := server.Name
		if slices.ContainsFunc(users, func(other MCPServer) bool { return other.Name == name }) {
			entries = append(entries, jsonString(name)+"={enabled=false}")
			name += "-host"
		}
		entries = append(entries, jsonString(name)+"={command="+jsonString(server.Command)+", args="+jsonList(server.Args)+"}")
	}
	if len(entries) == 0 {
		return nil
	}
	return []string{"-c", "mcp_servers={" + strings.Join(entries, ", ") + "}"}
}

func jsonList(words []string) string {
	encoded, _ := json.Marshal(append([]string{}, words...))
	return string(encoded)
}
