package gate

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/approval"
	"agentbox/internal/audit"
	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/selfinstall"
	"agentbox/internal/ui"
)

// On lists what is to be done to put shims in front of every new shell.
func On(ctx context.Context, dirs config.Dirs, shell string) ([]selfinstall.Change, error) {
	rules, err := Rules(dirs)
	if err != nil {
		return nil, err
	}
	own, err := program()
	if err != nil {
		return nil, err
	}
	// A package manager's link outlasts an upgrade, and the file behind it may not.
	if onPath := proc.Find("agentbox"); filepath.IsAbs(onPath) {
		if target, _ := filepath.EvalSymlinks(onPath); target == own {
			own = onPath
		}
	}
	s := hostShims(dirs)
	names := installed(rules)
	if err := s.check(); errors.Is(err, ui.ErrNewerFormat) {
		return nil, err
	}
	startUp, err := selfinstall.GateOn(dirs, own, shell)
	return append([]selfinstall.Change{
		{What: "start the daemon", Do: func() error {
			_, err := approval.In(dirs).Start(ctx)
			return err
		}},
		{What: "put " + ui.Count(len(names), "shim") + " in " + s.dir, Do: func() error {
			for _, name := range lists.Without(s.linked(), names) {
				_ = os.Remove(filepath.Join(s.dir, name))
			}
			return s.link(names)
		}},
	}, startUp...), err
}

// Off lists what is to be done to undo On. The changes take effect in open shells too.
func Off(dirs config.Dirs) ([]selfinstall.Change, error) {
	changes, err := selfinstall.GateOff(dirs)
	s := hostShims(dirs)
	if stored, found := readShims(s.dir); found && !stored.Off || s.check() != nil {
		s.Off = true
		changes = append(changes, selfinstall.Change{What: "turn off the checks of the shims in " + s.dir, Do: s.save})
	}
	return changes, err
}

// Env returns the code for a shell's start-up. It also gives new programs a shim, and starts the daemon after a reboot.
func Env(dirs config.Dirs, fish, dryRun bool) (code string, err error) {
	s, found := readShims(os.Getenv(sessionVariable))
	if !found {
		s, found = readShims(hostShims(dirs).dir)
		if !found || s.Off {
			return "", hostShims(dirs).check()
		}
		if !dryRun {
			rules, rulesErr := Rules(dirs)
			err = errors.Join(rulesErr, s.link(installed(rules)), approval.In(dirs).WakeUnlessStopped())
		}
	}
	if fish {
		return "set -gx PATH '" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(s.dir) + "' $PATH\n", err
	}
	return prependPath(s.dir), err
}

// Status is the state of the gate on the host.
type Status struct {
	// On is what `gate on` and `gate off` set. Active is true if this process has working shims on its PATH.
	On     bool   `json:"on"`
	Active bool   `json:"active"`
	Dir    string `json:"shims_folder"`
	// Shims are the programs that have a shim. Shadowed are those among them that PATH finds elsewhere first.
	Shims    []string `json:"shims"`
	Shadowed []string `json:"shadowed"`
	Daemon   bool     `json:"daemon"`
	// Server is the ntfy server of the user's phone, if a phone is set up.
	Server  string `json:"server"`
	Seconds int    `json:"timeout_seconds"`
	Pending int    `json:"pending"`
	Rules   int    `json:"rules"`
	Audit   string `json:"audit"`
}

// ReadStatus returns the state of the gate on the host.
func ReadStatus(dirs config.Dirs) (Status, error) {
	s, found := readShims(hostShims(dirs).dir)
	status := Status{On: found && !s.Off && len(s.linked()) > 0, Shims: []string{}, Shadowed: []string{}, Audit: audit.In(dirs.State).Path()}
	if at := slices.IndexFunc(searchPath(), isShimDir); at >= 0 {
		s, found = readShims(searchPath()[at])
		status.Active = found && !s.Off && len(s.linked()) > 0
	}
	if found && !s.Off {
		status.Dir = s.dir
		status.Shims = append(status.Shims, s.linked()...)
	}
	for _, name := range status.Shims {
		if status.Active && !isShimDir(filepath.Dir(proc.Find(name))) {
			status.Shadowed = append(status.Shadowed, name)
		}
	}
	approvals := approval.In(dirs)
	_, down := approvals.Status()
	pending, _ := approvals.Pending()
	settings, settingsErr := approval.Load(dirs)
	rules, rulesErr := Rules(dirs)
	if settings.Phone != nil {
		status.Server = settings.Phone.URL
	}
	status.Daemon = down == nil
	status.Seconds = int(settings.Timeout().Seconds())
	status.Pending = len(pending)
	status.Rules = len(rules)
	return status, errors.Join(settingsErr, rulesErr, hostShims(dirs).check())
}
