package git

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// Config is git's configuration, in the order in which git reads it.
type Config []setting

type setting struct {
	// scope is "system", "global", "local", "worktree" or "command".
	scope string
	// key has its section and name in lower case, as git prints them.
	key, value string
}

// Config reads the user's configuration, without this package's own overrides.
func (g Git) Config(ctx context.Context) (Config, error) {
	out, err := g.runner.Output(ctx, g.command(nil, "config", "--null", "--list", "--show-scope"))
	if err != nil {
		return nil, explain(err)
	}
	config := Config{}
	for fields := range slices.Chunk(splitFields(out), 2) {
		key, value, hasValue := strings.Cut(fields[len(fields)-1], "\n")
		if !hasValue {
			value = "true"
		}
		config = append(config, setting{scope: fields[0], key: key, value: value})
	}
	return config, nil
}

// Lookup returns the value that is in force for a key, and whether there is one.
func (c Config) Lookup(key string) (value string, found bool) {
	for _, s := range slices.Backward(c) {
		if s.key == key {
			return s.value, true
		}
	}
	return "", false
}

// Get returns the value that is in force for a key, or "".
func (c Config) Get(key string) string {
	value, _ := c.Lookup(key)
	return value
}

// Bool reports whether a key is set to one of git's words for true.
func (c Config) Bool(key string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(c.Get(key)))
}

// Aliases returns the settings of the section alias, as the text of a config file.
func (c Config) Aliases() string {
	var text strings.Builder
	for _, s := range c {
		if strings.HasPrefix(s.key, "alias.") {
			text.WriteString(ConfigLines(s.key, s.value))
		}
	}
	return text.String()
}

// Subsections returns, sorted, each NAME for which section.NAME.variable is set to anything for one of the variables.
func (c Config) Subsections(section string, variables ...string) []string {
	var names []string
	for _, s := range c {
		rest, inSection := strings.CutPrefix(s.key, section+".")
		dot := strings.LastIndex(rest, ".")
		if inSection && dot >= 0 && slices.Contains(variables, rest[dot+1:]) {
			names = append(names, rest[:dot])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

var filterCommands = []string{"clean", "smudge", "process"}

// lfsCommand matches the commands that `git lfs install` writes.
var lfsCommand = regexp.MustCompile(`^git-lfs( [-\w%]+)+$`)

// Filters names the clean and smudge filters, other than Git LFS itself.
func (c Config) Filters() []string {
	names := c.Subsections("filter", filterCommands...)
	for _, variable := range filterCommands {
		if command, set := c.Lookup("filter.lfs." + variable); set && !lfsCommand.MatchString(command) {
			return names
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "lfs" })
}

// Quote writes text as git reads it in a config file or a list of paths.
func Quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}

// ConfigLines writes one setting as it stands in a config file.
func ConfigLines(key, value string) string {
	first, last := strings.Index(key, "."), strings.LastIndex(key, ".")
	header := key[:first]
	if last > first {
		header += " " + Quote(key[first+1:last])
	}
	return "[" + header + "]\n\t" + key[last+1:] + " = " + Quote(value) + "\n"
}
