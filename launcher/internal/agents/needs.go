package agents

import (
	"bufio"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
)

// Need is what a hook or an MCP server needs of a box.
type Need struct {
	// Setting names a hook's file and key. It is empty for a server.
	Setting, Server string
	// Programs are names and paths. Files are the paths of the user's files among their arguments. A path may begin with ~/.
	Programs, Files []string
}

// shellBuiltIns need no program.
var shellBuiltIns = strings.Fields(`: . [ alias break builtin cd command continue echo eval exec exit export false getopts hash kill printf pwd
	read return set shift source test trap true type ulimit umask unset wait`)

// Needs works out what commands and servers need, as far as their text tells.
func Needs(home string, commands []Command, servers []agent.MCPServer) (needs []Need) {
	for _, command := range commands {
		need := Need{Setting: command.Setting}
		for _, words := range simpleCommands(command.Line) {
			need.add(home, words)
		}
		needs = append(needs, need)
	}
	for _, server := range servers {
		need := Need{Server: server.Name}
		need.add(home, append([]string{server.Command}, server.Args...))
		needs = append(needs, need)
	}
	return needs
}

// simpleCommands returns the words of each command in a line. The home folder is ~, and any other variable stays as it is written.
func simpleCommands(line string) (commands [][]string) {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return nil
	}
	settings := &expand.Config{Env: expand.FuncEnviron(func(name string) string {
		if name == "HOME" {
			return "~"
		}
		return "$" + name
	})}
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if call, isCall := node.(*syntax.CallExpr); isCall && len(call.Args) > 0 {
			commands = append(commands, lists.Map(call.Args, func(word *syntax.Word) string {
				text, _ := expand.Literal(settings, word) // a command substitution fails, and is not run
				return text
			}))
		}
		return true
	})
	return commands
}

// plainWord leaves out what is not known before it runs, and text that may hold a secret.
var plainWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(~?/[^$\n=]+|[\w.+-]+)$`) })

func (n *Need) add(home string, words []string) {
	for i, word := range words {
		onHost := word
		if relative, inHome := strings.CutPrefix(word, "~/"); inHome {
			onHost = filepath.Join(home, relative)
		}
		switch {
		case !plainWord().MatchString(word) || slices.Contains(shellBuiltIns, word):
		case i == 0:
			n.Programs = lists.Union(n.Programs, word)
			n.Programs = lists.Union(n.Programs, interpreterOf(onHost)...)
		case path.IsAbs(onHost) && disk.IsWithin(home, onHost) && disk.Exists(onHost):
			n.Files = lists.Union(n.Files, word)
		}
	}
}

// interpreterOf returns the program that a script's first line names, if it has one.
func interpreterOf(script string) []string {
	if !path.IsAbs(script) {
		return nil
	}
	script = disk.Real(script)
	file, err := disk.OpenUntrusted(filepath.Dir(script), filepath.Base(script))
	if err != nil {
		return nil
	}
	defer file.Close()
	first, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n')
	line, isScript := strings.CutPrefix(first, "#!")
	for word := range strings.FieldsSeq(line) {
		if isScript && path.Base(word) != "env" && word[0] != '-' && plainWord().MatchString(word) {
			return []string{word}
		}
	}
	return nil
}
