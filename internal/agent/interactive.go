package agent

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Watching is how an agent is started so that its activity can be followed.
type Watching struct {
	// Hook is a program that takes the input of any hook. Dir is a folder of the box's for files that the hooks need.
	Hook, Dir string
	// Prompted is true if the user has given a first prompt, which no first-run question is to hold up.
	Prompted bool
	// Args are the arguments that the agent would get otherwise.
	Args []string
}

// additions are what an agent gets for its hooks and its first-run answers.
type additions struct {
	args, env []string
	// settings are for Claude Code, which reads only the last --settings.
	settings json.RawMessage
}

// before puts the additional arguments before the others, so that the user's own come last and win.
func (added additions) before(others []string) []string {
	if added.settings == nil {
		return slices.Concat(added.args, others)
	}
	return slices.Concat(added.args, []string{"--settings", string(added.settings)}, others)
}

// Watched returns the arguments and the further variables with which the agent tells of its activity. It is called in the box.
// The results can be used even with an error: the agent then lacks its hooks, or asks a first-run question.
func (a Agent) Watched(w Watching) (args, env []string, err error) {
	var added additions
	if w.Prompted {
		err = a.answer(firstRun{screen: true, args: w.Args}, &added)
	}
	err = errors.Join(err, a.addHooks(w, &added))
	return added.before(w.Args), added.env, err
}

// hasFlag reports whether the arguments have that flag, with or without "=VALUE".
func hasFlag(args []string, flag string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") })
}

// startsWithSubcommand is also true for a prompt of one such word. Some agents know a subcommand only as their first argument.
func startsWithSubcommand(args []string) bool {
	return len(args) > 0 && regexp.MustCompile(`^[a-z][a-z-]*$`).MatchString(args[0])
}
