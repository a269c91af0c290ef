package cli

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"agentbox/internal/lists"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
)

type helpCmd struct {
	Command []string `arg:"" optional:"" complete:"commands" help:"the command to explain"`
	Format  string   `enum:",markdown,man" default:"" placeholder:"markdown|man" help:"print the reference of all commands in this format"`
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
	const minWidth, maxWidth = 60, 100
	width := maxWidth
	if a.ToTerminal() {
		_, columns := tty.Size(a.Out)
		width = min(max(int(columns), minWidth), maxWidth)
	}
	_, err := a.Out.WriteString(helpText(command, width))
	return err
}

// helpText returns a command's help, or the first help page for the root of the grammar. Only examples can exceed the width.
func helpText(command *kong.Node, width int) string {
	out := helpWriter{width: width}
	if command.Parent == nil {
		out.overview(command)
		return out.String()
	}
	p := pageOf(command)
	out.paragraph("", p.help)
	fmt.Fprintf(&out, "\nUsage: %s\n", p.usage)
	for _, paragraph := range p.description {
		out.WriteString("\n")
		out.paragraph("", paragraph)
	}
	out.examples(p.examples)
	out.section(section{title: "Arguments", entries: p.arguments})
	out.section(section{title: "Commands", entries: p.commands})
	ungrouped, groups := groupFlags(slices.Concat(p.flags, rootOf(command).Flags))
	for _, group := range groups {
		out.section(group)
	}
	if len(groups) == 0 {
		out.section(section{title: "Flags", entries: ungrouped})
	} else {
		out.section(section{title: "Other flags", entries: ungrouped})
	}
	return out.String()
}

func rootOf(command *kong.Node) *kong.Node {
	for command.Parent != nil {
		command = command.Parent
	}
	return command
}

// helpWriter lays out help for a terminal of the given width.
type helpWriter struct {
	strings.Builder
	width int
}

// overview writes the first help page, which has to fit one screen. It explains only the flags that are tagged `main`.
func (w *helpWriter) overview(root *kong.Node) {
	start := child(root, "start")
	var main []entry
	var others []string
	for _, flag := range slices.Concat(start.Flags, root.Flags) {
		if flag.Tag.Has("main") {
			main = append(main, flagEntry(flag))
		} else {
			others = append(others, "--"+flag.Name)
		}
	}
	w.paragraph("", summary)
	w.paragraph("", "A branch with its worktree and its container is called a box.")
	fmt.Fprintf(w, "\nUsage: %s\n", strings.Join(synopsis, "\n       "))
	w.examples(pageOf(start).examples[:4])
	w.section(section{title: "Flags", entries: main})
	w.WriteString("\nMore flags, which `agentbox help start` explains:\n")
	w.paragraph("  ", strings.Join(others, " "))
	w.section(section{title: "Commands, which `agentbox help COMMAND` explains", entries: commandGroups()})
}

func (w *helpWriter) examples(lines []string) {
	fmt.Fprintf(w, "\nExamples:\n  %s\n", strings.Join(lines, "\n  "))
}

// section writes nothing if the section has no entries.
func (w *helpWriter) section(s section) {
	if len(s.entries) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s:\n", s.title)
	if s.intro != "" {
		w.paragraph("  ", s.intro)
		w.WriteString("\n")
	}
	termWidth := slices.Max(lists.Map(s.entries, func(e entry) int { return len(e.term) }))
	for _, e := range s.entries {
		w.paragraph(fmt.Sprintf("  %-*s  ", termWidth, e.term), e.help)
	}
}

// paragraph writes text after a prefix, and indents further lines as far as the prefix reaches. It breaks lines only at spaces,
// since a break at a hyphen would split the name of a flag.
func (w *helpWriter) paragraph(prefix, text string) {
	line, separator := prefix, ""
	for word := range strings.FieldsSeq(text) {
		if separator != "" && utf8.RuneCountInString(line+separator+word) > w.width {
			w.WriteString(line + "\n")
			line, separator = strings.Repeat(" ", len(prefix)), ""
		}
		line += separator + word
		separator = " "
	}
	w.WriteString(line + "\n")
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
