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
	Verbose bool `short:"v" negatable:"" help:"print each engine and git command"`
	DryRun  bool `negatable:"" help:"say what would be done, and change nothing"`
}

// commands lists every command. A `complete` tag says what the shell offers for a value, and a `topic` tag starts a new line in
// the help's list of commands.
type commands struct {
	Start  startCmd  `cmd:"" tail:"[-- agent args]" topic:"sessions" help:"run an agent on a branch (the default command)"`
	Ls     lsCmd     `cmd:"" help:"list boxes"`
	Attach attachCmd `cmd:"" help:"join a running session"`
	Send   sendCmd   `cmd:"" tail:"" help:"give a box's agent its next prompt"`
	Wait   waitCmd   `cmd:"" help:"wait until agents stop working"`
	Logs   logsCmd   `cmd:"" help:"print a box's conversation"`
	Shell  shellCmd  `cmd:"" help:"open a shell in a box"`
	Exec   execCmd   `cmd:"" tail:"-- COMMAND" help:"run a command in a box"`
	Path   pathCmd   `cmd:"" help:"print a box's folder"`
	Open   openCmd   `cmd:"" help:"open a box's files in your editor"`
	SSH    sshCmd    `cmd:"" help:"make a box an SSH host, for editors and other tools"`
	Stop   stopCmd   `cmd:"" help:"end sessions; their work stays"`
	Rm     rmCmd     `cmd:"" help:"remove boxes whose work is saved"`

	Diff   diffCmd   `cmd:"" topic:"their results" help:"show all of a box's work"`
	Review reviewCmd `cmd:"" help:"look through a pending change or a box's work"`
	Merge  mergeCmd  `cmd:"" help:"merge a box's work into the current branch"`
	Pr     prCmd     `cmd:"" help:"push a box's work, and open or update its pull request"`
	Export exportCmd `cmd:"" help:"write a box's work as a zip, patch or bundle"`

	Sync        syncCmd        `cmd:"" topic:"their history" help:"bring boxes up to date with their base branch"`
	Checkpoints checkpointsCmd `cmd:"" help:"list the saved states of a box's files"`
	Undo        undoCmd        `cmd:"" help:"put a box's files and branch back as they were"`
	Fork        forkCmd        `cmd:"" help:"make a new box from another one"`

	Try     tryCmd     `cmd:"" tail:"COMMAND..." defaults:"command" topic:"try before you apply" help:"run a command on a throwaway layer, see what it did, then decide"`
	Apply   applyCmd   `cmd:"" help:"bring a pending change into the project"`
	Discard discardCmd `cmd:"" help:"drop a pending change"`
	Serve   serveCmd   `cmd:"" tail:"[COMMAND...]" defaults:"command" help:"run the dev stack in a box that gets your edits"`

	Import   importCmd   `cmd:"" defaults:"command" topic:"a stranger's code" help:"clone and scan a stranger's repository, into a box of its own"`
	Imported importedCmd `cmd:"" tail:"[-- COMMAND or agent args]" defaults:"imported" name:"@NAME" help:"start or reconfigure an imported box, or run an agent on it"`
	Deps     depsCmd     `cmd:"" tail:"[-- COMMAND]" help:"install an imported box's dependencies"`
	Promote  promoteCmd  `cmd:"" help:"trust one quarantined file, or the whole repository"`

	Task         taskCmd         `cmd:"" defaults:"task" topic:"unattended work" help:"hand work over, and come back to branches"`
	Net          netCmd          `cmd:"" topic:"network, approvals" help:"see what a box has contacted, or allow a host"`
	Gate         gateCmd         `cmd:"" help:"make dangerous actions wait for a tap on your phone"`
	Auth         authCmd         `cmd:"" topic:"set-up" help:"keep an agent's key or login"`
	Config       configCmd       `cmd:"" help:"find, create, show or edit the settings"`
	Self         selfCmd         `cmd:"" help:"install agentbox or its skills, uninstall it, or prune its files"`
	Doctor       doctorCmd       `cmd:"" help:"check that a session could start"`
	Devcontainer devcontainerCmd `cmd:"" help:"explain what a session would make of devcontainer.json"`
	Completion   completionCmd   `cmd:"" tail:"" help:"print the completion script for a shell"`
	Version      versionCmd      `cmd:"" help:"print the version"`
	Help         helpCmd         `cmd:"" help:"show help for a command"`
}

// firstWords are the reserved command names. The list is final: a new name would take a branch name away from somebody's script.
var firstWords = strings.Fields(`start ls attach shell exec stop rm diff review merge export try apply discard serve
	import deps promote task net gate auth config self doctor devcontainer completion version help`)

// laterVerbs are commands only when a BOX or --all follows, which was a usage error before they existed. Alone, each still names a branch.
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
	if !showsHelp {
		options = append(options, kong.PostBuild(dropFlagHelp))
	}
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

// dropFlagHelp saves a third of the time that building the grammar takes, which kong spends searching help texts for variables.
func dropFlagHelp(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		if flag, isFlag := node.(*kong.Flag); isFlag {
			flag.Help = ""
		}
		return next(nil)
	})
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

// layered returns the flags that default-flags and variables may set.
func (s flagSet) layered() flagSet {
	return slices.DeleteFunc(slices.Clone(s), func(flag *kong.Flag) bool {
		return slices.Contains([]string{"json", "prompt", "prompt-file", "from-pr", "min-release-age", "no-overlay"}, flag.Name)
	})
}
