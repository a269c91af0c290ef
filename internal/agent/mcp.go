package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

// The ways in which agents write down MCP servers.
const (
	// commonStyle has a table mcpServers. claudeStyle has one more for each project.
	commonStyle   = "common"
	claudeStyle   = "claude-code"
	codexStyle    = "codex"
	openCodeStyle = "opencode"
)

var mcpStyles = []string{commonStyle, claudeStyle, codexStyle, openCodeStyle}

// MCP says where an agent keeps its MCP servers, and how a launch gives it more.
type MCP struct {
	Style string `toml:"style"`
	// Files are in the agent's first folder. A server in a later one wins.
	Files []string `toml:"files"`
	// BesideFolder is true if the files are in the home folder instead, unless a variable has moved the agent's folder.
	BesideFolder bool `toml:"beside_folder"`
	// Args, in which {file} is its path, or else Variable give the agent one more file of servers.
	Args     []string `toml:"args"`
	Variable string   `toml:"variable"`
}

// MCPServer is a program that speaks MCP on its standard streams, or an address. Its values are as the user wrote them,
// so they may hold secrets, and references to variables such as ${TOKEN}.
type MCPServer struct {
	Name    string
	Command string
	Args    []string
	Env     map[string]string
	// Dir is the program's working folder, or "".
	Dir string

	URL     string
	Headers map[string]string
	// SSE is true for the older transport of an address.
	SSE bool

	// File is where the server is configured. BoxesCanWrite is true if that lies in a folder that ordinary boxes share,
	// so a box may have written the command.
	File          string
	BoxesCanWrite bool
	// original is the whole entry of a server that the agent in a box would not find by itself.
	original json.RawMessage
}

// Variables lists those to which the server refers as ${NAME}, with no default.
func (s MCPServer) Variables() (names []string) {
	texts := slices.Concat([]string{s.Command, s.URL}, s.Args, slices.Collect(maps.Values(s.Env)), slices.Collect(maps.Values(s.Headers)))
	for _, text := range texts {
		os.Expand(text, func(name string) string {
			if config.IsVariableName(name) && strings.Contains(text, "${"+name+"}") && !slices.Contains(everyBoxHas, name) {
				names = append(names, name)
			}
			return ""
		})
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// everyBoxHas are variables that the box or the agent sets.
var everyBoxHas = []string{"HOME", "PATH", "PWD", "SHELL", "LANG", "TERM", "CLAUDE_PROJECT_DIR", "workspaceFolder"}

// serversFile has the fields of every style.
type serversFile struct {
	Common   map[string]json.RawMessage `json:"mcpServers"`
	Codex    map[string]json.RawMessage `json:"mcp_servers"`
	OpenCode map[string]json.RawMessage `json:"mcp"`
	Projects map[string]struct {
		Servers  map[string]json.RawMessage `json:"mcpServers"`
		Disabled []string                   `json:"disabledMcpServers"`
	} `json:"projects"`
}

// serverEntry has the fields of every style.
type serverEntry struct {
	Type, URL, HTTPURL, Cwd string
	// Command is a string, or for OpenCode a list that has the arguments too.
	Command          json.RawMessage
	Args             []string
	Env, Environment map[string]string
	Headers          map[string]string
	HTTPHeaders      map[string]string `json:"http_headers"`
	TokenVariable    string            `json:"bearer_token_env_var"`
	Enabled          *bool
}

// MCPServers reads the servers that the user has enabled on the host, for all projects and for the one in a folder.
// They are sorted by name. Servers that a repository's own files name are not among them.
func (a Agent) MCPServers(hostHome, project string) ([]MCPServer, error) {
	if len(a.Folders) == 0 {
		return nil, nil
	}
	dir, shared := a.Folders[0].OnHost(hostHome), true
	if a.MCP.BesideFolder && !filepath.IsAbs(os.Getenv(a.Folders[0].Override)) {
		dir, shared = hostHome, false
	}
	byName := map[string]MCPServer{}
	for _, name := range a.MCP.Files {
		path := filepath.Join(dir, name)
		var file serversFile
		if err := readSettings(path, &file); err != nil {
			return nil, fmt.Errorf("cannot read the MCP servers in %s: %w", path, err)
		}
		add := func(entries map[string]json.RawMessage, foundInBox bool) {
			for name, entry := range entries {
				server := parseServer(entry)
				server.Name, server.File, server.BoxesCanWrite = name, path, shared
				if !foundInBox {
					server.original = entry
				}
				byName[name] = server
			}
		}
		add(file.usersEntries(a.MCP.Style), shared)
		if a.MCP.Style != claudeStyle {
			continue
		}
		// The project has another path in a box, so a launch passes its servers in. It does not if a box may have linked this file to another.
		mayBePlanted := shared && disk.IsLink(path)
		add(file.Projects[project].Servers, mayBePlanted)
		for _, name := range file.Projects[project].Disabled {
			delete(byName, name)
		}
	}
	maps.DeleteFunc(byName, func(_ string, server MCPServer) bool { return server.Command == "" && server.URL == "" })
	return slices.SortedFunc(maps.Values(byName), func(a, b MCPServer) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func (f serversFile) usersEntries(style string) map[string]json.RawMessage {
	switch style {
	case codexStyle:
		return f.Codex
	case openCodeStyle:
		return f.OpenCode
	}
	return f.Common
}

// parseServer returns the zero value for a disabled server. A field of an unexpected type stays empty.
func parseServer(text json.RawMessage) MCPServer {
	var entry serverEntry
	_ = json.Unmarshal(text, &entry)
	if entry.Enabled != nil && !*entry.Enabled {
		return MCPServer{}
	}
	server := MCPServer{
		Args: entry.Args, Env: joinMaps(entry.Env, entry.Environment), Dir: entry.Cwd,
		URL: cmp.Or(entry.HTTPURL, entry.URL), Headers: joinMaps(entry.Headers, entry.HTTPHeaders), SSE: entry.Type == "sse",
	}
	if entry.TokenVariable != "" {
		server.Headers["Authorization"] = "Bearer ${" + entry.TokenVariable + "}"
	}
	var words []string
	if json.Unmarshal(entry.Command, &words) == nil && len(words) > 0 {
		server.Command, server.Args = words[0], words[1:]
	} else {
		_ = json.Unmarshal(entry.Command, &server.Command)
	}
	return server
}

func joinMaps(first, second map[string]string) map[string]string {
	joined := map[string]string{}
	maps.Copy(joined, first)
	maps.Copy(joined, second)
	return joined
}
