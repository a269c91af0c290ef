package git

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
)

// seal is what a sealed git is shown in place of the user's configuration.
type seal struct {
	commonDir string
	// config is the text of the only config file that git reads.
	config string
	// path is the PATH on which git looks for programs.
	path string
}

// Sealed returns a Git for a checkout whose files a box or a stranger has written. Call it on the result of InCheckout.
//
// Many settings name a program, that program may lie in the checkout, and each release of git can add such a
// setting. So a sealed git reads none of the user's config files. It gets a file with only the settings that are
// known to be harmless. Git LFS stays on, but cannot download, because .lfsconfig could name any server.
func (g Git) Sealed(config Config) Git {
	commonDir := commonDirOf(g.gitDir)
	project := projectFolders(g.dir, commonDir)
	g.seal = &seal{commonDir: commonDir, config: config.harmless(project).text(), path: project.removeFrom(os.Getenv("PATH"))}

	// Git 2.31 cannot be kept from reading the global file, and git reads a submodule's own file. Overrides reach both.
	g = g.overriding("submodule.recurse", "false")
	g = g.overriding("lfs.url", "file:///dev/null")
	g = g.overriding("lfs.skipdownloaderrors", "true")
	for _, name := range config.Filters() {
		for _, variable := range append([]string{"required"}, filterCommands...) {
			g = g.overriding("filter."+name+"."+variable, "")
		}
	}
	for _, name := range config.Subsections("merge", "driver") {
		g = g.overriding("merge."+name+".driver", "git merge-file -L ours -L base -L theirs %A %O %B")
	}
	return g
}

func commonDirOf(gitDir string) string {
	text, err := os.ReadFile(filepath.Join(gitDir, "commondir"))
	if err != nil {
		return gitDir
	}
	return disk.Real(absolute(gitDir, strings.TrimSpace(string(text))))
}

// sealedVariables are the variables through which the user's configuration would still reach git.
var sealedVariables = []string{"GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT", "GIT_EXTERNAL_DIFF"}

// open makes a temporary view of the repository, and returns the variables that lead git there. Git always reads
// the config file in its common dir, so the view stands in for that folder: it has its own config file, no hooks,
// and links to everything else. The caller removes the view.
func (s *seal) open() (view string, env []string, err error) {
	view, err = os.MkdirTemp("", "agentbox-git-")
	if err != nil {
		return "", nil, err
	}
	errs := []error{os.WriteFile(filepath.Join(view, "config"), []byte(s.config), 0o600)}
	for _, name := range []string{"objects", "refs", "reftable", "packed-refs", "logs", "shallow", "info", "worktrees", "modules", "rr-cache", "lfs"} {
		if target := filepath.Join(s.commonDir, name); disk.Exists(target) {
			errs = append(errs, os.Symlink(target, filepath.Join(view, name)))
		}
	}
	env = []string{
		"GIT_COMMON_DIR=" + view, "GIT_OBJECT_DIRECTORY=" + filepath.Join(s.commonDir, "objects"),
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_SYSTEM=/dev/null", "PATH=" + s.path,
	}
	return view, env, errors.Join(errs...)
}

// folders are the folders in which a box's files lie, or will lie after a merge.
type folders []string

// projectFolders leaves out a checkout that is the home folder, as with dotfiles: the user's own programs are in there.
func projectFolders(checkout, commonDir string) folders {
	dirs := folders{checkout}
	if filepath.Base(commonDir) == ".git" {
		dirs = append(dirs, filepath.Dir(commonDir))
	}
	home, _ := os.UserHomeDir()
	return slices.DeleteFunc(dirs, func(dir string) bool {
		return disk.IsWithin(dir, disk.Real(home))
	})
}

// mayHold reports whether a path could lead into the folders. Any relative path could, as git runs programs in the checkout.
func (f folders) mayHold(path string) bool {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		home, _ := os.UserHomeDir()
		path = filepath.Join(home, rest)
	}
	return !filepath.IsAbs(path) || slices.ContainsFunc(f, func(dir string) bool {
		return disk.IsWithin(dir, path) || disk.IsWithin(dir, disk.Real(path))
	})
}

// removeFrom returns a PATH without the entries that could lead into the folders.
func (f folders) removeFrom(path string) string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(path), f.mayHold), string(filepath.ListSeparator))
}
