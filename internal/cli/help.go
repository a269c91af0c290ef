package cli

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/alecthomas/kong"

	"agentbox/internal/lists"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
)

type helpCmd struct {
	Command []string `arg:"" optional:"" complete:"commands" help:"the command to explain"`
	Format  string   `enum:",markdown,man" default:"" placeholder:"markdown|man" help:"print the reference for all commands"`
}

func (helpCmd) Help() string { return "agentbox help config show" }

func (c *helpCmd) Run(a *app) error {
	if c.Format != "" {
		render := markdownReference
		if c.Format == "man" {
			render = manPage
		}
		_, err := a.Out.WriteString(render(wholeGrammar()))
		return err
	}
	command, rest := descend(a.model, c.Command)
	if len(rest) > 0 {
		return ui.Usage("there is no command %q", strings.Join(c.Command, " ")).Hint("`agentbox help` lists them")
	}
	return a.printHelp(command)
}

const summary = "Run a coding agent in a container, locked to its own git worktree."

var synopsis = []string{"agentbox [BRANCH] [flags] [-- agent args]", "agentbox COMMAND [arguments]"}

// printHelp does not use kong's printer, which cannot show the default command's flags at the root.
func (a *app) printHelp(command *kong.Node) error {
	out := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
	section := func(title string, entries []entry) {
		if len(entries) > 0 {
			fmt.Fprintf(out, "\n%s:\n", title)
		}
		for _, e := range entries {
			fmt.Fprintln(out, strings.TrimSuffix("  "+e.term+"\t"+e.help, "\t"))
		}
	}
	examples := func(p page) {
		section("Examples", lists.Map(p.examples, func(line string) entry { return entry{term: line} }))
	}
	start := child(a.model, "start")
	if command == a.model {
		fmt.Fprintf(out, "%s\n\nUsage: %s\n", summary, strings.Join(synopsis, "\n       "))
		examples(pageOf(start))
		main, others := summarizeFlags(slices.Concat(start.Flags, a.model.Flags))
		section("Flags", main)
		section("More flags, which `agentbox help start` explains", others)
		section("Commands, which `agentbox help COMMAND` explains", commandGroups())
		return out.Flush()
	}
	p := pageOf(command)
	fmt.Fprintf(out, "%s\n\nUsage: %s\n", p.help, p.usage)
	examples(p)
	section("Arguments", p.arguments)
	section("Commands", p.commands)
	section("Flags", append(p.flags, flagEntries(a.model.Flags)...))
	if command == start {
		fmt.Fprintf(out, "\nEvery switch has an opposite (--no-ssh, --autostart). Set defaults with\n"+
			"`agentbox config edit`. In a session, %s leaves the agent running.\n", tty.DetachKeys)
	}
	return out.Flush()
}

// summarizeFlags returns an entry with help for each flag that is tagged `main`, and lines with only the names of the others.
func summarizeFlags(flags []*kong.Flag) (main, others []entry) {
	const width = 78
	for _, flag := range flags {
		switch name, last := "--"+flag.Name, len(others)-1; {
		case flag.Tag.Has("main"):
			main = append(main, entry{spelling(flag), flag.Help})
		case last >= 0 && len(others[last].term+" "+name) <= width:
			others[last].term += " " + name
		default:
			others = append(others, entry{term: name})
		}
	}
	return main, others
}

// commandGroups returns an entry for each `topic` tag. The entry names the tagged command and those up to the next topic.
func commandGroups() (groups []entry) {
	for field := range reflect.TypeFor[commands]().Fields() {
		if topic := field.Tag.Get("topic"); topic != "" {
			groups = append(groups, entry{term: topic})
		}
		last := &groups[len(groups)-1]
		last.help = strings.TrimSpace(last.help + " " + commandName(field))
	}
	return groups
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
	return strings.TrimSpace(strings.Join(words, " ") + " [flags] " + command.Tag.Get(tailTag))
}

func spelling(flag *kong.Flag) string {
	text := "--" + strings.Join(append([]string{flag.Name}, flag.Aliases...), ", --")
	if flag.Short != 0 {
		text = "-" + string(flag.Short) + ", " + text
	}
	if !flag.IsBool() {
		text += " " + flag.PlaceHolder
	}
	return text
}
