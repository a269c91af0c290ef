package agents

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/logins"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
)

// Folders take the place of the user's own in a safe box. None lies in another, since a box could put a link in its place.
type Folders struct {
	// Home is the box's home folder, and Agent holds the agent's folders.
	Home, Agent string
	// Logins is the logins.Dir of all safe boxes. It is empty for a box that must not get that login.
	Logins string
	// Memory holds the agent's notes on the project. If it is empty, the notes stay with the box.
	Memory string
}

// SafeLogin returns a file that `auth login` has made for an agent, or "".
func SafeLogin(dirs config.Dirs, of agent.Agent) string {
	return logins.Find(logins.Dir(dirs, of.Name), of)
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
	loggingIn := p.Folders.Agent == p.Folders.Logins // that box starts with nothing
	for _, folder := range p.Agent.Folders {
		own := folder.In(p.Folders.Agent)
		errs = append(errs, os.MkdirAll(own, 0o700))
		if seed := folder.SeedWhenLoggedIn; seed.Path != "" && !loggingIn && !disk.Exists(filepath.Join(own, seed.Path)) {
			errs = append(errs, disk.Write(filepath.Join(own, seed.Path), []byte(seed.Content+"\n"), 0o600))
		}
	}
	if p.Folders.Logins != "" && !loggingIn {
		errs = append(errs, logins.Give(p.Folders.Logins, p.Folders.Agent, p.Agent))
	}
	return errors.Join(errs...)
}

// ShareRenewedLogin passes on a login that a safe box's agent has renewed, since renewing a login voids the old one.
func ShareRenewedLogin(b *box.Box) {
	own := b.Record.Container.SafeAgent
	if own == "" {
		return
	}
	if of, err := agent.Lookup(b.Host.Dirs, b.Record.Agent); err == nil {
		logins.PassOn(logins.Dir(b.Host.Dirs, of.Name), own, of)
	}
}
