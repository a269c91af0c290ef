// Package network runs a box's gateway from the host's side: its supervisor, its allowlists, and the summary of its contacts.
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

// GuestCommand has the guest listen, and keep connections waiting until the supervisor has attached. Settings may be nil.
func GuestCommand(settings *supervisor.Config) []string {
	if settings == nil || len(settings.Guest) == 0 {
		return nil
	}
	return settings.GuestCommand("hold")
}

// supervise starts a supervisor for the box's container, and says where its ports are.
func supervise(ctx context.Context, b *box.Box, settings supervisor.Config, orders supervisor.StartRequest) error {
	orders.Dirs, orders.BoxID, orders.Engine, orders.Container = b.Host.Dirs, b.Folder.ID, b.Backend.Reference(), b.Record.Container.Name
	orders.Values = map[string]string{}
	for _, secret := range settings.Secrets {
		orders.Values[secret.Name] = secret.Value
	}
	settings.Lacking = lacksValue(settings.Secrets)
	if err := b.Supervisor().Save(settings); err != nil {
		return err
	}
	ports, err := b.Supervisor().Start(ctx, b.Host.Runner, orders)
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

// Restore makes sure that a running container has a supervisor. The settings are empty for a box without a gateway.
func Restore(ctx context.Context, b *box.Box) (settings supervisor.Config, err error) {
	if !b.HasGateway() {
		return settings, nil
	}
	files := b.Supervisor()
	if settings, err = files.Load(); err != nil || files.Running() && !settings.Lacking {
		return settings, err
	}
	findValues(b, settings.Secrets)
	if files.Running() && lacksValue(settings.Secrets) {
		return settings, nil
	}
	files.Stop()
	if settings.Learn && !b.Live() { // the network was open for that session alone
		settings.Learn, settings.Policy.Mode = false, gateway.ModeAllowlist
	}
	b.Streams.Say("starting the box's gateway again, with --net %s", settings.Policy.Mode)
	return settings, supervise(ctx, b, settings, supervisor.StartRequest{ExtraCAs: config.ReadHost(b.Host.Dirs.Home).ExtraCAs})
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
