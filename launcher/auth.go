package launcher

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/ui"
)

// AuthStatus says how an agent would log in. It holds no secret.
type AuthStatus struct {
	Agent string `json:"agent"`
	// Environment names the key that is set, which goes before the Saved one.
	Environment string `json:"environment,omitempty"`
	Saved       string `json:"saved,omitempty"`
	// SavedIn is "keychain", or a file.
	SavedIn string `json:"saved_in,omitempty"`
	// SafeLogin is true if safe boxes have a login of their own, and HostLogin if the others have yours.
	SafeLogin bool `json:"safe_login"`
	HostLogin bool `json:"host_login"`
}

func lookUpForAuth(name string) (agent.Agent, error) {
	found, err := agent.Lookup(name)
	if err == nil && len(found.Keys) == 0 {
		err = ui.Usage("the agent %s has no login", name).Hint("choose another with --agent")
	}
	return found, err
}

// AuthStatus reports on one agent.
func (l *Launcher) AuthStatus(name string) (AuthStatus, error) {
	of, err := lookUpForAuth(name)
	if err != nil {
		return AuthStatus{}, err
	}
	status := AuthStatus{Agent: name, SafeLogin: l.ownLogin(of) != ""}
	if at := slices.IndexFunc(of.Keys, func(key string) bool { return os.Getenv(key) != "" }); at >= 0 {
		status.Environment = of.Keys[at]
	}
	status.HostLogin = of.LoginFile(func(folder agent.Folder) string { return folder.OnHost(l.Dirs.Home) }) != ""
	saved, err := l.keys().Find(name)
	if saved != nil {
		if status.Saved, status.SavedIn = saved.Variable, l.keys().Path(name); saved.Keychain {
			status.SavedIn = "keychain"
		}
	}
	return status, err
}

// SaveKey keeps an agent's key or token. Variable may be empty.
func (l *Launcher) SaveKey(name, variable, key string) error {
	of, err := lookUpForAuth(name)
	switch key = strings.TrimSpace(strings.TrimPrefix(key, "\ufeff")); {
	case err != nil:
		return err
	case key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return ui.Usage("that is no key: it is empty, or has spaces, several lines or other characters than ASCII").Hint("give the key alone")
	case variable == "":
		variable = of.KeyFor(key)
	case !slices.Contains(of.Keys, variable):
		return ui.Usage("%s takes no key of that name", name).Hint("choose one of %s", strings.Join(of.Keys, ", "))
	}
	if l.DryRun {
		l.Streams.Say("would save it as %s for %s", variable, name)
		return nil
	}
	inKeychain, err := l.keys().Save(name, variable, key)
	if err == nil && inKeychain {
		l.Streams.Say("saved as %s for %s, in the keychain", variable, name)
	} else if err == nil {
		l.Streams.Say("saved as %s for %s, in %s: no keychain answers, and only you can read that file", variable, name, l.keys().Path(name))
	}
	return err
}

// Login runs an agent's own login in a safe box without a project. All safe boxes then have it.
func (l *Launcher) Login(ctx context.Context, request Request) (status int, err error) {
	of, err := lookUpForAuth(request.Agent)
	if err != nil {
		return 0, err
	}
	if l.DryRun {
		l.Streams.Say("would run in a box: %s", ui.Quote(append([]string{of.Binary}, of.LoginArgs...)...))
		return 0, nil
	}
	empty := *l
	empty.Dir = filepath.Join(disk.Real(l.Dirs.State), "logins", "workspace")
	if err := os.MkdirAll(empty.Dir, 0o700); err != nil {
		return 0, err
	}
	if len(request.Args) == 0 {
		request.Args = of.LoginArgs
	}
	request.Name, request.InPlace, request.NoDevcontainer, request.Safe, request.Net, request.loggingIn = "login-"+of.Name, true, true, true, gateway.ModeOpen, true
	status, err = empty.Launch(ctx, request)
	if b, openErr := empty.openNamed(context.WithoutCancel(ctx), request.Name); openErr == nil {
		if b.container == nil {
			err = errors.Join(err, b.folder.Remove())
		}
		b.close()
	}
	if err == nil && l.ownLogin(of) == "" {
		return max(status, ui.StatusFailure), ui.Fail("%s has left no login", of.Name).Hint("try again, or paste a key instead")
	} else if err == nil {
		l.Streams.Say("safe boxes now have a login for %s", of.Name)
	}
	return status, err
}

// Logout forgets an agent's saved key, and the login of the safe boxes. Yours on the host stays.
func (l *Launcher) Logout(name string) error {
	of, err := lookUpForAuth(name)
	if err != nil {
		return err
	}
	if l.DryRun {
		l.Streams.Say("would forget the saved key and the safe boxes' login for %s", name)
		return nil
	}
	errs := []error{l.keys().Remove(name), disk.RemoveAll(l.loginsDir(name))}
	for _, project := range disk.List(filepath.Join(l.Dirs.State, "safe")) {
		for _, folder := range of.Folders {
			for _, login := range folder.Logins {
				errs = append(errs, os.RemoveAll(filepath.Join(project, name, folderName(folder), login)))
			}
		}
	}
	if err = errors.Join(errs...); err == nil {
		l.Streams.Say("agentbox has no key or login for %s now", name)
	}
	return err
}
