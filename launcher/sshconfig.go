package launcher

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/runtime"
)

// sshConfigFile is in the inbox.
const sshConfigFile = "ssh-config"

// tolerantSSHConfig returns an ssh configuration that the ssh of Linux accepts, and whether the
// original needs that. Apple's ssh has options of its own, at which any other refuses to start.
func tolerantSSHConfig(original string) (text string, needed bool) {
	for line := range strings.Lines(strings.ToLower(original)) {
		words := strings.Fields(strings.ReplaceAll(line, "=", " "))
		// An included file may have such an option too.
		if len(words) > 0 && slices.Contains([]string{"usekeychain", "applemultipath", "include"}, words[0]) {
			needed = true
		}
	}
	// The first IgnoreUnknown is the only one that counts, so this one has to cover the user's own.
	return "IgnoreUnknown *\n" + original, needed
}

// planSSHConfig covers a mounted ~/.ssh/config that would stop the box's ssh. It comes after all other mounts.
func (p *planner) planSSHConfig() {
	target := p.place(path.Join(config.BoxHome, ".ssh", "config"))
	parent, relative, found := enclosingMount(p.plan.Mounts, target)
	// A box can write its own folders, so only a mount that the user has asked for is read.
	asked := slices.ContainsFunc(p.hostMounts(), func(mount config.Mount) bool { return mount.Source == parent.Source })
	if !found || !asked {
		return
	}
	file := disk.Real(filepath.Join(parent.Source, relative))
	relative, inside := disk.Within(disk.Real(parent.Source), file)
	if !inside {
		return // a link that leads nowhere in the box
	}
	original, err := disk.ReadUntrusted(filepath.Dir(file), filepath.Base(file), 1<<20)
	if err != nil {
		return
	}
	text, needed := tolerantSSHConfig(string(original))
	copied := filepath.Join(p.folder.Inbox(), sshConfigFile)
	// A kept container goes on mounting an earlier copy, which must stay current.
	if needed || disk.Exists(copied) {
		p.plan.sshConfig = text
	}
	if needed {
		mount := runtime.Mount{Source: copied, Target: path.Join(parent.Target, relative), ReadOnly: true}
		p.mount(mount)
	}
}

func (b *box) furnishSSHConfig(plan Plan) error {
	copied := filepath.Join(b.folder.Inbox(), sshConfigFile)
	if plan.sshConfig == "" && !disk.Exists(copied) {
		return nil
	}
	return disk.WriteIfChanged(copied, []byte(plan.sshConfig))
}
