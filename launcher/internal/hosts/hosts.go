// Package hosts is `agentbox net`: it adds hosts to allowlists, and shows the hosts that a box has contacted.
package hosts

import (
	"context"
	"slices"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/network"
)

// The lists that Allow can add to.
const (
	ListUser     = "user"
	ListAgent    = "agent"
	ListCommands = "commands"
)

// Allow adds hosts to a list, for running boxes too. Without a list named, it takes those that this
// project's boxes use, or both of the project's if that does not tell.
func Allow(ctx context.Context, host *box.Host, names []string, list string) error {
	rules, err := network.ParseRules("net allow", names)
	if err != nil {
		return err
	}
	if list == ListUser {
		return network.AddToUserList(host, rules)
	}
	project, err := host.FindProject(ctx)
	if err != nil {
		return err
	}
	if project.InGitDir() {
		return ui.Fail("%s is part of the repository's git dir, which no box may see", project.Dir).Hint("change to a checkout")
	}
	paths := listsInUse(host, []string{project.Allowlist(false), project.Allowlist(true)})
	if list != "" {
		paths = []string{project.Allowlist(list == ListAgent)}
	}
	for _, path := range paths {
		if err := network.AddToProjectList(ctx, host, path, rules); err != nil {
			return err
		}
	}
	return nil
}

// listsInUse returns those of the paths that running boxes use, or else those that earlier boxes used, or else all.
// It warns of a running box that takes no list.
func listsInUse(host *box.Host, paths []string) []string {
	var running, earlier []string
	records, _ := host.Store().Records()
	for _, record := range records {
		b := host.Peek(record.ID, record)
		settings, err := b.Supervisor().Load()
		if err != nil || !slices.Contains(paths, settings.ProjectList) {
			continue
		}
		earlier = lists.Union(earlier, settings.ProjectList)
		if record.Session == nil || !b.HasGateway() {
			continue
		}
		running = lists.Union(running, settings.ProjectList)
		if settings.Policy.Strict || settings.Policy.Mode == gateway.ModeNone {
			host.Streams.Warn("box %s does not use the allowlist, because it runs with --strict or --net none", record.Name)
		}
	}
	switch {
	case len(running) > 0:
		return running
	case len(earlier) > 0:
		return earlier
	}
	return paths
}

// Contacts passes on what a box has contacted so far. With follow it goes on with each new contact, until the box's gateway ends.
func Contacts(ctx context.Context, host *box.Host, name string, follow bool, show func([]gateway.Contact) error) error {
	record, err := host.Find(ctx, name)
	if err != nil {
		return err
	}
	files := host.Peek(record.ID, record).Supervisor()
	if settings, _ := files.Load(); !settings.HasGateway() && !disk.Exists(files.Log()) {
		return ui.Fail("box %s has only run on the host's network, where its connections are not recorded", record.Name).
			Hint("launch it with --net open or --net allowlist")
	}
	contacts, offset, err := gateway.Contacts(files.Log(), 0)
	if err == nil {
		err = show(contacts)
	}
	for going := follow; going && err == nil && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		going, contacts = files.Running(), nil
		offset, err = gateway.ReadLog(files.Log(), offset, func(c gateway.Contact) { contacts = append(contacts, c) })
		if err == nil {
			err = show(contacts)
		}
	}
	return err
}
