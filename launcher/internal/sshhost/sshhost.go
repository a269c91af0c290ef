// Package sshhost is what `agentbox ssh` and `agentbox open` need to know of a box: its name as an SSH host, and its folders.
package sshhost

import (
	"cmp"
	"context"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// Suffix ends the host name of every box.
const Suffix = ".agentbox"

// Host is a box as ssh and editors see it.
type Host struct {
	state.Identity
	// HostName means this box in any folder.
	HostName string
	// Workdir is the workspace's path in the box.
	Workdir string
	// Confined is true for a box behind the gateway.
	Confined bool
	// Unreachable is why the box can have no SSH server, or nil.
	Unreachable error
}

// hostName spells a box's name in the letters that ssh and editors accept in a host's.
func hostName(record *state.Record) string {
	plain := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(record.Name))
	return cmp.Or(strings.Trim(plain, "-"), record.ID) + Suffix
}

func named(records []*state.Record, name string) []*state.Record {
	return lists.Filter(records, func(r *state.Record) bool { return strings.EqualFold(hostName(r), name) || r.ID+Suffix == name })
}

// Find takes a BOX argument or a host name. An editor starts ssh in any folder, so a host name is looked for in every project.
func Find(ctx context.Context, boxes *box.Host, name string) (Host, error) {
	all, _ := boxes.Store().Records()
	var record *state.Record
	var err error
	switch found := named(all, name); len(found) {
	case 0:
		record, err = boxes.Find(ctx, name)
	case 1:
		record = found[0]
	default:
		err = ui.Usage("%s may be any of\n%s", name, box.Describe(found)).Hint("name the host by its id, as in `ssh %s`", found[0].ID+Suffix)
	}
	if err != nil {
		return Host{}, err
	}
	settings, _ := boxes.Peek(record.ID, record).Supervisor().Load()
	host := Host{
		Identity: record.Identity, HostName: hostName(record), Workdir: cmp.Or(settings.Bridges.Workdir, config.BoxWorkdir),
		Confined: settings.HasGateway(),
	}
	if len(named(all, host.HostName)) > 1 {
		host.HostName = record.ID + Suffix
	}
	if record.Container != nil && record.Container.Link == 0 {
		host.Unreachable = ui.Fail("the container of box %s was made without an SSH server", record.Name).
			Hint("stop the box, and launch it again with --rebuild")
	}
	return host, nil
}
