package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// manual has the text of each page.
func manual(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("../../docs/*.md")
	guides, _ := filepath.Glob("../../docs/guides/*.md")
	texts := map[string]string{}
	for _, path := range slices.Concat(paths, guides, []string{"../../README.md"}) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

// shownCommands returns the shell code that a page shows: its sh blocks, what follows a "$ " prompt in any other block,
// and the agentbox commands within its sentences.
func shownCommands(text string) (commands []string) {
	code := regexp.MustCompile("(?ms)^```sh\n(.*?)^```|^\\$ ((?:\\\\\n|[^\n])*)|`(agentbox [^`]*)`")
	synopsis := strings.NewReplacer("[flags]", "", "[", "", "]", "", "…", "")
	for _, match := range code.FindAllStringSubmatch(text, -1) {
		commands = append(commands, synopsis.Replace(match[1]+match[2]+match[3]))
	}
	return commands
}

func TestShownCommands(t *testing.T) {
	page := "Run `agentbox rm BOX…`, not `git rm`.\n" +
		"```sh\nagentbox one\nagentbox two\n```\n" +
		"```console\n$ agentbox merge one \\\n  --rm\nagentbox: merged one\n$ agentbox ls\nhint: run `agentbox doctor`\n```\n"
	want := []string{"agentbox rm BOX", "agentbox one\nagentbox two\n", "agentbox merge one \\\n  --rm", "agentbox ls", "agentbox doctor"}
	if got := shownCommands(page); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestManualsCommandsParse(t *testing.T) {
	t.Setenv("AGENTBOX_HOME", t.TempDir())
	var lines []string
	for _, p := range pages(wholeGrammar()) {
		lines = append(lines, p.examples...)
	}
	for path, text := range manual(t) {
		if filepath.Base(path) != "cli.md" {
			lines = append(lines, shownCommands(text)...)
		}
	}
	quiet, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer quiet.Close()
	for _, line := range lines {
		for _, args := range callsIn(t, line) {
			a := &app{Streams: ui.Streams{In: quiet, Out: quiet, Err: quiet}}
			if _, err := a.parse(t.Context(), args); err != nil {
				t.Errorf("agentbox %s: %v", ui.Quote(args...), err)
			}
		}
	}
}

// callsIn returns the arguments of each agentbox in a piece of shell, also one that another command is given.
func callsIn(t *testing.T, text string) (calls [][]string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok {
			if at := slices.IndexFunc(call.Args, func(word *syntax.Word) bool { return word.Lit() == "agentbox" }); at >= 0 {
				args, err := expand.Fields(nil, call.Args[at+1:]...)
				if err != nil {
					t.Fatalf("%s: %v", text, err)
				}
				calls = append(calls, args)
			}
		}
	}
	return calls
}

func TestManualsLinksResolve(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	dropped := regexp.MustCompile(`[^\w -]`)
	texts := manual(t)
	for path, text := range texts {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			anchored := slices.ContainsFunc(heading.FindAllStringSubmatch(texts[target], -1), func(title []string) bool {
				return strings.ReplaceAll(strings.ToLower(dropped.ReplaceAllString(title[1], "")), " ", "-") == match[2]
			})
			if !disk.Exists(target) || match[2] != "" && !anchored {
				t.Errorf("%s: %s leads nowhere", path, match[0][1:])
			}
		}
	}
}
