package cli

import (
	"errors"
	"slices"

	"github.com/alecthomas/kong"

	"agentbox/internal/config"
	"agentbox/internal/lists"
)

// A command's `defaults` tag, or its group's, says which of a session's defaults it takes from default-flags and the
// environment. Without the tag, a command with the session flags takes them all, and any other only --verbose and --dry-run.
const defaultsTag = "defaults"

// harmlessDefaults lists the defaults that a command takes, by the value of its `defaults` tag. These commands run untrusted
// code, which no default mount or variable may reach. Each entry is a flag's name or, if only one value is harmless, the flag
// with that value. The tag "all" has no list: such a command takes each default for which it has a flag.
var harmlessDefaults = map[string][]string{
	"task":     {},
	"imported": {"staged"},
	"command":  {"staged", "--net=none"},
	// An agent under --staged is no less confined than in the user's other sessions.
	stagedAgent: {"staged", "--net=none", "block-folder", "strict", "memory", "cpus", "oci-runtime"},
}

// alwaysHarmless are the defaults that all of those commands take.
var alwaysHarmless = []string{"podman", "docker", "agent", "verbose", "dry-run"}

const stagedAgent = "staged agent"

func defaultsRule(command *kong.Node) string {
	for node := command; node.Parent != nil; node = node.Parent {
		if node.Tag.Has(defaultsTag) {
			return node.Tag.Get(defaultsTag)
		}
	}
	return ""
}

// withDefaults returns a command's words with the flags from default-flags and the environment merged in.
// Kong's resolvers cannot do that: they leave out a repeatable flag's defaults once the command line has that flag.
func (a *app) withDefaults(command *kong.Node, args []string) ([]string, error) {
	given, err := flagsOf(command).scan(args, commandLine)
	if err != nil {
		return nil, err
	}
	rule := defaultsRule(command)
	defaults, err := a.readDefaults(flagsOf(command), rule)
	if err != nil {
		return nil, err
	}
	a.assignments = effective(slices.Concat(defaults, given.assignments))
	if command.Name == "start" && slices.Contains(lists.Map(a.assignments, assignment.token), "--staged=true") {
		rule = stagedAgent
	}
	if harmless, restricted := harmlessDefaults[rule]; restricted {
		harmless = slices.Concat(alwaysHarmless, harmless)
		defaults = lists.Filter(effective(defaults), func(one assignment) bool {
			return slices.Contains(harmless, one.flag.Name) || slices.Contains(harmless, one.token())
		})
		a.assignments = effective(slices.Concat(defaults, given.assignments))
	}
	return append(lists.Map(a.assignments, assignment.token), given.rest...), nil
}

// readDefaults returns the defaults for which flags has a flag, before any is left out as harmful.
func (a *app) readDefaults(flags flagSet, rule string) ([]assignment, error) {
	session := flags
	if rule != "" {
		session = flagsOf(child(a.model, "start"))
	} else if flag, _ := flags.long("no-git-worktree"); flag == nil {
		return flagsOf(a.model).fromEnvironment()
	}
	fromFile, fileErr := session.layered().fromFile(a.dirs.Setting(config.FlagsFile))
	fromEnvironment, err := session.layered().fromEnvironment()
	var shared []assignment
	for _, one := range slices.Concat(fromFile, fromEnvironment) {
		one.flag, _ = flags.long(one.flag.Name)
		if one.flag != nil {
			shared = append(shared, one)
		}
	}
	return shared, errors.Join(fileErr, err)
}
