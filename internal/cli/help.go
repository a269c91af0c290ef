package cli

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/alecthomas/kong"

	"agentbox/internal/tty"
	"agentbox/internal/ui"
)

type helpCmd struct {
	Command []string `arg:"" optional:"" complete:"commands" help:"the command to explain"`
}

func (helpCmd) Help() string { return "agentbox help config show" }

func (c *helpCmd) Run(a *app) error {
	command, rest := descend(a.model, c.Command)
	if len(rest) > 0 {
		return ui.Usage("there is no command %q", strings.Join(c.Command, " ")).Hint("`agentbox help` lists them")
	}
	return a.printHelp(command)
}

// printHelp does not use kong's printer, which cannot show the default command's flags at the root.
func (a *app) printHelp(command *kong.Node) error {
	out := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(out, "\n%s:\n  %s\n", title, strings.Join(lines, "\n  "))
		}
	}
	shown, isRoot := command, command == a.model
	if isRoot {
		shown = child(a.model, "start")
		fmt.Fprint(out, "Run a coding agent in a container, locked to its own git worktree.\n\n",
			"Usage: agentbox [BRANCH] [flags] [-- agent args]\n       agentbox COMMAND [arguments]\n")
	} else {
		fmt.Fprintf(out, "%s%s.\n\nUsage: %s\n", strings.ToUpper(command.Help[:1]), command.Help[1:], usage(command))
	}

	var arguments, commands, flags []string
	for _, argument := range visible(command.Positional) {
		arguments = append(arguments, strings.ToUpper(argument.Name)+"\t"+argument.Help)
	}
	for _, sub := range command.Children {
		commands = append(commands, sub.Name+"\t"+sub.Help)
	}
	for _, flag := range slices.Concat(shown.Flags, a.model.Flags) {
		if !flag.Hidden {
			flags = append(flags, spelling(flag)+"\t"+flag.Help)
		}
	}
	if shown.Detail != "" {
		section("Examples", strings.Split(shown.Detail, "\n"))
	}
	section("Arguments", arguments)
	section("Commands", commands)
	section("Flags", flags)
	if shown == child(a.model, "start") {
		fmt.Fprintf(out, "\nEvery switch has an opposite (--no-ssh, --autostart). Set defaults with\n"+
			"`agentbox config edit`. In a session, %s leaves the agent running.\n", tty.DetachKeys)
	}
	return out.Flush()
}

func visible(arguments []*kong.Positional) []*kong.Positional {
	return slices.DeleteFunc(slices.Clone(arguments), func(argument *kong.Positional) bool { return argument.Tag.Hidden })
}

func usage(command *kong.Node) string {
	words := append([]string{"agentbox"}, commandPath(command)...)
	if len(command.Children) > 0 {
		words = append(words, "COMMAND")
	}
	for _, argument := range visible(command.Positional) {
		word := strings.ToUpper(argument.Name)
		if argument.IsSlice() {
			word += "..."
		}
		if !argument.Required {
			word = "[" + word + "]"
		}
		words = append(words, word)
	}
	tails := map[string]string{
		"start": " [-- agent args]", "exec": " -- COMMAND", "try": " COMMAND...", "serve": " [COMMAND...]",
		"gate check": " -- COMMAND", "gate run": " -- AGENT", "gate mcp": " -- SERVER",
		"task run": " [-- agent args]", "task submit": " [-- agent args]", "deps": " [-- COMMAND]", visitWord: " [-- COMMAND or agent args]",
	}
	return strings.Join(words, " ") + " [flags]" + tails[strings.Join(commandPath(command), " ")]
}

func spelling(flag *kong.Flag) string {
	text := "--" + flag.Name
	if flag.Short != 0 {
		text = "-" + string(flag.Short) + ", " + text
	}
	if !flag.IsBool() {
		text += " " + flag.PlaceHolder
	}
	return text
}
