package spec

import (
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/logins"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/mailbox"
)

// applyLogin makes the box of `auth login` a safe one with an open network, and with nothing of the user's.
func (r *Resolver) applyLogin() {
	if r.Flags.loggingIn {
		r.Flags.NoDevcontainer, r.Flags.Safe, r.Flags.Net = true, true, gateway.ModeOpen
	}
}

// applyTask makes an attempt at a task a detached, safe session. It refuses what an unattended box cannot go with.
func (r *Resolver) applyTask() error {
	flags := &r.Flags
	if flags.Job == nil {
		return nil
	}
	if given := Given(map[string]bool{
		"--use-stash": flags.UseStash, "--no-git-worktree": flags.InPlace, "--keep-container": flags.Keep,
		"--no-autostart": flags.NoAutostart, "--learn": flags.Learn, "--history none": flags.History < 0,
	}); len(given) > 0 {
		return ui.Usage("a task cannot go with %s", strings.Join(given, " or ")).Hint("leave that out")
	}
	if r.Agent.Name == agent.None && len(flags.Args) == 0 {
		return ui.Usage("with --agent none, a task needs a command after --").Hint("it gets the prompt on its standard input")
	}
	flags.Safe, flags.Detach, flags.SkipPermissions = true, true, true
	r.Policy.NoUserSettings, r.Policy.Exclusive, r.Policy.MayRunElsewhere = true, true, true
	r.Command.Task, r.Command.SetUp = flags.Job, mailbox.ChangeDir(flags.Job.Dir)
	return nil
}

// applySafe sets the policy of a safe box, and refuses what would undo that policy.
func (r *Resolver) applySafe() error {
	flags := r.Flags
	if !flags.Safe {
		return nil
	}
	given := Given(map[string]bool{
		"--privileged": flags.Privileged, "--ssh": flags.SSH, "--mount-docker-socket": flags.DockerSocket, "--sudo": flags.Sudo,
	})
	if len(given) > 0 {
		return ui.Usage("--safe cannot go with %s", strings.Join(given, " or ")).
			Hint("leave it out, or add --no-%s if it is in default-flags", strings.TrimPrefix(given[0], "--"))
	}
	r.Policy.Hardened, r.Policy.Limited, r.Policy.NoHostAccess = true, true, true
	if r.Policy.Folders == nil {
		r.Policy.Folders = r.safeFolders()
	}
	return r.dropUnsafeMounts()
}

func (r *Resolver) safeFolders() *agents.Folders {
	project := r.Boxes.SafeDir(r.Box)
	folders := &agents.Folders{
		Home: filepath.Join(project, "home"), Agent: filepath.Join(project, r.Agent.Name), Logins: logins.Dir(r.Dirs, r.Agent.Name),
		Memory: filepath.Join(project, r.Agent.Name+".memory"),
	}
	switch {
	case r.Flags.loggingIn:
		folders.Agent, folders.Memory = folders.Logins, ""
	case r.Flags.Job != nil: // the guest writes settings there, and tasks run side by side
		folders.Agent = r.Boxes.Store().Box(r.Box.ID).Path("agent-" + r.Agent.Name)
	}
	return folders
}

// dropUnsafeMounts skips a default mount of a socket or of the user's SSH keys, and refuses such a --mount.
func (r *Resolver) dropUnsafeMounts() error {
	var kept []config.Mount
	ssh := disk.Real(filepath.Join(r.Dirs.Home, ".ssh"))
	for _, mount := range r.Container.Mounts {
		source := disk.Real(mount.Source)
		info, err := os.Stat(source)
		isSocket := err == nil && info.Mode().Type() == os.ModeSocket
		switch {
		case !isSocket && !disk.IsWithin(ssh, source) && !disk.IsWithin(source, ssh):
			kept = append(kept, mount)
		case mount.Origin == "--mount":
			return ui.Usage("--safe cannot go with a mount of %s, which is a socket or has your SSH keys", mount.Source).
				Hint("leave that mount out")
		default:
			r.Messages.Note("%s: skipped under --safe, as it is a socket or has your SSH keys", mount.Origin)
		}
	}
	r.Container.Mounts = kept
	return nil
}
