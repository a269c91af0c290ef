package agents

import (
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
)

const (
	// homeCredentials are below the home folder.
	homeCredentials = `.ssh .aws .azure .gnupg .kube .docker .netrc .npmrc .pypirc .pgpass .my.cnf .git-credentials .vault-token .password-store
		.config/gcloud .config/gh .config/glab-cli .config/op .config/containers .config/git/credentials .config/github-copilot .config/sops
		.config/composer/auth.json .config/google-chrome .config/chromium .composer/auth.json .cargo/credentials .cargo/credentials.toml
		.gem/credentials .m2/settings.xml .terraform.d .cache/huggingface .local/share/keyrings .mozilla .bash_history .zsh_history .claude.json
		Library/Keychains Library/Cookies`
	systemCredentials = `/proc /sys /dev /run /var/run /private/var/run /etc/shadow /etc/ssh /etc/ssl/private /private/etc/ssh`
	// homeParents hold the home folders of other users.
	homeParents = `/home /Users /var/home`
)

// privatePaths are what no link brings into a box, whoever has made it. All paths are real, and in lower case.
type privatePaths struct {
	home        string
	credentials []string
	// boxData is what boxes must not see of the user's conversations, of the repository and of each other.
	boxData []string
}

// newPrivatePaths takes the repository's git dir, or "".
func newPrivatePaths(dirs config.Dirs, repository string) privatePaths {
	home := disk.Real(dirs.Home)
	p := privatePaths{home: strings.ToLower(home), credentials: strings.Fields(systemCredentials)}
	p.credentials = appendReal(p.credentials, home, strings.Fields(homeCredentials))
	p.boxData = appendReal(nil, "/", []string{dirs.State, dirs.Cache})
	if repository != "" {
		p.boxData = appendReal(p.boxData, "/", []string{repository})
	}
	for _, name := range agent.Names(dirs) {
		each, _ := agent.Lookup(dirs, name)
		for _, folder := range each.Folders {
			if dir := folder.OnHost(home); disk.Exists(dir) {
				p.credentials = appendReal(p.credentials, disk.Real(dir), folder.Logins)
				p.boxData = appendReal(p.boxData, disk.Real(dir), folder.Private)
			}
		}
	}
	return p
}

// appendReal adds names in a real folder, and where they lead if they exist.
func appendReal(paths []string, dir string, names []string) []string {
	for _, name := range names {
		paths = append(paths, strings.ToLower(filepath.Join(dir, name)))
		if target, links, err := resolve(dir, name); err == nil && len(links) > 0 {
			paths = append(paths, strings.ToLower(target))
		}
	}
	return paths
}

// refusal says why a box must not get a real path, or returns "".
func (p privatePaths) refusal(target string) string {
	target = strings.ToLower(target)
	overlaps := func(private string) bool {
		return strings.HasPrefix(target+"/", private+"/") || strings.HasPrefix(private, target+"/")
	}
	parent := filepath.Dir(target)
	switch {
	case parent == "/" || disk.IsWithin(target, p.home) || slices.Contains(strings.Fields(strings.ToLower(homeParents)), parent):
		return "is a whole home or system folder"
	case slices.ContainsFunc(p.credentials, overlaps) || slices.Contains(strings.Split(target, "/"), ".ssh"):
		return "holds credentials"
	case slices.ContainsFunc(p.boxData, overlaps):
		return "is private to this machine or to other boxes"
	}
	return ""
}
