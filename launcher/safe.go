package launcher

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// safeDirs are the folders of a project's safe boxes. None lies in another: a box could put a link in its place.
type safeDirs struct {
	home string
	// agent is the project's own, and logins is shared by all safe boxes, none of which mounts it. An imported box has none.
	agent, logins string
}

func (l *Launcher) loginsDir(name string) string { return filepath.Join(l.Dirs.State, "logins", name) }

func folderName(folder agent.Folder) string { return strings.ReplaceAll(folder.Path, "/", "_") }

// ownLogin returns a file that `auth login` has made for an agent, or "".
func (l *Launcher) ownLogin(of agent.Agent) string {
	return of.LoginFile(func(folder agent.Folder) string { return filepath.Join(l.loginsDir(of.Name), folderName(folder)) })
}

// readSafe refuses what --safe cannot go with.
func (l *Launcher) readSafe(in *inputs) error {
	if !in.Safe || in.Visit != nil {
		return nil
	}
	if flags := chosenFlags(map[string]bool{"--privileged": in.Privileged, "--ssh": in.SSH, "--mount-docker-socket": in.DockerSocket}); len(flags) > 0 {
		return ui.Usage("--safe cannot go with %s", strings.Join(flags, " or ")).Hint("leave it out, or add --no-%s if it is in default-flags", flags[0][2:])
	}
	var mounts []config.Mount
	for _, mount := range in.mounts {
		source, ssh := disk.Real(mount.Source), disk.Real(filepath.Join(l.Dirs.Home, ".ssh"))
		_, inSSH := disk.Within(ssh, source)
		_, holdsSSH := disk.Within(source, ssh)
		switch info, err := os.Stat(source); {
		case !inSSH && !holdsSSH && (err != nil || info.Mode().Type() != os.ModeSocket):
			mounts = append(mounts, mount)
		case mount.Origin == "--mount":
			return ui.Usage("--safe cannot go with a mount of %s, which is a socket or has your SSH keys", mount.Source).Hint("leave that mount out")
		default:
			in.note("%s: skipped under --safe, as it is a socket or has your SSH keys", mount.Origin)
		}
	}
	project := l.safeHome(in.identity)
	in.mounts, in.safe = mounts, &safeDirs{home: filepath.Join(project, "home"), agent: filepath.Join(project, in.agent.Name), logins: l.loginsDir(in.agent.Name)}
	if in.loggingIn {
		in.safe.agent = in.safe.logins
	} else if in.Job != nil { // the driver writes settings there, and tasks run side by side
		in.safe.agent = l.store().Box(in.identity.ID).Path("agent-" + in.agent.Name)
	}
	return nil
}

// safeHome holds what a project's safe boxes share.
func (l *Launcher) safeHome(id state.Identity) string {
	return filepath.Join(l.Dirs.State, "safe", disk.HashName(cmp.Or(id.Repository, id.Project)))
}

func (l *Launcher) checkSafeLogin(in *inputs) error {
	if in.Safe && in.Visit == nil && in.agent.Name != agent.None && !in.NoAutostart && !in.loggingIn && !in.hasKey() && l.ownLogin(in.agent) == "" {
		return ui.Fail("a safe box does not get your login for %s, and has no key or login of its own", in.agent.Name).
			Hint("run `agentbox auth login --agent %s`, or set %s", in.agent.Name, in.agent.Keys[0])
	}
	return nil
}

func (p *planner) planSafe() {
	p.plan.Hardened = true
	if p.dev != nil { // a volume starts out with what the image has there
		p.mount(runtime.Mount{Type: "volume", Target: p.devFacts().Home})
	} else {
		p.mount(runtime.Mount{Source: p.safe.home, Target: config.BoxHome})
	}
}

// mountSafeInstall mounts read-only the parts that hold the agent, and leaves the rest of ~/.local writable.
func (p *planner) mountSafeInstall() {
	npm, local := agent.Parts[0], agent.Parts[1]
	dir := cmp.Or(p.install.Dir, p.agent.Cache(p.dirs.Cache).Dir)
	p.mount(runtime.Mount{Source: filepath.Join(dir, npm.Name), Target: npm.Target, ReadOnly: true})
	switch {
	case !strings.HasPrefix(p.install.Program, local.Target+"/"):
	case p.devFacts().Home != config.BoxHome:
		p.mount(runtime.Mount{Source: filepath.Join(dir, local.Name), Target: local.Target, ReadOnly: true})
	default:
		for _, source := range append(disk.List(filepath.Join(dir, local.Name, "share")), filepath.Join(dir, local.Name, "bin")) {
			if name, _ := disk.Within(filepath.Join(dir, local.Name), source); disk.IsDir(source) && !hasLink(filepath.Join(dir, local.Name), name) {
				p.mount(runtime.Mount{Source: source, Target: path.Join(local.Target, name), ReadOnly: true})
			}
		}
	}
}

// prepareSafeFolders makes the project's folders, and gives them the shared login.
func (s *launch) prepareSafeFolders() error {
	dirs := s.in.safe
	errs := []error{os.MkdirAll(dirs.home, 0o700)}
	for _, folder := range s.in.agent.Folders {
		own, shared := filepath.Join(dirs.agent, folderName(folder)), filepath.Join(dirs.logins, folderName(folder))
		errs = append(errs, os.MkdirAll(own, 0o700))
		if s.in.loggingIn {
			continue
		}
		if seed := folder.SeedWhenLoggedIn; seed.Path != "" && !disk.Exists(filepath.Join(own, seed.Path)) {
			errs = append(errs, disk.Write(filepath.Join(own, seed.Path), []byte(seed.Content+"\n"), 0o600))
		}
		if dirs.logins == "" {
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

// copyIfNewer copies a file between two folders that boxes have written, with its time.
func copyIfNewer(from, to, name string) error {
	source, err := os.Lstat(filepath.Join(from, name))
	if target, targetErr := os.Lstat(filepath.Join(to, name)); err != nil || targetErr == nil && !source.ModTime().After(target.ModTime()) {
		return nil
	}
	content, err := disk.ReadUntrusted(from, name, 1<<20)
	// With a time in the future it would win over every later login.
	if err != nil || source.ModTime().After(time.Now().Add(time.Minute)) || strings.HasSuffix(name, ".json") && !json.Valid(content) {
		return nil // what is no login stays where it is
	}
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(disk.Write(filepath.Join(to, name), content, 0o600), root.Chtimes(name, source.ModTime(), source.ModTime()))
}

// returnLogin passes on a login that the agent has renewed, since renewing it voids the old one.
func (b *box) returnLogin() {
	of, err := agent.Lookup(b.record.Agent)
	if err != nil || b.record.Container.SafeAgent == "" {
		return
	}
	for _, folder := range of.Folders {
		shared := filepath.Join(b.loginsDir(of.Name), folderName(folder))
		for _, name := range folder.Logins {
			// Not a file of variables, which could make another project's agent run something.
			if strings.HasSuffix(name, ".json") && disk.Exists(filepath.Join(shared, name)) {
				_ = copyIfNewer(filepath.Join(b.record.Container.SafeAgent, folderName(folder)), shared, name)
			}
		}
	}
}
