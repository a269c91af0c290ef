package git

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"

	"agentbox/internal/disk"
)

// plainCheckout returns the checkout around dir if it is of the kind that `git init` makes, and
// otherwise "". Asking git instead takes a tenth of the time that agentbox adds to a launch.
func plainCheckout(dir string) string {
	if runtime.GOOS != "linux" { // on other systems, git also corrects the case of the path
		return ""
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); movesRepository(name) {
			return ""
		}
	}
	var start syscall.Stat_t
	dir = disk.Real(dir)
	if !filepath.IsAbs(dir) || syscall.Stat(dir, &start) != nil {
		return ""
	}
	for ; !disk.Exists(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
		if dir == "/" || disk.Exists(filepath.Join(dir, "HEAD")) { // a folder with a HEAD may be a git dir itself
			return ""
		}
	}
	gitDir := filepath.Join(dir, ".git")
	// Git refuses another user's repository, and does not look beyond a file system.
	for _, path := range []string{dir, gitDir, filepath.Join(gitDir, "objects"), filepath.Join(gitDir, "refs")} {
		var stat syscall.Stat_t
		if err := syscall.Lstat(path, &stat); err != nil {
			return ""
		}
		if stat.Mode&syscall.S_IFMT != syscall.S_IFDIR || int(stat.Uid) != os.Geteuid() || stat.Dev != start.Dev {
			return ""
		}
	}
	if !strings.HasPrefix(ReadHead(gitDir), Heads) || disk.Exists(filepath.Join(gitDir, "commondir")) || !hasPlainConfig(gitDir) {
		return ""
	}
	return dir
}

func movesRepository(variable string) bool {
	switch variable {
	case "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_CEILING_DIRECTORIES", "GIT_OBJECT_DIRECTORY":
		return true
	}
	return false
}

// hasPlainConfig is true if go-git can read a repository's config, and no setting in it bears on where the checkout is.
func hasPlainConfig(gitDir string) bool {
	file, err := os.Open(filepath.Join(gitDir, "config"))
	if err != nil {
		return false
	}
	defer file.Close()
	settings := config.New()
	if err := config.NewDecoder(file).Decode(settings); err != nil {
		return false
	}
	if slices.ContainsFunc([]string{"extensions", "include", "includeIf"}, settings.HasSection) {
		return false
	}
	core := settings.Section("core")
	return !core.HasOption("worktree") && core.Option("bare") == "false" && core.Option("repositoryformatversion") == "0"
}

// ReadBranch returns the commit of a local or remote branch that has a file of its own, without starting git. For any other
// reference it returns "". go-git is not used for that, as it would cut a SHA-256 id short.
func ReadBranch(commonDir, ref string) string {
	text, _ := os.ReadFile(filepath.Join(commonDir, ref))
	if id := strings.TrimSpace(string(text)); IsBranch(ref) && IsObjectID(id) {
		return id
	}
	return ""
}

// IsBranch is true for the reference of a local or a remote branch.
func IsBranch(ref string) bool {
	return strings.HasPrefix(ref, Heads) || strings.HasPrefix(ref, Remotes)
}

// IsObjectID is true for a whole id of SHA-1 or SHA-256.
func IsObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// ReadHead returns the reference that a git dir's HEAD names, without starting git.
// It returns "" for a detached HEAD, and for a repository that keeps its references in a reftable.
func ReadHead(gitDir string) string {
	const reftableMark = Heads + ".invalid"
	text, _ := os.ReadFile(filepath.Join(gitDir, "HEAD"))
	target := plumbing.NewReferenceFromStrings("HEAD", strings.TrimSpace(string(text))).Target().String()
	if target == reftableMark {
		return ""
	}
	return target
}
