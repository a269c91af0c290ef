package git

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Config is git's configuration: each key's last value. Git prints sections and names in lower case.
type Config map[string]string

// Config reads the configuration in force.
func (g Git) Config(ctx context.Context) (Config, error) {
	// Without this package's own -c options, which would hide the user's values.
	g.options = g.options[len(noHooks):]
	entries, err := g.Fields(ctx, "config", "--null", "--list")
	config := Config{}
	for _, entry := range entries {
		key, value, hasValue := strings.Cut(entry, "\n")
		if !hasValue {
			value = "true"
		}
		config[key] = value
	}
	return config, err
}

// Bool reads a switch.
func (c Config) Bool(key string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(c[key]))
}

// Filters names the clean and smudge filters, other than Git LFS itself.
func (c Config) Filters() []string {
	var names []string
	for key, command := range c {
		rest, isFilter := strings.CutPrefix(key, "filter.")
		dot := strings.LastIndex(rest, ".")
		if isFilter && dot > 0 && rest[dot:] != ".required" && (rest[:dot] != "lfs" || !strings.HasPrefix(command, "git-lfs ")) {
			names = append(names, rest[:dot])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Guarded returns a Git for trees that a box has written. There, a .gitattributes file could choose
// any filter or merge driver that the user has defined, and their commands may lie in the tree.
// Git LFS stays on, but cannot download: .lfsconfig could name any server.
func (g Git) Guarded(config Config) Git {
	overrides := map[string]string{"submodule.recurse": "false", "lfs.url": "file:///dev/null", "lfs.skipdownloaderrors": "true"}
	for _, name := range config.Filters() {
		for _, key := range []string{"clean", "smudge", "process", "required"} {
			overrides["filter."+name+"."+key] = ""
		}
	}
	for key := range config {
		if strings.HasPrefix(key, "merge.") && strings.HasSuffix(key, ".driver") {
			overrides[key] = "git merge-file -L ours -L base -L theirs %A %O %B"
		}
	}
	// Variables, because -c cannot spell a name that holds "=".
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		g = g.WithEnv(fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, overrides[key]))
		count++
	}
	return g.WithEnv(fmt.Sprint("GIT_CONFIG_COUNT=", count))
}

// Quote writes text as git reads it in a config file or a list of paths.
func Quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}
