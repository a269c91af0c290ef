package git

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
)

// noHooks turns off the programs that git starts by itself. A hook may lie in a tree that a box has written.
var noHooks = []string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}

// hookless are the subcommands that change no reference and no index, so that git has no hook to fire for them.
var hookless = []string{
	"cat-file", "check-attr", "check-ignore", "config", "diff-tree", "for-each-ref", "hash-object", "index-pack",
	"ls-files", "ls-tree", "merge-base", "pack-objects", "rev-list", "rev-parse", "show-ref", "var", "version",
}

// WithoutConfiguredHooks also turns off the hooks that git 2.54 and later take from the configuration. Git 2.54 has no switch
// for all of them, so each is named. Each subcommand that could fire a hook calls this by itself; a caller that runs several
// can call it first, so that the configuration is read only once.
func (g Git) WithoutConfiguredHooks(ctx context.Context) (Git, error) {
	if g.hooksOff {
		return g, nil
	}
	config, err := g.Config(ctx)
	for _, name := range config.Subsections("hook", "event") {
		g = g.overriding("hook."+name+".event", "") // an empty value clears the hook's events
	}
	g.hooksOff = true
	return g, err
}

// overriding gives a setting a value that wins over every config file.
func (g Git) overriding(key, value string) Git {
	g.overrides = slices.Concat(g.overrides, Config{{key: key, value: value}})
	return g
}

// overrideVariables passes the overrides in variables, because -c cannot spell a name that holds "=".
func (g Git) overrideVariables() (env []string) {
	if len(g.overrides) == 0 {
		return nil
	}
	count := 0
	if g.seal == nil { // the user's own variables of this kind stay in force
		count, _ = strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	}
	for _, s := range g.overrides {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, s.value))
		count++
	}
	return append(env, fmt.Sprint("GIT_CONFIG_COUNT=", count))
}
