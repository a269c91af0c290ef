package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"agentbox/completions"
	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/preset"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish"`
	// Complete is set when a completion script asks for candidates. The words typed so far follow the --.
	Complete bool `hidden:""`
}

func (completionCmd) Help() string {
	return "source <(agentbox completion bash)\nagentbox completion fish | source"
}

func (c *completionCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if !c.Complete {
		_, err := a.Out.Write(completions.Script(c.Shell))
		return err
	}
	if len(a.tail) == 0 {
		return nil
	}
	l.Streams.Err = nil // a warning would land in the middle of the user's line
	typed, current := a.tail[:len(a.tail)-1], a.tail[len(a.tail)-1]
	var out strings.Builder
	for _, candidate := range (completer{a, l}).candidates(ctx, typed, current) {
		if strings.HasPrefix(candidate.word, current) && candidate.word == ui.EscapeLine(candidate.word) {
			fmt.Fprintf(&out, "%s\t%s\n", candidate.word, candidate.help)
		}
	}
	_, err := a.Out.WriteString(out.String())
	return err
}

type candidate struct{ word, help string }

func plain(words ...string) []candidate {
	candidates := make([]candidate, len(words))
	for i, word := range words {
		candidates[i].word = word
	}
	return candidates
}

type completer struct {
	app      *app
	launcher *launcher.Launcher
}

func (c completer) candidates(ctx context.Context, typed []string, current string) []candidate {
	if slices.Contains(typed, "--") {
		return plain(c.paths(current)...)
	}
	root := c.app.model
	command, rest := descend(root, typed)
	atRoot := command == root
	if atRoot {
		command = child(root, "start")
	}
	flags := flagsOf(command)
	if len(typed) > 0 {
		if found, needsValue := flags.read(typed[len(typed)-1]); needsValue {
			return c.values(ctx, found[len(found)-1].flag.Value, current)
		}
	}
	if strings.HasPrefix(current, "-") {
		return c.flags(ctx, flags, current)
	}

	before, _ := flags.scan(rest, commandLine)
	arguments := slices.DeleteFunc(before.rest, func(word string) bool { return strings.HasPrefix(word, "-") })
	var candidates []candidate
	if len(arguments) == 0 {
		candidates = subcommands(command)
		if atRoot {
			candidates = slices.DeleteFunc(subcommands(root), func(c candidate) bool { return c.word == importWord })
			candidates = append(candidates, plain(c.launcher.ImportNames()...)...)
		}
	}
	for i, argument := range visible(command.Positional) {
		if i == len(arguments) || argument.IsSlice() {
			candidates = append(candidates, slices.DeleteFunc(c.values(ctx, argument, current), func(value candidate) bool {
				return atRoot && isReserved(value.word)
			})...)
		}
	}
	return candidates
}

func subcommands(node *kong.Node) (candidates []candidate) {
	for _, sub := range node.Children {
		candidates = append(candidates, candidate{sub.Name, sub.Help})
	}
	return candidates
}

func (c completer) flags(ctx context.Context, flags flagSet, current string) []candidate {
	if name, value, hasValue := strings.Cut(current, "="); hasValue {
		found, takesValue := flags.read(name)
		if !takesValue {
			return nil
		}
		values := c.values(ctx, found[0].flag.Value, value)
		for i := range values {
			values[i].word = name + "=" + values[i].word
		}
		return values
	}
	candidates := []candidate{{"--help", "show help"}}
	for _, flag := range flags {
		if flag.Hidden {
			continue
		}
		for _, name := range append([]string{flag.Name}, flag.Aliases...) {
			candidates = append(candidates, candidate{"--" + name, flag.Help})
		}
		// Opposites would double the list, so they are offered only when the user is clearly typing one.
		if name := opposite(flag); name != "" && len(current) > len("--n") {
			candidates = append(candidates, candidate{"--" + name, "undo --" + flag.Name})
		}
	}
	return candidates
}

func (c completer) values(ctx context.Context, value *kong.Value, current string) []candidate {
	switch value.Tag.Get("complete") {
	case "agents":
		return plain(agent.Names(c.app.dirs)...)
	case "boxes":
		return plain(c.launcher.Names(ctx)...)
	case "imports":
		return plain(c.launcher.ImportNames()...)
	case "branches":
		return plain(c.branches(ctx, value.Flag != nil)...)
	case "commands":
		return subcommands(c.app.model)
	case "paths":
		return plain(c.paths(current)...)
	case "presets":
		return plain(preset.Names()...)
	case "settings":
		return plain(editableNames()...)
	}
	if value.Enum != "" {
		return plain(value.EnumSlice()...)
	}
	return nil
}

// branches lists local and remote branches. A remote branch is origin/NAME if withRemote is true, and otherwise NAME.
func (c completer) branches(ctx context.Context, withRemote bool) []string {
	refs, _ := git.In(c.launcher.Runner, c.launcher.Dir).Refs(ctx, "refs/heads", "refs/remotes")
	var names []string
	for _, ref := range refs {
		name, remote := strings.CutPrefix(ref.Name, git.Remotes)
		if remote && !withRemote {
			_, name, _ = strings.Cut(name, "/")
		}
		name = strings.TrimPrefix(name, git.Heads)
		if filepath.Base(name) != "HEAD" {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (c completer) paths(current string) []string {
	dir, prefix := filepath.Split(current)
	expanded := c.app.dirs.Expand(dir+".", c.app.dirs.Home)
	entries, _ := os.ReadDir(expanded)
	var paths []string
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasPrefix(name, prefix) || prefix == "" && name[0] == '.' {
			continue
		}
		if disk.IsDir(filepath.Join(expanded, name)) {
			name += "/"
		}
		paths = append(paths, dir+name)
	}
	return paths
}
