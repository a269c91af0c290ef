package spec

import (
	"cmp"
	"os"
	"slices"
	"syscall"

	"agentbox/internal/config"
	"agentbox/internal/credentials"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

func (r *Resolver) readMounts() error {
	if r.Flags.loggingIn {
		return nil
	}
	if !r.Policy.NoUserSettings {
		if err := r.readDefaultMounts(); err != nil {
			return err
		}
	}
	if r.Flags.SSH && !r.Flags.Safe && !r.Policy.NoUserSettings { // otherwise --ssh is refused
		if err := r.addMount("${HOME}/.ssh:~/.ssh:ro", "--ssh"); err != nil {
			return err
		}
	}
	for _, text := range r.Flags.Mounts {
		if err := r.addMount(text, "--mount"); err != nil {
			return err
		}
	}
	for _, mount := range r.Container.Mounts {
		if disk.IsWithin(config.BoxPrivate, mount.Target) {
			return ui.Usage("%s: %s is agentbox's own folder in the box", mount.Origin, config.BoxPrivate).Hint("choose another container path")
		}
	}
	return nil
}

func (r *Resolver) readDefaultMounts() error {
	defaults, err := r.Dirs.DefaultMounts(r.Boxes.Dir)
	for _, mount := range defaults {
		if !mount.Missing() {
			r.Container.Mounts = append(r.Container.Mounts, mount)
		} else if name, inside := disk.Within(r.Boxes.Dir, mount.Source); inside && mount.Relative {
			// Unlike an optional ~/.something, this is likely meant as a volume's name or a variable.
			r.Messages.Note("%s: skipped, as the current folder has no %s", mount.Origin, name)
		}
	}
	return err
}

func (r *Resolver) addMount(text, origin string) error {
	mount, err := r.Dirs.ParseMount(text, r.Boxes.Dir, origin)
	if err != nil {
		return err
	}
	if mount.Missing() {
		return ui.Fail("%s: %s does not exist", origin, mount.Source).Hint("create it, or leave that flag out")
	}
	r.Container.Mounts = append(r.Container.Mounts, mount)
	return nil
}

// readGroups lets the box read in the user's mounts what the user can read through a secondary group.
// A hardened box gets only the groups that own the mounts, since another may stand for a privilege, as docker's does.
func (r *Resolver) readGroups() error {
	groups, err := os.Getgroups()
	for _, group := range lists.Without(groups, []int{r.Host.GID, 0}) {
		if slices.ContainsFunc(r.Container.Mounts, func(mount config.Mount) bool { return !r.Policy.Hardened || ownedBy(mount.Source, group) }) {
			r.Container.Groups = append(r.Container.Groups, group)
		}
	}
	return err
}

func ownedBy(path string, group int) bool {
	var stat syscall.Stat_t
	return syscall.Stat(path, &stat) == nil && int(stat.Gid) == group
}

func (r *Resolver) readEnv() error {
	given, err := r.givenVariables()
	if err != nil {
		return err
	}
	r.chooseAPIs(given)
	var env []config.Variable
	if !r.Policy.NoHostDetails {
		env = config.Forward("the host", slices.Concat(config.ProxyVariables, []string{"COLORTERM", "NO_COLOR", "TERM_PROGRAM"})...)
	}
	r.Command.Env = slices.Concat(env, config.Forward(r.Agent.Name, slices.Concat(r.Agent.Keys, r.Agent.Forward)...), given)
	return nil
}

// givenVariables returns those that the user names, in auto_envs.conf and with --env.
func (r *Resolver) givenVariables() (env []config.Variable, err error) {
	if !r.Policy.NoUserSettings {
		names, err := r.Dirs.ForwardedNames()
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			env = append(env, config.Forward(name.Place, name.Text)...)
		}
	}
	for _, text := range r.Flags.Env {
		variable, set, err := config.ParseVariable(text, "--env")
		if err != nil {
			return nil, err
		}
		if set {
			env = append(env, variable)
		} else {
			r.Messages.Note("--env %s is not set on the host, so the box does not get it", variable.Name)
		}
	}
	return env, nil
}

func (r *Resolver) unsetVariables(names ...string) {
	r.Command.Env = slices.DeleteFunc(r.Command.Env, func(v config.Variable) bool { return slices.Contains(names, v.Name) })
}

func (r *Resolver) hasKey() bool { return slices.ContainsFunc(r.Agent.Keys, r.hasVariable) }

// hasVariable reports whether the box gets a variable, or a placeholder for it.
func (r *Resolver) hasVariable(name string) bool {
	return r.Command.valueOf(name) != "" || hasPrefix(r.Flags.Secrets, name+"@") || r.Network.hasSecret(name)
}

// readSavedKey uses the key from `auth login` if neither a flag nor the environment has one.
func (r *Resolver) readSavedKey() error {
	if r.Flags.loggingIn {
		r.unsetVariables(r.Agent.Keys...)
		return nil
	}
	if r.hasKey() {
		return nil
	}
	keys := credentials.Keys{StateDir: r.Dirs.State}
	load := keys.Load
	if r.Boxes.DryRun { // a keychain may ask the user before it gives a value
		load = keys.Find
	}
	saved, err := load(r.Agent.Name)
	// A key for an API that is not chosen now would reach the box without a placeholder.
	if saved != nil && slices.Contains(r.Agent.Keys, saved.Variable) {
		key := config.Variable{Name: saved.Variable, Value: cmp.Or(saved.Value, "(in the keychain)"), Origin: "auth login"}
		r.Command.Env = append(r.Command.Env, key)
	}
	return err
}

func (r *Resolver) readPreStart() (err error) {
	if !r.Policy.NoUserSettings {
		r.Command.PreStart, err = r.Dirs.PreStart()
	}
	return err
}
