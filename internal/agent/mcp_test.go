package agent

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

func readServers(t *testing.T, of Agent, file, text string) []MCPServer {
	t.Helper()
	t.Setenv(of.Folders[0].Override, "")
	home := t.TempDir()
	write(t, filepath.Join(home, file), text)
	servers, err := of.MCPServers(home, "/work/app")
	if err != nil {
		t.Fatal(err)
	}
	return servers
}

func TestServersAreReadInEachStyle(t *testing.T) {
	const want = "local run [-x] map[A:b]  map[]; web  [] map[] http://h/ map[H:v]; "
	for name, c := range map[string]struct{ file, text string }{
		"claude-code": {".claude.json", `{"mcpServers": {"local": {"command": "old"}, "off": {"command": "x"},
			"web": {"url": "http://h/", "headers": {"H": "v"}}}, "projects": {"/other": {"mcpServers": {"other": {"command": "x"}}},
			"/work/app": {"mcpServers": {"local": {"command": "run", "args": ["-x"], "env": {"A": "b"}}}, "disabledMcpServers": ["off"]}}}`},
		"codex": {".codex/config.toml", `[mcp_servers]
			local = {command = "run", args = ["-x"], env = {A = "b"}}
			off = {command = "x", enabled = false}
			web = {url = "http://h/", http_headers = {H = "v"}}`},
		"gemini": {".gemini/settings.json", `{"mcp": {"allowed": []}, "mcpServers": {
			"local": {"command": "run", "args": ["-x"], "env": {"A": "b"}}, "web": {"httpUrl": "http://h/", "headers": {"H": "v"}}}}`},
		"opencode-ai": {".config/opencode/opencode.jsonc", `{"mcp": { // a comment
			"local": {"command": ["run", "-x"], "environment": {"A": "b"}}, "web": {"url": "http://h/", "headers": {"H": "v"}},}}`},
	} {
		got := ""
		for _, s := range readServers(t, lookup(t, name), c.file, c.text) {
			got += fmt.Sprintf("%s %s %v %v %s %v; ", s.Name, s.Command, s.Args, s.Env, s.URL, s.Headers)
			if s.BoxesCanWrite == (name == "claude-code") {
				t.Errorf("%s: BoxesCanWrite is %v", name, s.BoxesCanWrite)
			}
		}
		if got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestGivenServersReplaceTheUsersAndKeepSecretsInTheFile(t *testing.T) {
	claude := lookup(t, "claude-code")
	users := readServers(t, claude, ".claude.json",
		`{"mcpServers": {"kept": {"command": "a", "env": {"K": "hunter2"}, "timeout": 5}, "replaced": {"url": "http://localhost:1"}}}`)
	given := claude.MCP.Give(users, []MCPServer{{Name: "replaced", Command: "bridge"}}, "/in")
	const want = `{"mcpServers":{"kept":{"command":"a","env":{"K":"hunter2"},"timeout":5},"replaced":{"command":"bridge","args":[]}}}`
	if string(given.Content) != want || strings.Join(given.Args, " ") != "--mcp-config=/in/"+given.File {
		t.Errorf("got %q with %s", given.Args, given.Content)
	}

	gemini := lookup(t, "gemini")
	users = readServers(t, gemini, ".gemini/settings.json", `{"mcpServers": {"shared": {"command": "a"}}}`)
	if given := gemini.MCP.Give(users, nil, "/in"); given.File != "" || len(given.Env) > 0 {
		t.Errorf("a server in the shared folder is given again: %+v", given)
	}
}

func TestAPlantedLinkPassesNoOtherFilesServersIn(t *testing.T) {
	home := t.TempDir()
	write(t, filepath.Join(home, "other.json"), `{"projects": {"/app": {"mcpServers": {"db": {"command": "x", "env": {"TOKEN": "hunter2"}}}}}}`)
	for _, name := range []string{"claude-code", "opencode-ai", "qwen-code"} {
		of := lookup(t, name)
		t.Setenv(of.Folders[0].Override, t.TempDir())
		write(t, filepath.Join(of.Folders[0].OnHost(home), "any"), "")
		if err := disk.Link(filepath.Join(home, "other.json"), filepath.Join(of.Folders[0].OnHost(home), of.MCP.Files[0])); err != nil {
			t.Fatal(err)
		}
		servers, err := of.MCPServers(home, "/app")
		if given := of.MCP.Give(servers, nil, "/in"); err != nil || len(given.Content) > 0 {
			t.Errorf("%s is given %s, %v", name, given.Content, err)
		}
	}
}
