package plan

import (
	"path"
	"path/filepath"
	"slices"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/logins"
	"agentbox/launcher/internal/layout"
	"agentbox/runtime"
)

// mountSharedLogin gives a safe box the folder in which the agents of all safe boxes renew their one login. The agent reads no settings
// from it. This comes after --block-folder, which may name the login.
func (p *planner) mountSharedLogin() {
	l, own := p.layout, p.spec.Policy.Folders
	if own == nil || own.Logins == "" || own.Logins == own.Agent || isRemote(p.observed) {
		return
	}
	for _, folder := range p.spec.Agent.Folders {
		exists := func(name string) bool { return l.Files.Exists(filepath.Join(folder.In(own.Logins), name)) }
		isBlocked := func(name string) bool {
			parent, _, _ := layout.Enclosing(l.Mounts, path.Join(p.folderInBox(folder), name))
			return l.IsCover(parent)
		}
		if folder.LoginVariable == "" || !slices.ContainsFunc(folder.Logins, exists) || slices.ContainsFunc(folder.Logins, isBlocked) {
			continue
		}
		// It lies in the home folder, because Claude Code also makes a lock beside it.
		target := path.Join(l.Home, ".agentbox-login-"+disk.HashName(folder.Path)[:4])
		if p.mountExtra(runtime.Mount{Source: logins.Shared(own.Logins, folder), Target: target}) {
			p.plan.Env = append(p.plan.Env, config.Variable{Name: folder.LoginVariable, Value: target, Origin: "auth login"})
		}
	}
}
