package worktree

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// IncludeFile names the ignored files that a new worktree gets, in the form of .gitignore.
const IncludeFile = ".worktreeinclude"

// CopyIncluded copies the ignored files that the checkout at from names in its IncludeFile. It
// overwrites nothing, and returns how many it copied.
func CopyIncluded(ctx context.Context, repo *git.Repo, from, to string) (copied int, err error) {
	patterns, err := textfile.ReadOptional(filepath.Join(from, IncludeFile))
	if patterns == "" || from == repo.CommonDir {
		return 0, err
	}
	source := repo.At(from)
	args := []string{"ls-files", "-z", "--others", "--ignored"}
	for pattern := range strings.SplitSeq(patterns, "\n") {
		pattern = strings.TrimSpace(pattern)
		if pattern != "" && pattern[0] != '#' {
			args = append(args, "--exclude="+pattern)
		}
	}
	args = append(args, "--exclude=!/"+Folder+"/", "--", ":(exclude)"+Folder)
	named, err := source.Fields(ctx, args...)
	if err != nil || len(named) == 0 {
		return 0, err
	}
	ignored, _ := source.IgnoredAmong(ctx, named)

	root, err := os.OpenRoot(to)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	for _, name := range ignored {
		if _, err := root.Lstat(name); strings.HasSuffix(name, "/") || err == nil {
			continue
		}
		if err := copyInto(root, from, name); err != nil {
			return copied, ui.Fail("cannot copy %s, which %s names: %w", name, IncludeFile, err).Hint("take it out of that file")
		}
		copied++
	}
	return copied, nil
}

// LeftBehind names the ignored files of local settings, such as .env.local, at the root of a checkout that has no IncludeFile.
func LeftBehind(ctx context.Context, repo *git.Repo, checkout string) []string {
	var candidates []string
	for _, file := range disk.List(checkout) {
		name := filepath.Base(file)
		isLocal := strings.HasPrefix(name, ".env") || strings.Contains(name+".", ".local.") || name == ".dev.vars"
		if isLocal && !disk.IsDir(file) {
			candidates = append(candidates, name)
		}
	}
	if len(candidates) == 0 || disk.Exists(filepath.Join(checkout, IncludeFile)) {
		return nil
	}
	ignored, _ := repo.At(checkout).IgnoredAmong(ctx, candidates)
	return ignored
}

func copyInto(root *os.Root, from, name string) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if target, err := os.Readlink(filepath.Join(from, name)); err == nil {
		return root.Symlink(target, name)
	}
	source, err := disk.OpenUntrusted(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// AddSubmodules checks out, in a new worktree, the submodules that the checkout at from has. It
// clones them from there, not from the network, and returns why any was left empty.
func AddSubmodules(ctx context.Context, repo *git.Repo, from string, plan Plan) (problems []string, err error) {
	sources, err := repo.Submodules(ctx, from)
	if len(sources) == 0 {
		return nil, err
	}
	type checkout struct{ path, gitDir, sourceDir string }
	for queue := []checkout{{".", repo.AdminDir(plan.Path), repo.GitDirOf(from)}}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		_, commits, err := repo.Gitlinks(ctx, filepath.Join(plan.Path, parent.path), parent.gitDir)
		if err != nil {
			return problems, err
		}
		for _, source := range sources {
			name, _ := disk.Within(parent.path, source.Path)
			if commits[name] == "" {
				continue
			}
			sourceDir := cmp.Or(source.GitDir, filepath.Join(from, source.Path, ".git"))
			module, named := disk.Within(filepath.Join(parent.sourceDir, "modules"), sourceDir)
			if !named {
				module = name
			}
			sub := checkout{source.Path, filepath.Join(parent.gitDir, "modules", module), sourceDir}
			dir := filepath.Join(plan.Path, sub.path)
			err := cloneSubmodule(ctx, repo, plan, sourceDir, sub.gitDir, dir, commits[name])
			if ctx.Err() != nil {
				return problems, err
			}
			if err == nil {
				queue = append(queue, sub)
				continue
			}
			problems = append(problems, "submodule "+sub.path+" is left empty: "+err.Error())
			if err := errors.Join(disk.RemoveAll(sub.gitDir), disk.RemoveAll(dir), os.Mkdir(dir, 0o777)); err != nil {
				return problems, err
			}
		}
	}
	return problems, nil
}

func cloneSubmodule(ctx context.Context, repo *git.Repo, plan Plan, source, gitDir, dir, commit string) error {
	if err := os.MkdirAll(filepath.Dir(gitDir), 0o777); err != nil {
		return err
	}
	if err := repo.With("-c", "protocol.file.allow=always").Run(ctx,
		"clone", "--quiet", "--no-checkout", "--template=", "--origin=origin", "--separate-git-dir", gitDir, "--", source, dir); err != nil {
		return err
	}
	sub, err := plan.checkout(ctx, repo, dir, gitDir)
	if err != nil {
		return err
	}
	if err := copyOriginURL(ctx, repo, source, gitDir); err != nil {
		return err
	}
	linkLFSFiles(source, gitDir)
	return sub.Run(ctx, "checkout", "--quiet", "--no-recurse-submodules", "--detach", commit)
}

// copyOriginURL gives a clone the origin of its source. The address may hold a token, so it is kept out of git's arguments.
func copyOriginURL(ctx context.Context, repo *git.Repo, source, gitDir string) error {
	address, _ := repo.Output(ctx, "config", "--file", filepath.Join(source, "config"), "remote.origin.url")
	if address == "" {
		return nil
	}
	config := filepath.Join(gitDir, "config")
	if err := repo.Run(ctx, "config", "--file", config, "--unset", "remote.origin.url"); err != nil {
		return err
	}
	return appendTo(config, git.ConfigLines("remote.origin.url", address))
}

// linkLFSFiles hard-links as many of the source's Git LFS files as it can, because a clone leaves them out.
func linkLFSFiles(source, gitDir string) {
	_ = filepath.WalkDir(filepath.Join(source, "lfs", "objects"), func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		name, _ := disk.Within(source, file)
		_ = os.MkdirAll(filepath.Join(gitDir, filepath.Dir(name)), 0o777)
		_ = os.Link(file, filepath.Join(gitDir, name))
		return nil
	})
}

func appendTo(path, text string) error {
	content, err := os.ReadFile(path)
	return errors.Join(err, disk.Write(path, append(content, text...), 0o600))
}
