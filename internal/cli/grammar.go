package cli

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"agentbox/internal/agent"
	"agentbox/internal/preset"
)

// grammar is the flags that all commands take.
type grammar struct {
	Verbose bool `short:"v" negatable:"" help:"print each podman, docker and git command that agentbox runs"`
	DryRun  bool `negatable:"" help:"say what would be done, and change nothing"`
}

// commands lists every command. A `complete` tag says what the shell offers for a value, and a `topic` tag starts a new line in
// the help's list of commands.
type commands struct {
	Start  startCmd  `cmd:"" tail:"[-- agent args]" topic:"run and manage boxes" help:"run an agent on a branch (the default command)"`
	Ls     lsCmd     `cmd:"" help:"list your boxes, and what their agents are doing"`
	Attach attachCmd `cmd:"" help:"connect your terminal to a running session"`
	Send   sendCmd   `cmd:"" tail:"" help:"send a prompt to a box's agent"`
	Wait   waitCmd   `cmd:"" help:"wait until agents stop working"`
	Logs   logsCmd   `cmd:"" help:"print the conversation with a box's agent"`
	Shell  shellCmd  `cmd:"" help:"open a shell in a box"`
	Exec   execCmd   `cmd:"" tail:"-- COMMAND" help:"run a command in a box"`
	Path   pathCmd   `cmd:"" help:"print the path of the folder that a box works in"`
	Open   openCmd   `cmd:"" help:"open a box's files in your editor"`
	SSH    sshCmd    `cmd:"" help:"let editors and other tools connect to a box over SSH"`
	Stop   stopCmd   `cmd:"" help:"end sessions, and keep their work"`
	Rm     rmCmd     `cmd:"" help:"remove boxes, unless they have work that would be lost"`

	Diff   diffCmd   `cmd:"" topic:"get a box's work" help:"show everything that a box has changed, committed or not"`
	Review reviewCmd `cmd:"" help:"review a box's work, or the change that try has left pending"`
	Merge  mergeCmd  `cmd:"" help:"merge a box's work into the current branch"`
	Pr     prCmd     `cmd:"" help:"push a box's work, and open or update its pull request"`
	Export exportCmd `cmd:"" help:"save a box's work as a zip file, a patch or a git bundle"`

	Sync        syncCmd        `cmd:"" topic:"update, undo or copy" help:"bring boxes up to date with their base branch"`
	Checkpoints checkpointsCmd `cmd:"" help:"list the saved states of a box's files"`
	Undo        undoCmd        `cmd:"" help:"restore a box's files and branch from a checkpoint"`
	Fork        forkCmd        `cmd:"" help:"copy a box to a new branch, to try another approach"`

	Try     tryCmd     `cmd:"" tail:"COMMAND..." defaults:"untrusted" topic:"try a command safely" help:"run a command on a temporary copy of your project, and then decide whether to keep its changes"`
	Apply   applyCmd   `cmd:"" help:"apply the change that try has left pending to your project"`
	Discard discardCmd `cmd:"" help:"throw away the change that try has left pending"`
	Serve   serveCmd   `cmd:"" tail:"[COMMAND...]" defaults:"untrusted" help:"run your development server in a box that receives your edits as you save them"`

	Import   importCmd   `cmd:"" defaults:"untrusted" topic:"run untrusted code" help:"clone and scan a repository that you do not trust, and make a box for it"`
	Imported importedCmd `cmd:"" tail:"[-- COMMAND or agent args]" defaults:"untrusted" name:"@NAME" help:"start an imported repository's box, change its settings, or run an agent on it"`
	Deps     depsCmd     `cmd:"" tail:"[-- COMMAND]" help:"install an imported repository's dependencies in its box"`
	Promote  promoteCmd  `cmd:"" help:"trust one quarantined file of an imported repository, or the whole repository"`

	Task         taskCmd         `cmd:"" defaults:"task" topic:"work unattended" help:"have an agent work on a prompt unattended, and get the result as a branch"`
	Net          netCmd          `cmd:"" topic:"control access" help:"list the hosts that a box has contacted, or allow another host"`
	Gate         gateCmd         `cmd:"" help:"make an agent's dangerous actions wait for your approval, on your phone or at a terminal"`
	Auth         authCmd         `cmd:"" topic:"set up" help:"save or remove an agent's API key or login"`
	Config       configCmd       `cmd:"" help:"find, create, show or edit the settings"`
	Self         selfCmd         `cmd:"" help:"install or uninstall agentbox, install its skills, or delete its unused files"`
	Doctor       doctorCmd       `cmd:"" help:"check that this machine can run a session, and say how to fix what is missing"`
	Devcontainer devcontainerCmd `cmd:"" help:"show how agentbox would use the project's devcontainer.json"`
	Completion   completionCmd   `cmd:"" tail:"" help:"print the completion script for a shell"`
	Version      versionCmd      `cmd:"" help:"print the version"`
	Help         helpCmd         `cmd:"" help:"show help for a command"`
}

// firstWords are the reserved command names. The list is final: a new name would take a branch name away from somebody's script.
var firstWords = strings.Fields(`start ls attach shell exec stop rm diff review merge export try apply discard serve
	import deps promote task net gate auth config self doctor devcontainer completion version help`)

