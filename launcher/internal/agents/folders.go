package agents

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
)

// Folders take the place of the user's own in a safe box. None lies in another, since a box could put a link in its place.
type Folders struct {
	// Home is the box's home folder, and Agent holds the agent's folders.
	Home, Agent string
	// Logins holds the login that all safe boxes share. No box mounts it, except the one that logs in.
	// It is empty for a box that must not get that login.
	Logins string
	// Memory holds the agent's notes on the project. If it is empty, the notes stay with the box.
	Memory string
}

// LoginsDir holds the login of the safe boxes for one agent.
func LoginsDir(dirs config.Dirs, agentName string) string {
	return filepath.Join(dirs.State, "logins", agentName)
}

// FolderIn returns where one of an agent's folders is, within Folders.Agent or Folders.Logins.
func FolderIn(dir string, folder agent.Folder) string {
	return filepath.Join(dir, strings.ReplaceAll(folder.Path, "/", "_"))
}

// SafeLogin returns a file that `auth login` has made for an agent, or "".
func SafeLogin(dirs config.Dirs, of agent.Agent) string {
	return of.LoginFile(func(folder agent.Folder) string { return FolderIn(LoginsDir(dirs, of.Name), folder) })
}

// PrepareUsersFolders is the operation that makes the agent's folders in the user's home.
type PrepareUsersFolders struct {
	Agent  agent.Agent
	HasKey bool
}

func (PrepareUsersFolders) Describe() []string { return nil }

func (p PrepareUsersFolders) Apply(_ context.Context, t *apply.Target) error {
	return p.Agent.PrepareFolders(t.Box.Host.Dirs.Home, p.HasKey)
}

// PrepareFolders is the operation that makes a safe box's folders, and gives them the shared login.
type PrepareFolders struct {
	apply.HostOnly
	Agent   agent.Agent
	Folders Folders
}

func (PrepareFolders) Describe() []string { return nil }

func (p PrepareFolders) Apply(context.Context, *apply.Target) error {
	errs := []error{os.MkdirAll(p.Folders.Home, 0o700)}
	for _, folder := range p.Agent.Folders {
		own, shared := FolderIn(p.Folders.Agent, folder), FolderIn(p.Folders.Logins, folder)
		errs = append(errs, os.MkdirAll(own, 0o700))
		if own == shared { // the box that logs in starts with nothing
			continue
		}
		if seed := folder.SeedWhenLoggedIn; seed.Path != "" && !disk.Exists(filepath.Join(own, seed.Path)) {
			errs = append(errs, disk.Write(filepath.Join(own, seed.Path), []byte(seed.Content+"\n"), 0o600))
		}
		if p.Folders.Logins == "" {
			continue
		}
		for _, name := range folder.Logins {
			errs = append(errs, copyIfNewer(shared, own, name))
		}
		if name := folder.LoginChoice; name != "" && !disk.Exists(filepath.Join(own, name)) {
			errs = append(errs, copyIfNewer(shared, own, name))
		}
	}
	return errors.Join(errs...)
}

// copyIfNewer copies a login, with its time, between two folders that boxes have written. It passes over a file that is no login.
func copyIfNewer(from, to, name string) error {
	content, modified, valid := readLogin(from, name)
	if target, err := os.Lstat(filepath.Join(to, name)); !valid || err == nil && !modified.After(target.ModTime()) {
		return nil
	}
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(disk.Write(filepath.Join(to, name), content, 0o600), root.Chtimes(name, modified, modified))
}

func readLogin(dir, name string) (content []byte, modified time.Time, valid bool) {
	info, err := os.Lstat(filepath.Join(dir, name))
	// With a time in the future, the file would win over every later login.
	if err != nil || info.ModTime().After(time.Now().Add(time.Minute)) {
		return nil, time.Time{}, false
	}
	content, err = disk.ReadUntrusted(dir, name, 1<<20)
	return content, info.ModTime(), err == nil && (!strings.HasSuffix(name, ".json") || json.Valid(content))
}

// ShareRenewedLogin passes on a login that a safe box's agent has renewed, since renewing a login voids the old one.
func ShareRenewedLogin(b *box.Box) {
	of, err := agent.Lookup(b.Host.Dirs, b.Record.Agent)
	if err != nil || b.Record.Container.SafeAgent == "" {
		return
	}
	for _, folder := range of.Folders {
		shared := FolderIn(LoginsDir(b.Host.Dirs, of.Name), folder)
		for _, name := range folder.Logins {
			// A file of variables is not passed on, as it could make another project's agent run something.
			if strings.HasSuffix(name, ".json") && disk.Exists(filepath.Join(shared, name)) {
				_ = copyIfNewer(FolderIn(b.Record.Container.SafeAgent, folder), shared, name)
			}
		}
	}
}
