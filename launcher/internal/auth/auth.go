// Package auth is `agentbox auth`: the saved keys of agents, and the login that safe boxes share.
package auth

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/credentials"
	"agentbox/internal/disk"
	"agentbox/internal/logins"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
)

// Status says how an agent would log in. It holds no secret.
type Status struct {
	Agent string `json:"agent"`
	// Environment names the key that is set, which goes before the Saved one.
	Environment string `json:"environment,omitempty"`
	Saved       string `json:"saved,omitempty"`
	// SavedIn is "keychain", or a file.
	SavedIn string `json:"saved_in,omitempty"`
	// SafeLogin is true if safe boxes have a login of their own, and HostLogin if the other boxes have the user's.
	SafeLogin bool `json:"safe_login"`
	HostLogin bool `json:"host_login"`
}

// Handler manages the keys and logins on a host.
type Handler struct{ Host *box.Host }

func (h Handler) keys() credentials.Keys { return credentials.Keys{StateDir: h.Host.Dirs.State} }

func (h Handler) lookUp(name string) (agent.Agent, error) {
	found, err := agent.Lookup(h.Host.Dirs, name)
	if err == nil && !found.LogsIn() {
		err = ui.Usage("the agent %s has no login", name).Hint("choose another with --agent")
	}
	return found, err
}

// Status reports on one agent.
func (h Handler) Status(name string) (Status, error) {
	of, err := h.lookUp(name)
	if err != nil {
		return Status{}, err
	}
	of = of.WithAPIsChosenBy(os.Environ())
	dirs := h.Host.Dirs
	status := Status{Agent: name, SafeLogin: agents.SafeLogin(dirs, of) != ""}
	if at := slices.IndexFunc(of.Keys, func(key string) bool { return os.Getenv(key) != "" }); at >= 0 {
		status.Environment = of.Keys[at]
	}
	status.HostLogin = of.LoginFile(func(folder agent.Folder) string { return folder.OnHost(dirs.Home) }) != ""
	saved, err := h.keys().Find(name)
	if saved == nil {
		return status, err
	}
	status.Saved, status.SavedIn = saved.Variable, h.keys().Path(name)
	if saved.Keychain {
		status.SavedIn = "keychain"
	}
	return status, err
}

// SaveKey keeps an agent's key or token. Variable may be empty.
func (h Handler) SaveKey(name, variable, key string) error {
	of, err := h.lookUp(name)
	if err != nil {
		return err
	}
	key = strings.TrimSpace(strings.TrimPrefix(key, "\ufeff"))
	switch {
	case key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return ui.Usage("that is not a valid key: it is empty, or has spaces, several lines or non-ASCII characters").Hint("give the key alone")
	case len(of.Keys) == 0:
		return ui.Usage("%s takes no key", name).Hint("run `agentbox auth login --agent %s --in-box`", name)
	case variable == "":
		variable = of.KeyFor(key)
	case !slices.Contains(of.SavableKeys(), variable):
		return ui.Usage("%s takes no key of that name", name).Hint("choose one of %s", strings.Join(of.SavableKeys(), ", "))
	}
	streams := h.Host.Streams
	if h.Host.DryRun {
		streams.Say("would save it as %s for %s", variable, name)
		return nil
	}
	inKeychain, err := h.keys().Save(name, variable, key)
	if err != nil {
		return err
	}
	if inKeychain {
		streams.Say("saved as %s for %s, in the keychain", variable, name)
	} else {
		streams.Say("saved as %s for %s, in %s: no keychain is available, and only you can read that file", variable, name, h.keys().Path(name))
	}
	return nil
}

// Login runs an agent's own login in a safe box without a project. All safe boxes then have that login.
func (h Handler) Login(ctx context.Context, request spec.Request) (int, error) {
	of, err := h.lookUp(request.Agent)
	if err != nil {
		return 0, err
	}
	host := *h.Host
	if host.DryRun {
		host.Streams.Say("would run in a box: %s", ui.Quote(append([]string{of.Binary}, of.LoginArgs...)...))
		return 0, nil
	}
	host.Dir = filepath.Join(disk.Real(host.Dirs.State), "logins", "workspace")
	if err := os.MkdirAll(host.Dir, 0o700); err != nil {
		return 0, err
	}
	request.Name, request.InPlace = "login-"+of.Name, true
	if len(request.Args) == 0 {
		request.Args = of.LoginArgs
	}
	result, err := launch.Launcher{Host: &host}.Launch(ctx, spec.ForLogin(request))
	if err = errors.Join(err, removeEnded(context.WithoutCancel(ctx), &host, request.Name)); err != nil {
		return result.Status, err
	}
	if agents.SafeLogin(host.Dirs, of) == "" {
		return max(result.Status, ui.StatusFailure), ui.Fail("%s ended without saving a login", of.Name).Hint("try again, or paste a key instead")
	}
	if result.Status == 0 {
		err = logins.Reset(logins.Dir(host.Dirs, of.Name), of)
	}
	host.Streams.Say("safe boxes now have a login for %s", of.Name)
	return result.Status, err
}

// removeEnded removes the box that has logged in, unless it still has a container.
func removeEnded(ctx context.Context, host *box.Host, name string) error {
	b, err := session.Boxes{Host: host}.OpenNamed(ctx, name)
	if err != nil {
		return nil // a launch that has failed leaves no box
	}
	defer b.Unlock()
	if b.Container != nil {
		return nil
	}
	return b.Folder.Remove()
}

// Logout forgets an agent's saved key, and the login of the safe boxes. The user's own login on the host stays.
func (h Handler) Logout(name string) error {
	of, err := h.lookUp(name)
	if err != nil {
		return err
	}
	if h.Host.DryRun {
		h.Host.Streams.Say("would forget the saved key and the safe boxes' login for %s", name)
		return nil
	}
	errs := []error{h.keys().Remove(name), disk.RemoveAll(logins.Dir(h.Host.Dirs, name))}
	for _, project := range disk.List(filepath.Join(h.Host.Dirs.State, "safe")) {
		for _, folder := range of.Folders {
			for _, login := range folder.Logins {
				errs = append(errs, os.RemoveAll(filepath.Join(folder.In(filepath.Join(project, name)), login)))
			}
		}
	}
	if err = errors.Join(errs...); err == nil {
		h.Host.Streams.Say("agentbox has no key or login for %s now", name)
	}
	return err
}
