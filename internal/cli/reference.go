package cli

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"agentbox/internal/lists"
)

// entry is a term and what it means.
type entry struct{ term, help string }

// section is a list of entries under a heading, which a paragraph may introduce.
type section struct {
	title, intro string
	entries      []entry
}

// page is everything that the help and the reference say about a command.
type page struct {
	title, usage, help    string
	description, examples []string
	arguments, commands   []entry
	flags                 []*kong.Flag
}

// described is a command whose help has paragraphs, one on each line, besides the summary in its `help` tag. The command's
// Help method, which kong calls, returns the examples.
type described interface{ description() string }

func pageOf(command *kong.Node) page {
	p := page{title: strings.Join(commandPath(command), " "), usage: usage(command), examples: strings.Split(command.Detail, "\n")}
	p.help = strings.ToUpper(command.Help[:1]) + command.Help[1:] + "."
	p.flags = lists.Filter(command.Flags, func(flag *kong.Flag) bool { return !flag.Hidden })
	if target, ok := reflect.TypeAssert[described](command.Target); ok {
		p.description = strings.Split(target.description(), "\n")
	}
	for _, argument := range visible(command.Positional) {
		p.arguments = append(p.arguments, entry{strings.ToUpper(argument.Name), argument.Help})
	}
	for _, sub := range command.Children {
		p.commands = append(p.commands, entry{sub.Name, sub.Help})
	}
	return p
}

func flagEntry(flag *kong.Flag) entry { return entry{spelling(flag), flag.Help} }

// pages returns the reference page of every command below node.
func pages(node *kong.Node) (all []page) {
	start := child(rootOf(node), "start")
	for _, command := range node.Children {
		p := pageOf(command)
		if command != start && flagsOf(command).hasSessionFlags() {
			p.referToStart(command, start)
		}
		all = append(append(all, p), pages(command)...)
	}
	return all
}

// referToStart replaces the flags that the page of start explains with a sentence that refers to that page.
func (p *page) referToStart(command, start *kong.Node) {
	explained := lists.Map(start.Flags, flagEntry)
	p.flags = lists.Filter(p.flags, func(flag *kong.Flag) bool { return !slices.Contains(explained, flagEntry(flag)) })
	var exceptions []string
	for _, flag := range start.Flags {
		if own, _ := flagsOf(command).long(flag.Name); own == nil || own.Hidden {
			exceptions = append(exceptions, "--"+flag.Name)
		}
	}
	p.description = append(p.description, "It also takes the flags of start. These do not apply: "+strings.Join(exceptions, ", ")+".")
}

const referenceIntro = "If the first word after agentbox is one of the commands below, agentbox runs that command. " +
	"Any other word is taken as the name of a branch for start. A branch with its worktree and its container is called a box. " +
	"Every switch that can be set in default-flags has an opposite that turns it off, such as --no-ssh."

func markdownReference(root *kong.Node) string {
	var out strings.Builder
	table := func(heading string, entries []entry) {
		if len(entries) > 0 {
			fmt.Fprintf(&out, "\n| %s | Means |\n|---|---|\n", heading)
		}
		for _, e := range entries {
			fmt.Fprintf(&out, "| `%s` | %s |\n", strings.ReplaceAll(e.term, "|", `\|`), strings.NewReplacer("|", `\|`, "~", `\~`).Replace(e.help))
		}
	}
	fmt.Fprintf(&out, "# Command reference\n\n<!-- Made by: go run . help --format markdown >docs/cli.md -->\n\n%s\n", referenceIntro)
	table("Flag of every command", lists.Map(root.Flags, flagEntry))
	for _, p := range pages(root) {
		fmt.Fprintf(&out, "\n%s %s\n\n`%s`\n\n%s\n", strings.Repeat("#", 2+strings.Count(p.title, " ")), p.title, p.usage, p.help)
		for _, paragraph := range p.description {
			fmt.Fprintf(&out, "\n%s\n", paragraph)
		}
		if len(p.commands) == 0 {
			fmt.Fprintf(&out, "\n```sh\n%s\n```\n", strings.Join(p.examples, "\n"))
		}
		table("Argument", p.arguments)
		ungrouped, groups := groupFlags(p.flags)
		table("Flag", ungrouped)
		for _, group := range groups {
			fmt.Fprintf(&out, "\n**%s**\n", group.title)
			if group.intro != "" {
				fmt.Fprintf(&out, "\n%s\n", group.intro)
			}
			table("Flag", group.entries)
		}
	}
	return out.String()
}

func manPage(root *kong.Node) string {
	var out strings.Builder
	roff := func(text string) string {
		return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "~", `\(ti`, "…", "...", "\n", "\n\\&").Replace(text)
	}
	list := func(entries []entry) {
		for _, e := range entries {
			fmt.Fprintf(&out, ".TP\n\\fB%s\\fR\n%s\n", roff(e.term), roff(e.help))
		}
	}
	fmt.Fprintf(&out, ".TH AGENTBOX 1\n.nh\n.ad l\n.SH NAME\nagentbox \\- %s\n.SH SYNOPSIS\n.nf\n%s\n.fi\n.SH DESCRIPTION\n%s\nEvery command takes:\n",
		strings.TrimSuffix(strings.ToLower(summary), "."), roff(strings.Join(synopsis, "\n")), roff(referenceIntro))
	list(lists.Map(root.Flags, flagEntry))
	out.WriteString(".SH COMMANDS\n")
	for _, p := range pages(root) {
		fmt.Fprintf(&out, ".SS %s\n%s\n", roff(p.usage), roff(p.help))
		for _, paragraph := range p.description {
			fmt.Fprintf(&out, ".PP\n%s\n", roff(paragraph))
		}
		if len(p.commands) == 0 {
			fmt.Fprintf(&out, ".IP\n.nf\n%s\n.fi\n", roff(strings.Join(p.examples, "\n")))
		}
		ungrouped, groups := groupFlags(p.flags)
		list(slices.Concat(p.arguments, ungrouped))
		for _, group := range groups {
			fmt.Fprintf(&out, ".PP\n\\fI%s\\fR\n.br\n%s\n", roff(group.title), roff(group.intro))
			list(group.entries)
		}
	}
	out.WriteString(".SH SEE ALSO\nThe manual, in /usr/share/doc/agentbox or the archive's docs folder.\n")
	return out.String()
}
