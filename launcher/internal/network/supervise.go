// Package network runs a box's link and gateway from the host's side: its supervisor, its allowlists, and the summary of its contacts.
package network

import (
	"context"
	"os"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/credentials"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/supervisor"
	"agentbox/launcher/internal/box"
)

// Origin is the origin of the variables that the gateway gives a box.
const Origin = "the gateway"

// Variables returns the variables that the gateway gives a box.
func Variables(settings supervisor.Config) (variables []config.Variable) {
	for _, entry := range settings.Env {
		name, value, _ := strings.Cut(entry, "=")
		variables = append(variables, config.Variable{Name: name, Value: value, Origin: Origin})
	}
	return variables
}

// startRequest has all that a supervisor of the box's container needs beyond the stored settings.
func startRequest(b *box.Box, settings supervisor.Config) supervisor.StartRequest {
	request := supervisor.StartRequest{
		Dirs: b.Host.Dirs, BoxID: b.Folder.ID, Engine: b.Backend.Reference(), Container: b.Record.Container.Name,
		Values: map[string]string{}, MCP: map[string]supervisor.MCPCommand{},
	}
	for _, secret := range settings.Secrets {
		request.Values[secret.Name] = secret.Value
	}
	for _, server := range settings.Bridges.MCP {
		if server.Command.Digest() == server.Check {
			request.MCP[server.Name] = server.Command
		}
	}
	return request
}

// supervise starts a supervisor for the box's container, and says where its ports are.
func supervise(ctx context.Context, b *box.Box, settings supervisor.Config, request supervisor.StartRequest) error {
	settings.Lacking = lacksValue(settings.Secrets)
	if err := b.Supervisor().Save(settings); err != nil {
		return err
	}
	ports, err := b.Supervisor().Start(ctx, b.Host.Runner, request)
	for i, port := range ports {
		if wanted := settings.Ports[i].Host; wanted != port.Host && wanted != 0 {
			b.Streams.Say("the box's port %d is at 127.0.0.1:%d, as %d is not free", port.Box, port.Host, wanted)
		} else {
			b.Streams.Say("the box's port %d is at 127.0.0.1:%d", port.Box, port.Host)
		}
	}
	if err != nil || slices.Equal(ports, settings.Ports) {
		return err
	}
	settings.Ports = ports // a later supervisor tries the same ports
	return b.Supervisor().Save(settings)
}

func lacksValue(secrets []gateway.Secret) bool {
	return slices.ContainsFunc(secrets, func(secret gateway.Secret) bool { return secret.Value == "" })
}

// Restore makes sure that a running container has a supervisor if it needs one. The settings are empty for a box without a link.
func Restore(ctx context.Context, b *box.Box) (settings supervisor.Config, err error) {
	if !b.HasLink() {
		return settings, nil
	}
	files := b.Supervisor()
	if settings, err = files.Load(); err != nil || files.Running() && !settings.Lacking {
		return settings, err
	}
	if !settings.NeedsLink(b.Streams.Interactive()) {
		return settings, nil
	}
	findValues(b, settings.Secrets)
	if files.Running() && lacksValue(settings.Secrets) {
		return settings, nil
	}
	files.Stop()
	if settings.Learn && !b.Live() { // the network was open for that session alone
		settings.Learn, settings.Policy.Mode = false, gateway.ModeAllowlist
	}
	findMCPCommands(b, settings.Bridges.MCP)
	request := startRequest(b, settings)
	if !settings.HasGateway() {
		if err := supervise(ctx, b, settings, request); err != nil && !files.Running() {
			warnOfMissingLink(b.Streams, err)
		}
		return settings, nil
	}
	b.Streams.Say("starting the box's gateway again, with --net %s", settings.Policy.Mode)
	request.ExtraCAs = config.ReadHost(b.Host.Dirs.Home).ExtraCAs
	return settings, supervise(ctx, b, settings, request)
}

// findValues gets the values of a running box's secrets again, from wherever its launch could have had them.
func findValues(b *box.Box, secrets []gateway.Secret) {
	composer, _ := credentials.Composer(b.Host.Dirs.Home)
	npm, _ := credentials.NPM(b.Host.Dirs.Home)
	for i, secret := range secrets {
		candidates := []string{strings.TrimSpace(os.Getenv(secret.Name))}
		for _, login := range slices.Concat(composer.Secrets, npm.Secrets) {
			candidates = append(candidates, login.Value)
		}
		same := func(value string) bool { return value != "" && checksum(b, secret.Name, value) == secret.Check }
		if secret.Model && !same(candidates[0]) {
			if saved, _ := (credentials.Keys{StateDir: b.Host.Dirs.State}).Load(b.Record.Agent); saved != nil {
				candidates = append(candidates, saved.Value)
			}
		}
		if at := slices.IndexFunc(candidates, same); at >= 0 {
			secrets[i].Value = candidates[at]
			continue
		}
		b.Streams.Warn("%s does not have the session's value here, so its placeholder is refused until a command that has it joins the box",
			secret.Name)
	}
}

// checksum is long enough to recognise a secret's value, and too short to recover it.
func checksum(b *box.Box, name, value string) string {
	return disk.HashName(b.Folder.ID, name, value)[:4]
}
