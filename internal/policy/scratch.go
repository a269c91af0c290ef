package policy

import (
	"path"
	"strings"
)

const (
	temporaryFolders = "/tmp /var/tmp /dev/shm /private/tmp /private/var/tmp"
	// sharedCaches are below the home folder, and hold a cache for each tool.
	sharedCaches = ".cache Library/Caches"
	// toolCaches are below the home folder too. Their tools recreate whatever goes missing.
	toolCaches = `.npm .cargo/registry .cargo/git .rustup/tmp .rustup/downloads go/pkg .nvm/.cache .pyenv/shims .pyenv/cache .rbenv/shims
		.nodenv/shims .asdf/shims .asdf/downloads .node-gyp .yarn/berry/cache .bun/install/cache .local/share/pnpm/store Library/pnpm/store
		.gradle/caches .m2/repository .bundle/cache .ccache .sdkman/tmp .oh-my-zsh/cache .oh-my-zsh/log .pub-cache`
	// toolchains are where version managers install.
	toolchains = ".nvm/versions .nvm/alias .pyenv/versions .rbenv/versions .nodenv/versions .asdf/installs .rustup/toolchains " +
		".sdkman/candidates .local/share/mise/installs"
)

// temporaryFolder returns the temporary folder that holds name, or "". The agent can set TMPDIR, so TMPDIR counts only if it is named
// like a temporary folder.
func (j *judge) temporaryFolder(name string) string {
	if parts := strings.Split(name, "/"); within("/private/var/folders", name) && len(parts) > 6 {
		return strings.Join(parts[:7], "/")
	}
	if dir := withinAny(temporaryFolders, name); dir != "" || j.Env == nil {
		return dir
	}
	if dir, _ := j.Env("TMPDIR"); path.IsAbs(dir) {
		dir = j.resolve(dir)
		if within(dir, name) && anyAmong(nameParts(path.Base(dir)), "tmp temp tmpdir") {
			return dir
		}
	}
	return ""
}

// temporary returns the entry of a temporary folder in which name lies, unless the home folder or the workspace lies there too.
func (j *judge) temporary(name string) string {
	dir := j.temporaryFolder(name)
	if dir == "" || dir == name {
		return ""
	}
	first, _, _ := strings.Cut(name[len(dir)+1:], "/")
	if entry := dir + "/" + first; !within(entry, j.Home) && !within(entry, j.Workspace) {
		return entry
	}
	return ""
}

// mktempName is the pattern of the names that mktemp makes by default.
const mktempName = "tmp.XXXXXXXXXX"

func (j *judge) isScratch(name string) bool {
	entry := j.temporary(name)
	if entry == "" || strings.ContainsAny(entry, "*?[") {
		return false
	}
	return strings.HasPrefix(path.Base(entry), "tmp.") && len(path.Base(entry)) == len(mktempName) || j.Fresh != nil && j.Fresh(entry)
}

// isCached is true for a part of a cache. Clearing a whole cache is left to the user.
func (j *judge) isCached(name string) bool {
	rest, found := strings.CutPrefix(name, j.Home+"/")
	if dir := withinAny(sharedCaches, rest); found && dir != "" {
		return strings.Count(rest[len(dir):], "/") > 1
	}
	dir := withinAny(toolCaches, rest)
	return found && (dir != "" && dir != rest || strings.HasPrefix(rest, ".zcompdump")) || j.isZshDump(name)
}

// isInstalled is true where installs write.
func (j *judge) isInstalled(name string) bool {
	rest, found := strings.CutPrefix(name, j.Home+"/")
	return found && withinAny(sharedCaches+" "+toolCaches+" "+toolchains, rest) != ""
}
