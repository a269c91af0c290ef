package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"agentbox/internal/config"
	"agentbox/internal/gate"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// parse returns the command to run. It returns nil and no error if it has printed help instead.
func (a *app) parse(ctx context.Context, all []string) (parsed *kong.Context, err error) {
	var args []string
	args, a.tail = cutTail(all)
	if slices.Equal(args, []string{"--version"}) {
		args = []string{"version"}
	}
	named := args
	if slices.Contains(args, "--complete") { // the words typed so far follow the --
		named = all
	}
	parser := newParser(&a.grammar, named)
	a.model = parser.Model.Node

	command, args, wantsHelp := a.findCommand(ctx, all, args)
	if wantsHelp {
		return nil, a.printHelp(command)
	}
	// A package's build prints the version and the completion scripts, and often has no home folder.
	worksWithoutHome := command.Name == "version" || command.Name == "completion" && len(a.tail) == 0
	a.dirs, err = config.FindDirs()
	switch {
	case err == nil:
		if args, err = a.withDefaults(ctx, command, args); err != nil {
			return nil, err
		}
	case !worksWithoutHome:
		return nil, err
	}
	parsed, err = parser.Parse(append(commandPath(command), args...))
	if _, isStray := errors.AsType[*kong.ParseError](err); isStray && command.Name == "exec" && len(a.tail) == 0 && a.given("sh") == "" {
		return nil, execUsage()
	}
	if err != nil {
		return nil, a.explainParseError(command, err)
	}
	if len(a.tail) > 0 && !command.Tag.Has(tailTag) {
		return nil, ui.Usage("%s takes no words after --", command.Name).Hint("to run a command in a box, use `agentbox exec [BOX] -- COMMAND`")
	}
	return parsed, nil
}

// explainParseError adds a hint to an error of kong's. Kong has no public types for its errors, so they are told apart by their text.
func (a *app) explainParseError(command *kong.Node, err error) error {
	problem := ui.Usage("%w", err)
	help := ui.Quote(append([]string{"agentbox", "help"}, commandPath(command)...)...)
	takesAgentArguments := strings.Contains(command.Tag.Get(tailTag), "agent args")
	switch {
	case command.Name == "start" && slices.Contains(laterVerbs, a.firstWord):
		return problem.Hint("without a BOX, %s is read as the name of a branch; for the command, see `agentbox help %[1]s`", a.firstWord)
	case takesAgentArguments && strings.HasPrefix(err.Error(), "unknown flag"):
		return problem.Hint("if that flag is for the agent, put it at the end, after --; `%s` lists agentbox's own flags", help)
	case takesAgentArguments && strings.HasPrefix(err.Error(), "unexpected argument"):
		return problem.Hint("if that argument is for the agent, put it at the end, after --; see `%s`", help)
	}
	return problem.Hint("see `%s`", help)
}

// findCommand returns the command that the words mean, and the words that are left for that command. Kong cannot do this,
// because a first word that is no command is a branch, and may follow the flags of start. all is the whole command line, and
// args is the part before --.
func (a *app) findCommand(ctx context.Context, all, args []string) (command *kong.Node, rest []string, wantsHelp bool) {
	start := child(a.model, "start")
	// A mistake in the flags is reported later, once it is known which command they are for.
	scanned, _ := flagsOf(cmp.Or(start, a.model)).scan(args, commandLine)
	at, word := scanned.firstWord, ""
	if at >= 0 {
		word = args[at]
	}
	a.firstWord = word
	if word != "gate" {
		gate.RemoveShimsFromPath()
	}
	if node := child(a.model, word); isReserved(word) && takesBareCommand(node) {
		args, a.tail = flagsOf(node).cutCommand(all[at+1:])
		args = slices.Concat(all[:at+1], args)
		a.ownStatuses = word == "try"
	}
	wantsHelp = slices.Contains(args, "--help") || slices.Contains(args, "-h")
	namesBox := len(lists.Filter(scanned.rest, func(other string) bool { return !strings.HasPrefix(other, "-") })) > 1
	switch {
	case slices.Contains(laterVerbs, word) && (namesBox || slices.Contains(scanned.rest, "--all")):
	case !isReserved(word) && wantsHelp:
		return a.model, args, true
	case !isReserved(word):
		return start, args, false
	case !wantsHelp && mayMeanBranch(args, at):
		a.hintAtBranch(ctx, word)
	}
	command, rest = descend(a.model, slices.Concat([]string{word}, args[:at], args[at+1:]))
	if isImport(word) { // the word is both the command and its argument
		rest = append([]string{word}, rest...)
	}
	return command, rest, wantsHelp
}

// mayMeanBranch reports whether the user may have meant args[at] as a branch. If not, git need not be asked for that branch.
func mayMeanBranch(args []string, at int) bool {
	word, later := args[at], args[at+1:]
	hasSubcommand := (word == "task" || word == "gate") && len(later) > 0
	return word != "start" && !hasSubcommand && !slices.Contains(args, "--complete") && !slices.ContainsFunc(later, isImport)
}

// descend follows command words as far as they go, and returns the other words.
func descend(node *kong.Node, words []string) (*kong.Node, []string) {
	var rest []string
	for i, word := range words {
		next := child(node, word)
		switch {
		case next != nil:
			node = next
		case strings.HasPrefix(word, "-"):
			rest = append(rest, word)
		default:
			return node, append(rest, words[i:]...)
		}
	}
	return node, rest
}

func commandPath(node *kong.Node) []string {
	if node.Parent == nil {
		return nil
	}
	return append(commandPath(node.Parent), node.Name)
}
