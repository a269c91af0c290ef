package launcher

import (
	"context"
	"slices"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/supervisor"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// The lists that Allow can add to.
const (
	ListUser     = "user"
	ListAgent    = "agent"
	ListCommands = "commands"
)

// Allow adds hosts to a list, for running boxes too. Without a list named, it takes those that this
// project's boxes use, or both of the project's if that does not tell.
func (l *Launcher) Allow(ctx context.Context, hosts []string, list string) error {
	rules, err := parseRules("net allow", hosts)
	if err != nil {
		return err
	}
	if list == ListUser {
		if !l.DryRun {
			err = trust.AddToList(l.Dirs.Setting(trust.UserList), rules)
		}
		l.sayAdded(err, l.Dirs.Setting(trust.UserList), rules)
		return err
	}
	in := &inputs{Request: Request{InPlace: true}}
	if err := l.identify(ctx, in); err != nil {
		return err
	}
	paths := []string{l.projectList(in, false), l.projectList(in, true)}
	var running, earlier []string
	records, _ := l.store().Records()
	for _, record := range records {
		settings, err := supervisor.Files{Box: l.store().Box(record.ID)}.Load()
		if err != nil || !slices.Contains(paths, settings.ProjectList) {
			continue
		}
		if earlier = union(earlier, settings.ProjectList); record.Session == nil || record.Container == nil || !record.Container.Gateway {
			continue
		}
		if running = union(running, settings.ProjectList); settings.Policy.Strict || settings.Policy.Mode == gateway.ModeNone {
			l.Streams.Warn("box %s takes no list, as it runs with --strict or --net none", record.Name)
		}
	}
	switch {
	case list != "":
		paths = []string{l.projectList(in, list == ListAgent)}
	case len(running) > 0:
		paths = running
	case len(earlier) > 0:
		paths = earlier
	}
	for _, path := range paths {
		if err := l.addToProjectList(ctx, path, rules); err != nil {
			return err
		}
	}
	return nil
}

// Contacts passes on what a box has contacted so far. With follow it goes on with each new contact, until its gateway ends.
func (l *Launcher) Contacts(ctx context.Context, name string, follow bool, show func([]gateway.Contact) error) error {
	record, err := l.find(ctx, name)
	if err != nil {
		return err
	}
	files := supervisor.Files{Box: l.store().Box(record.ID)}
	if !disk.Exists(files.Path("gateway.json")) {
		return ui.Fail("box %s has only had the host's network, of which nothing is recorded", record.Name).Hint("launch it with --net open or --net allowlist")
	}
	contacts, offset, err := gateway.Contacts(files.Log(), 0)
	if err == nil {
		err = show(contacts)
	}
	for going := follow; going && err == nil && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		going, contacts = files.Running(), nil
		if offset, err = gateway.ReadLog(files.Log(), offset, func(c gateway.Contact) { contacts = append(contacts, c) }); err == nil {
			err = show(contacts)
		}
	}
	return err
}
