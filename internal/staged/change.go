// Package staged runs commands and agents on a throwaway layer, reports what they did, and applies or drops it.
package staged

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"agentbox/internal/changes"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// change is a locked box with all that its run did.
type change struct {
	*launcher.Staged
	l     *launcher.Launcher
	list  []changes.Change
	hosts []Host
}

// open locks a staged box and reads its network log. It refuses a box whose command still runs.
func open(ctx context.Context, l *launcher.Launcher, name string) (*change, error) {
	box, err := l.OpenStaged(ctx, name)
	if err != nil {
		return nil, err
	}
	c := &change{Staged: box, l: l}
	if box.Live {
		box.Close()
		problem := ui.Fail("box %s is still running", box.Record.Name).
			Hint("join it with `agentbox attach %[1]s`, or end it with `agentbox stop %[1]s`", c.name())
		return nil, stillRunningError{problem, box.Record.Stage.Run}
	}
	c.hosts = hostsOf(l, box.Record.ID, box.Record.Stage.Observed)
	return c, nil
}

// stillRunningError is the error of open for a box whose command still runs. run is the id of that run.
type stillRunningError struct {
	error
	run string
}

func (r stillRunningError) Unwrap() error { return r.error }

// openPending opens a staged box, and reads the changes in its layer.
func openPending(ctx context.Context, l *launcher.Launcher, name string) (*change, error) {
	c, err := open(ctx, l, name)
	if err != nil {
		return nil, err
	}
	if err := c.read(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *change) read(ctx context.Context) (err error) {
	if !c.Record.Pending() {
		return ui.Fail("box %s has no pending change: %s", c.Record.Name, c.stage().Closed).Hint("`agentbox rm %s` removes it", c.name())
	}
	defer c.l.Streams.SayIfSlow("looking at what changed")()
	c.list, err = c.Changes(ctx)
	if c.isSession() { // The .git in an agent's layer is agentbox's, and no part of the agent's work.
		c.list = slices.DeleteFunc(c.list, func(change changes.Change) bool { return change.Path == ".git" })
	}
	return err
}

func (c *change) stage() *state.Stage { return c.Record.Stage }
func (c *change) name() string        { return ui.Quote(c.Record.Name) }
func (c *change) isSession() bool     { return c.stage().Purpose == state.StagedSession }
func (c *change) failed() bool        { return c.Record.ExitStatus == nil || *c.Record.ExitStatus != 0 }

// untrusted lists the hosts that a command has reached on an open network, and that the allowlist would have blocked.
func (c *change) untrusted() (names []string) {
	for _, host := range c.hosts {
		if host.Class == Unexpected && !c.isSession() {
			names = append(names, host.String())
		}
	}
	return names
}

// drop closes the change without applying it. If the run has reached an untrusted host, drop also empties the download cache,
// which may hold something from that host.
func (c *change) drop(ctx context.Context, why string, keep bool) error {
	if err := c.Finish(ctx, why, keep); err != nil || len(c.untrusted()) == 0 || c.l.DryRun {
		return err
	}
	return disk.RemoveAll(c.stage().Cache)
}

// Write is something written outside the project.
type Write struct {
	Path  string `json:"path"`
	Type  string `json:"type"`
	Mode  string `json:"mode"`
	Bytes int64  `json:"bytes"`
	// Expected says why the write is harmless. It is empty for a write that is a finding.
	Expected string `json:"expected,omitempty"`
}

// usualWrites are patterns for the paths, with what lies below them, that the toolchains themselves write.
var usualWrites = map[string]string{
	preset.Scratch:                                        "temporary files",
	config.BoxHome + "/.config/go/telemetry":              "Go's own counters",
	config.BoxHome + "/.bash_history":                     "the shell's history",
	config.BoxHome + "/.local/state/pnpm/pnpm-state.json": "pnpm's update check",
	"/tmp/pnpm-store-operation-locks-*/*.lock":            "pnpm's locks",
}

// whyUsual describes a path that matches usualWrites. It returns "" for any other path.
func whyUsual(name string) string {
	for ; len(name) > 1; name = path.Dir(name) {
		for pattern, why := range usualWrites {
			if matches, _ := path.Match(pattern, name); matches {
				return why
			}
		}
	}
	return ""
}

// outside lists the writes outside the project, the unexpected ones first. whole is false if the box did not finish the list.
func (c *change) outside() (list []Write, whole bool) {
	writes, whole := c.Writes()
	slices.SortFunc(writes, func(a, b guestfiles.Write) int { return strings.Compare(a.Path, b.Path) })
	list, usual := []Write{}, []Write{}
	for _, write := range writes {
		entry := Write{Path: write.Path, Type: (&changes.Entry{Mode: write.Mode}).Type(), Mode: changes.Octal(write.Mode), Bytes: write.Size}
		entry.Expected = whyUsual(write.Path)
		if write.Mode.Type() == fs.ModeDir && entry.Expected == "" {
			entry.Bytes = 0
		}
		if entry.Expected == "" {
			list = append(list, entry)
		} else {
			usual = append(usual, entry)
		}
	}
	return append(list, usual...), whole
}
