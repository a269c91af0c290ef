package network

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/mcphttp"
	"agentbox/internal/policy"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// FindMCPServers returns the user's servers that --mcp has named.
func FindMCPServers(dirs config.Dirs, of agent.Agent, id state.Identity, names []string) (found []agent.MCPServer, err error) {
	servers, err := of.MCPServers(dirs.Home, id.Project)
	if err != nil {
		return nil, err
	}
	known := lists.Map(servers, func(server agent.MCPServer) string { return server.Name })
	for _, name := range lists.Union(nil, names...) {
		at := slices.Index(known, name)
		if at < 0 && len(known) == 0 {
			return nil, ui.Usage("--mcp %s: you have no MCP servers for %s", name, of.Name).Hint("add the server to that agent on this machine first")
		}
		if at < 0 {
			return nil, ui.Usage("--mcp %s: you have no such MCP server for %s", name, of.Name).Hint("choose one of %s", strings.Join(known, ", "))
		}
		found = append(found, servers[at])
	}
	return found, nil
}

// BridgeTo says how the supervisor is to run one of the user's servers for a box.
func BridgeTo(server agent.MCPServer, dirs config.Dirs, id state.Identity) supervisor.MCPServer {
	// In a folder that the box can write, a program such as npx would run the box's files.
	dir := dirs.Home
	if id.Kind == state.Worktree {
		dir = id.Project
	}
	if own := expandVariables(server.Dir); filepath.IsAbs(own) {
		dir = own
	} else {
		dir = filepath.Join(dir, own)
	}
	command := supervisor.MCPCommand{Program: expandVariables(server.Command), Args: lists.Map(server.Args, expandVariables), Dir: disk.Real(dir)}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		command.Env = append(command.Env, name+"="+expandVariables(server.Env[name]))
	}
	command.Endpoint = mcphttp.Endpoint{URL: expandVariables(server.URL), SSE: server.SSE, Headers: map[string]string{}}
	for name, value := range server.Headers {
		command.Endpoint.Headers[name] = expandVariables(value)
	}
	return supervisor.MCPServer{Name: server.Name, Command: command}
}

// withChecks adds the hashes to servers that are about to be stored. A plan lacks them, since they are made from secrets.
func withChecks(servers []supervisor.MCPServer) []supervisor.MCPServer {
	return lists.Map(servers, func(server supervisor.MCPServer) supervisor.MCPServer {
		server.Check = server.Command.Digest()
		return server
	})
}

// expandVariables replaces ${NAME} and ${NAME:-DEFAULT}, as the agents do. A bare $NAME may be meant for a shell, and stays.
func expandVariables(text string) string {
	return regexp.MustCompile(`\$\{\w+(:-[^}]*)?\}`).ReplaceAllStringFunc(text, func(reference string) string {
		name, fallback, _ := strings.Cut(strings.Trim(reference, "${}"), ":-")
		return cmp.Or(os.Getenv(name), fallback)
	})
}

// ConfirmMCPServer gets consent for a server whose definition lies where boxes can write. That consent lasts until the definition changes.
func ConfirmMCPServer(ctx context.Context, host *box.Host, server agent.MCPServer, trusted bool) error {
	if !server.BoxesCanWrite || host.DryRun {
		return nil
	}
	consent, err := trust.LoadConsent(host.Dirs.State, server.File)
	if err != nil {
		return err
	}
	id := disk.Digest(slices.Concat([]string{server.Name, server.Command, server.Dir, server.URL, ui.QuotePOSIX(server.Args...)},
		assignments(server.Env), assignments(server.Headers))...)
	if yes, _ := consent.Answer([]string{id}); yes {
		return nil
	}
	if !trusted && host.Streams.CanAsk() {
		host.Streams.Say("the MCP server %s is new or has changed in %s, which a box can write:", server.Name, server.File)
		lines := describeServer(server)
		host.Streams.List(lines, len(lines))
		answer, err := host.Streams.Choose(ctx, "use this on your machine?", "no", "yes")
		if err != nil {
			return err
		}
		trusted = answer == "yes"
	}
	if !trusted {
		return ui.Fail("--mcp %s needs your consent, as a box may have written its definition in %s", server.Name, server.File).
			Hint("read it there, and then add --trust-mcp")
	}
	consent.Granted = append(consent.Granted, id)
	return consent.Save()
}

func assignments(values map[string]string) []string {
	return lists.Map(slices.Sorted(maps.Keys(values)), func(name string) string { return name + "=" + values[name] })
}

// describeServer shows the variables and headers too, which can decide what runs. It masks the values that look like secrets.
func describeServer(server agent.MCPServer) []string {
	lines := []string{server.URL}
	if server.Command != "" {
		lines = []string{ui.Quote(append([]string{server.Command}, server.Args...)...)}
	}
	if server.Dir != "" {
		lines = append(lines, "in the folder "+server.Dir)
	}
	return lists.Map(slices.Concat(lines, assignments(server.Env), assignments(server.Headers)), policy.NewMasker(os.Environ()).Text)
}

// findMCPCommands gets the commands of a running box's servers again, if they are what they were at its launch.
func findMCPCommands(b *box.Box, bridged []supervisor.MCPServer) {
	for i, bridge := range bridged {
		of, err := agent.Lookup(b.Host.Dirs, b.Record.Agent)
		var servers []agent.MCPServer
		if err == nil {
			servers, err = FindMCPServers(b.Host.Dirs, of, b.Record.Identity, []string{bridge.Name})
		}
		if err == nil {
			bridged[i].Command = BridgeTo(servers[0], b.Host.Dirs, b.Record.Identity).Command
		}
		if bridged[i].Command.Digest() != bridge.Check {
			b.Streams.Warn("the MCP server %s, or a variable that it uses, has changed since the box was launched, so the box goes without it", bridge.Name)
		}
	}
}
