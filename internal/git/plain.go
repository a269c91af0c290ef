package git

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"agentbox/internal/disk"
)

// plainCheckout returns the checkout around dir if it is of the kind that `git init` makes, and
// otherwise "". Asking git instead takes a tenth of the time that agentbox adds to a launch.
func plainCheckout(dir string) string {
	if runtime.GOOS != "linux" { // where git also corrects the case of the path
		return ""
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); movesRepository(name) {
			return ""
		}
	}
	var start syscall.Stat_t
	if dir = disk.Real(dir); !filepath.IsAbs(dir) || syscall.Stat(dir, &start) != nil {
		return ""
	}
	for ; !disk.Exists(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
		if dir == "/" || disk.Exists(filepath.Join(dir, "HEAD")) { // which may be a git dir itself
			return ""
		}
	}
	gitDir := filepath.Join(dir, ".git")
	// Git refuses another user's repository, and does not look beyond a file system.
	for _, path := range []string{dir, gitDir, filepath.Join(gitDir, "objects"), filepath.Join(gitDir, "refs")} {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFDIR || int(stat.Uid) != os.Geteuid() || stat.Dev != start.Dev {
			return ""
		}
	}
	head, _ := os.ReadFile(filepath.Join(gitDir, "HEAD"))
	config, err := os.ReadFile(filepath.Join(gitDir, "config"))
	if err != nil || !strings.HasPrefix(string(head), "ref: "+Heads) || disk.Exists(filepath.Join(gitDir, "commondir")) || !isPlainConfig(string(config)) {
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

// isPlainConfig is true if each line is in the form that git writes, and none bears on where the checkout is.
func isPlainConfig(text string) bool {
	for line := range strings.Lines(strings.ToLower(text)) {
		key, value, isSetting := strings.Cut(strings.TrimSuffix(line, "\n"), " = ")
		switch {
		case strings.Contains(line, `\`):
			return false
		case strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]\n") && !isSetting:
			if strings.HasPrefix(line, "[extensions") || strings.HasPrefix(line, "[include") || strings.Count(line, "]") > 1 {
				return false
			}
		case !isSetting || key == "" || key[0] != '\t' || strings.Trim(key[1:], "abcdefghijklmnopqrstuvwxyz-") != "" || strings.Count(value, `"`)%2 != 0:
			return false
		case key == "\tworktree", key == "\tbare" && value != "false", key == "\trepositoryformatversion" && value != "0":
			return false
		}
	}
	return true
}
