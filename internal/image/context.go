package image

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// walkCopied visits what the Dockerfile can read of its context, parents first. It leaves out
// ignored files, and .git and the boxes' worktrees, which would reach a box through its image.
func (s Source) walkCopied(visit func(name string, info fs.FileInfo) error) error {
	if s.Context == "" {
		return nil
	}
	patterns := copiedPatterns(s.text)
	if len(patterns) == 0 {
		return nil
	}
	ignore, err := s.ignoreRules()
	if err != nil {
		return err
	}
	context := disk.Real(s.Context)
	// A pattern may lead through a link, whose target is then needed too.
	for _, pattern := range patterns {
		if target, inside := disk.Within(context, disk.Real(filepath.Join(context, pattern))); inside && target != "." {
			patterns = append(patterns, target)
		}
	}
	return fs.WalkDir(os.DirFS(context), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		wanted := entry.Name() != ".git" && entry.Name() != worktree.Folder &&
			slices.ContainsFunc(patterns, func(pattern string) bool { return mayMatch(pattern, name) })
		if wanted {
			ignored, _ := ignore.MatchesOrParentMatches(name)
			if ignored && entry.IsDir() && ignore.Exclusions() && readable(filepath.Join(context, name)) {
				return nil // a later rule may bring back something inside
			}
			wanted = !ignored
		}
		if !wanted {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(name, info)
	})
}

func readable(dir string) bool {
	file, err := os.Open(dir)
	return err == nil && file.Close() == nil
}

// touches reports whether name matches pattern, lies below a match or lies on the way to one.
func mayMatch(pattern, name string) bool {
	names := strings.Split(name, "/")
	for i, part := range strings.Split(pattern, "/") {
		if part == "" || part == "**" || i == len(names) {
			return true
		}
		if matched, _ := path.Match(part, names[i]); !matched && part != names[i] {
			return false
		}
	}
	return true
}

func (s Source) ignoreRules() (*patternmatcher.PatternMatcher, error) {
	candidates := []string{s.Dockerfile + ".dockerignore", filepath.Join(s.Context, ".containerignore"), filepath.Join(s.Context, ".dockerignore")}
	for _, file := range candidates {
		if !disk.Exists(file) {
			continue
		}
		text, err := textfile.Read(file)
		if err != nil {
			return nil, err
		}
		rules, _ := ignorefile.ReadAll(strings.NewReader(text))
		matcher, err := patternmatcher.New(rules)
		if err != nil {
			return nil, ui.Fail("%s: %w", file, err).Hint("fix that pattern")
		}
		return matcher, nil
	}
	return patternmatcher.New(nil)
}

// stageContext copies what walkCopied visits into dir.
func (s Source) stageContext(dir string) error {
	return s.walkCopied(func(name string, info fs.FileInfo) error {
		from, to := filepath.Join(s.Context, name), filepath.Join(dir, name)
		if top, _, _ := strings.Cut(name, "/"); top == ".agentbox-build" {
			return nil // the build writes there, and must not do so through a link
		}
		if name == ".dockerignore" || name == ".containerignore" {
			return nil // already applied, and it could hide the files that the build adds
		}
		if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
			return err
		}
		switch {
		case info.IsDir():
			return errors.Join(os.MkdirAll(to, 0o700), os.Chmod(to, info.Mode().Perm()|0o700))
		case info.Mode().Type() == fs.ModeSymlink:
			target, err := os.Readlink(from)
			return errors.Join(err, os.Symlink(target, to))
		case info.Mode().IsRegular():
			return disk.Copy(from, to)
		}
		return nil
	})
}
