package cli

import "github.com/alecthomas/kong"

// flagGroups are the headings under which help lists flags, in order. A flag's `group` tag holds one of these keys.
var flagGroups = []kong.Group{
	{Key: "task", Title: "The task"},
	{Key: "agent", Title: "The agent"},
	{Key: "session", Title: "The session"},
	{Key: "branch", Title: "The branch and its worktree"},
	{Key: "image", Title: "Tools and the image"},
	{Key: "project", Title: "The project's own settings"},
	{Key: "devcontainer", Title: "Devcontainers"},
	{Key: "host", Title: "Sharing files, variables and programs with the box"},
	{
		Key: "safety", Title: "Safety",
		Description: "A safe box reaches only the hosts on an allowlist, has no privileges, and has limits on memory and CPU. " +
			"It gets none of your agent's files, so it needs an API key, or a login made with `agentbox auth login`.",
	},
	{
		Key: "network", Title: "The network",
		Description: "With an allowlist, the box reaches only package registries, its agent's API and the hosts that you allow.",
	},
	{Key: "ports", Title: "Ports and services"},
	{
		Key: "secrets", Title: "Secrets",
		Description: "The box never sees the value of a secret. It gets a placeholder, which agentbox replaces as a request leaves the box.",
	},
	{Key: "container", Title: "The container"},
	{Key: "staged", Title: "Getting uncommitted edits instead of a branch"},
	{Key: "cluster", Title: "Kubernetes"},
}

// groupFlags returns the entries of the flags that have no group, and a section for each group that has flags.
func groupFlags(flags []*kong.Flag) (ungrouped []entry, groups []section) {
	byKey := map[string][]entry{}
	for _, flag := range flags {
		byKey[flag.Tag.Group] = append(byKey[flag.Tag.Group], flagEntry(flag))
	}
	for _, group := range flagGroups {
		if entries := byKey[group.Key]; len(entries) > 0 {
			groups = append(groups, section{title: group.Title, intro: group.Description, entries: entries})
		}
	}
	return byKey[""], groups
}
