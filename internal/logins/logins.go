// Package logins keeps the one login that all safe boxes have for an agent. Only the agent ever renews it.
//
// Renewing a login voids the old one. An agent that can keep its login apart from its settings gets the same folder in every box,
// and does its own locking there. Any other agent gets a copy, and a renewed copy is passed on.
package logins

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
)

// Dir holds the agent's folders of the box that logs in. No other box mounts those.
func Dir(dirs config.Dirs, agentName string) string {
	return filepath.Join(dirs.State, "logins", agentName)
}

// Shared returns the folder in Dir that has the current login.
func Shared(dir string, folder agent.Folder) string {
	if folder.LoginVariable != "" {
		return folder.In(filepath.Join(dir, "shared"))
	}
	return folder.In(dir)
}

// Find returns a file that `auth login` has made in Dir, or "".
func Find(dir string, of agent.Agent) string {
	return of.LoginFile(func(folder agent.Folder) string { return folder.In(dir) })
}

// Give copies the login from Dir into a box's own agent folders, unless those have a newer one.
func Give(dir, own string, of agent.Agent) error {
	var errs []error
	for _, folder := range of.Folders {
		shared := Shared(dir, folder)
		for _, name := range folder.Logins {
			if shared != folder.In(dir) {
				errs = append(errs, copyIfNewer(folder.In(dir), shared, name))
			}
			errs = append(errs, copyIfNewer(shared, folder.In(own), name))
		}
		if name := folder.LoginChoice; name != "" && !disk.Exists(filepath.Join(folder.In(own), name)) {
			errs = append(errs, copyIfNewer(folder.In(dir), folder.In(own), name))
		}
	}
	return errors.Join(errs...)
}

// PassOn takes over a login that a box's agent has renewed. It leaves out whatever could make another box's agent run something:
// a file of variables, a file of settings, and a login whose watched keys have changed.
func PassOn(dir, own string, of agent.Agent) {
	for _, folder := range of.Folders {
		shared := Shared(dir, folder)
		for _, name := range folder.Logins {
			if !strings.HasSuffix(name, ".json") || name == folder.LoginChoice {
				continue
			}
			renewed, isNewer := readIfNewer(folder.In(own), shared, name)
			if !isNewer {
				continue
			}
			current, err := disk.ReadUntrusted(shared, name, maxLoginSize)
			changesWatched := func(watched agent.Selection) bool {
				return slices.Contains(watched.Paths, name) && agent.SettingsDiffer(name, watched.Keys, current, renewed.content)
			}
			if err == nil && !slices.ContainsFunc(folder.Watched, changesWatched) {
				_ = renewed.write(shared, name)
			}
		}
	}
}

// Reset forgets what the boxes have made of the login, after the user has logged in anew.
func Reset(dir string, of agent.Agent) error {
	var errs []error
	for _, folder := range of.Folders {
		if folder.LoginVariable == "" {
			continue
		}
		for _, name := range folder.Logins {
			shared := Shared(dir, folder)
			errs = append(errs, os.RemoveAll(filepath.Join(shared, name)), copyIfNewer(folder.In(dir), shared, name))
		}
	}
	return errors.Join(errs...)
}

// KeepCurrent exchanges renewed logins between a running box and the others, until ctx ends. It returns at once for a box without such a login.
func KeepCurrent(ctx context.Context, dirs config.Dirs, boxID string) {
	const interval = 500 * time.Millisecond
	record, _ := state.Store{Dir: dirs.State}.Box(boxID).Load()
	if record == nil || record.Container == nil || record.Container.SafeAgent == "" {
		return
	}
	of, err := agent.Lookup(dirs, record.Agent)
	dir, own := Dir(dirs, of.Name), record.Container.SafeAgent
	if err != nil || Find(dir, of) == "" {
		return
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			PassOn(dir, own, of)
			_ = Give(dir, own, of)
		}
	}
}