// laterVerbs are the commands that were added after firstWords was fixed. Each is a command only when a BOX or --all follows, which
// used to be a usage error. Alone, the word still names a branch.
var laterVerbs = []string{"path", "open", "ssh", "send", "wait", "logs", "sync", "checkpoints", "undo", "fork", "pr"}

func isReserved(word string) bool {
	return slices.Contains(firstWords, word) || isImport(word)
}

func isImport(word string) bool { return strings.HasPrefix(word, "@") }

// tailTag marks a command that takes words after --. The tag's value shows them in the usage line.
const tailTag = "tail"

// takesBareCommand is true for a command whose last words are another command, with or without a -- before it.
func takesBareCommand(command *kong.Node) bool {
	usage := command.Tag.Get(tailTag)
	return usage != "" && !strings.Contains(usage, "--")
}

// newParser builds the grammar of only the commands that words name, since building all would take most of a short command's
// time. If help or completion has to list the other commands, they are added by name alone.
func newParser(root *grammar, words []string) *kong.Kong {
	options := []kong.Option{
		kong.Name("agentbox"), kong.NoDefaultHelp(),
		kong.Vars{"agents": strings.Join(agent.BuiltInNames(), ", "), "presets": strings.Join(preset.Names(), ", ")},
	}
	showsHelp := len(words) == 0 || slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"help", "completion", "--help", "-h"}, word)
	})
	options = append(options, kong.PostBuild(func(parser *kong.Kong) error {
		adjustHelp(parser.Model.Node, showsHelp)
		return nil
	}))
	// Every command but exec and gate needs the flags of start in order to read default-flags.
	standsAlone := len(words) > 0 && (words[0] == "exec" || words[0] == "gate")
	for field := range reflect.TypeFor[commands]().Fields() {
		name, kind := commandName(field), field.Type
		switch {
		case len(words) > 1 && words[0] == name:
			kind = narrowed(kind, words[1])
		case slices.Contains(words, name), name == "start" && !standsAlone, name == importWord && slices.ContainsFunc(words, isImport):
		case showsHelp:
			kind = reflect.TypeFor[struct{}]()
		default:
			continue
		}
		options = append(options, kong.DynamicCommand(name, field.Tag.Get("help"), "", reflect.New(kind).Interface(), string(field.Tag)))
	}
	return kong.Must(root, options...)
}

// adjustHelp completes the help of the flags below node or, if no help will be shown, drops it. Kong would otherwise spend a third
// of its time searching those texts for variables.
func adjustHelp(node *kong.Node, showsHelp bool) {
	if !showsHelp {
		for _, flag := range node.Flags {
			flag.Help = ""
		}
	} else if defaultsRule(node) == taskRule && flagsOf(node).hasSessionFlags() {
		fitHelpToTasks(node.Flags)
	}
	for _, command := range node.Children {
		adjustHelp(command, showsHelp)
	}
}

func wholeGrammar() *kong.Node {
	return newParser(&grammar{}, slices.Concat([]string{"", importWord}, firstWords, laterVerbs)).Model.Node
}

func commandName(field reflect.StructField) string {
	return cmp.Or(field.Tag.Get("name"), strings.ToLower(field.Name))
}

// narrowed returns the type of a command group with only the named subcommand. Without such a subcommand, it returns group.
func narrowed(group reflect.Type, name string) reflect.Type {
	for field := range group.Fields() {
		if _, isCommand := field.Tag.Lookup("cmd"); isCommand && commandName(field) == name {
			return reflect.StructOf([]reflect.StructField{{Name: field.Name, Type: field.Type, Tag: field.Tag}})
		}
	}
	return group
}

// child returns the subcommand of that name, or nil.
func child(node *kong.Node, name string) *kong.Node {
	if isImport(name) {
		name = importWord
	}
	if i := slices.IndexFunc(node.Children, func(c *kong.Node) bool { return c.Name == name }); i >= 0 {
		return node.Children[i]
	}
	return nil
}

// flagSet is the flags that one command takes.
type flagSet []*kong.Flag

func flagsOf(node *kong.Node) flagSet { return slices.Concat(node.AllFlags(false)...) }

// opposite returns the long name that turns a switch off, or "" if there is none.
func opposite(flag *kong.Flag) string {
	if flag.Tag.Negatable == "_" { // kong's mark for the default spelling
		return "no-" + flag.Name
	}
	return flag.Tag.Negatable
}

// long finds a flag by its name without the dashes. negated is true if the name is that of the flag's opposite.
func (s flagSet) long(name string) (flag *kong.Flag, negated bool) {
	for _, flag := range s {
		if negated := name != "" && opposite(flag) == name; negated || flag.Name == name || slices.Contains(flag.Aliases, name) {
			return flag, negated
		}
	}
	return nil, false
}

func (s flagSet) short(letter rune) *kong.Flag {
	if i := slices.IndexFunc(s, func(flag *kong.Flag) bool { return flag.Short == letter }); i >= 0 {
		return s[i]
	}
	return nil
}

// layered returns the flags that default-flags and variables may set. A --verify there is the check of merge, and never a task's.
func (s flagSet) layered() flagSet {
	return slices.DeleteFunc(slices.Clone(s), func(flag *kong.Flag) bool {
		return slices.Contains([]string{"json", "prompt", "prompt-file", "from-pr", "min-release-age", "no-overlay", verifyFlag}, flag.Name)
	})
}
