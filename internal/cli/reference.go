package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// entry is a term and what it means.
type entry struct{ term, help string }

// page is all that the grammar says of a command.
type page struct {
	title, usage, help         string
	examples                   []string
	arguments, commands, flags []entry
}

func pageOf(command *kong.Node) page {
	p := page{title: strings.Join(commandPath(command), " "), usage: usage(command), flags: flagEntries(command.Flags)}
	p.help = strings.ToUpper(command.Help[:1]) + command.Help[1:] + "."
	if command.Detail != "" {
		p.examples = strings.Split(command.Detail, "\n")
	}
	for _, argument := range visible(command.Positional) {
		p.arguments = append(p.arguments, entry{strings.ToUpper(argument.Name), argument.Help})
	}
	for _, sub := range command.Children {
		p.commands = append(p.commands, entry{sub.Name, sub.Help})
	}
	return p
}

func flagEntries(flags []*kong.Flag) (entries []entry) {
	for _, flag := range flags {
		if !flag.Hidden {
			entries = append(entries, entry{spelling(flag), flag.Help})
		}
	}
	return entries
}

// pages returns a page for every command below node. The session flags are listed only on the page of start, and the other
// commands that take them refer to that page.
func pages(node *kong.Node, session []entry) (all []page) {
	for _, command := range node.Children {
		p := pageOf(command)
		own := slices.DeleteFunc(slices.Clone(p.flags), func(flag entry) bool { return slices.Contains(session, flag) })
		if command.Name == "start" && node.Parent == nil {
			session = p.flags
		} else if len(p.flags)-len(own) >= len(session)-1 && len(session) > 0 {
			p.flags = own
			p.help += " It also takes the flags of start."
		}
		all = append(append(all, p), pages(command, session)...)
	}
	return all
}

const referenceIntro = "The first word is a command if it is one of these, and else a branch for start. " +
	"A switch that can have a default also has an opposite, such as --no-ssh."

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
	table("Flag of every command", flagEntries(root.Flags))
	for _, p := range pages(root, nil) {
		fmt.Fprintf(&out, "\n%s %s\n\n`%s`\n\n%s\n", strings.Repeat("#", 2+strings.Count(p.title, " ")), p.title, p.usage, p.help)
		if len(p.commands) == 0 {
			fmt.Fprintf(&out, "\n```sh\n%s\n```\n", strings.Join(p.examples, "\n"))
		}
		table("Argument", p.arguments)
		table("Flag", p.flags)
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
	list(flagEntries(root.Flags))
	out.WriteString(".SH COMMANDS\n")
	for _, p := range pages(root, nil) {
		fmt.Fprintf(&out, ".SS %s\n%s\n", roff(p.usage), roff(p.help))
		if len(p.commands) == 0 {
			fmt.Fprintf(&out, ".IP\n.nf\n%s\n.fi\n", roff(strings.Join(p.examples, "\n")))
		}
		list(slices.Concat(p.arguments, p.flags))
	}
	out.WriteString(".SH SEE ALSO\nThe manual, in /usr/share/doc/agentbox or the archive's docs folder.\n")
	return out.String()
}
