package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

func TestEverySessionFlagHasAHeading(t *testing.T) {
	root := wholeGrammar()
	start := child(root, "start")
	for _, flag := range start.Flags {
		if flag.Group == nil {
			t.Errorf("--%s has no group tag", flag.Name)
		}
	}
	// Between a heading and the next, each format has to show a flag that belongs there.
	for format, text := range map[string]string{"help": helpText(start, 100), "markdown": markdownReference(root), "man": manPage(root)} {
		text = strings.ReplaceAll(text, `\-`, "-")
		if !regexp.MustCompile(`(?s)The network\W.*--allow-local.*Ports and services\W.*--with.*The container\W.*--memory`).MatchString(text) {
			t.Errorf("the %s format does not list the flags under their headings", format)
		}
	}
}

func TestHelpListsEveryVisibleFlagOnce(t *testing.T) {
	for _, command := range commandsBelow(wholeGrammar()) {
		text := helpText(command, 100)
		for _, flag := range flagsOf(command) {
			want := 1
			if flag.Hidden {
				want = 0
			}
			if got := strings.Count(text, "\n  "+spelling(flag)+"  "); got != want {
				t.Errorf("%s lists --%s %d times; is its group in flagGroups?", commandPath(command), flag.Name, got)
			}
		}
	}
}

func TestLongListsOfFlagsHaveHeadings(t *testing.T) {
	const longestList = 12
	for _, command := range commandsBelow(wholeGrammar()) {
		if ungrouped, _ := groupFlags(pageOf(command).flags); len(ungrouped) > longestList {
			t.Errorf("%s has %d flags without a heading", commandPath(command), len(ungrouped))
		}
	}
}

func TestHelpFitsTheTerminal(t *testing.T) {
	root := wholeGrammar()
	if lines := strings.Count(helpText(root, 100), "\n"); lines > 40 {
		t.Errorf("the first help page has %d lines", lines)
	}
	for _, command := range append(commandsBelow(root), root) {
		for line := range strings.SplitSeq(helpText(command, 80), "\n") {
			isExample := slices.Contains(strings.Split(command.Detail, "\n"), strings.TrimSpace(line))
			if utf8.RuneCountInString(line) > 80 && !isExample {
				t.Errorf("%s has a line that is too wide: %s", commandPath(command), line)
			}
		}
	}
}

func commandsBelow(node *kong.Node) (all []*kong.Node) {
	for _, command := range node.Children {
		all = append(append(all, command), commandsBelow(command)...)
	}
	return all
}
