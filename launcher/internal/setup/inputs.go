// Package setup gets a box ready for work on the user's project: it gives the box the project's package caches, and
// runs .agentbox/setup.sh or puts in what that script has made in an earlier box.
package setup

import (
	"bytes"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// BoxScript is the entry script's part of this package's work.
//
//go:embed project.sh
var BoxScript string

// ReadScript returns the set-up script of the user's checkout, or "" if there is none.
// It follows no link out of the checkout, which would carry any file of the user's into the box.
func ReadScript(checkout string) (string, error) {
	const maxSize = 1 << 20
	file := filepath.Join(checkout, config.SetUpFile)
	if !disk.Exists(file) {
		return "", nil
	}
	content, err := disk.ReadUntrusted(checkout, config.SetUpFile, maxSize)
	if err != nil {
		return "", ui.Fail("cannot read %s: %w", file, err).Hint("it must be a file of at most 1 MiB within the project; --no-setup skips it")
	}
	return textfile.ReadFrom(bytes.NewReader(content), file)
}

// Inputs are digests of the files that say what a project depends on.
type Inputs struct {
	// Locks stands for the lock files. The set-up runs again in a box when they change.
	Locks string
	// Manifests stands for the other files that shape an install. A saved set-up is used only where those are the same too.
	Manifests string
}

var (
	lockFiles = strings.Fields(`package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb go.sum go.work.sum
		Cargo.lock uv.lock poetry.lock Pipfile.lock requirements*.txt composer.lock Gemfile.lock pom.xml gradle.lockfile`)
	manifests = strings.Fields(`package.json pnpm-workspace.yaml .npmrc .yarnrc.yml *.patch go.mod go.work Cargo.toml pyproject.toml
		composer.json Gemfile build.gradle build.gradle.kts`)
	// dependencyFolders hold other projects' lock files.
	dependencyFolders = strings.Fields("node_modules vendor target venv agentbox-worktrees")
)

// ReadInputs looks at the workspace's root, and at the two levels of folders below it.
func ReadInputs(workspace string) Inputs {
	const maxSize, maxDepth = 64 << 20, 2
	var locks, others []string
	_ = fs.WalkDir(os.DirFS(workspace), ".", func(name string, entry fs.DirEntry, walkErr error) error {
		if walkErr != nil || name == "." {
			return nil //nolint:nilerr // a folder that cannot be read holds nothing that the set-up can read
		}
		if entry.IsDir() {
			if strings.Count(name, "/") >= maxDepth || entry.Name()[0] == '.' || slices.Contains(dependencyFolders, entry.Name()) {
				return fs.SkipDir
			}
			return nil
		}
		isLock := matchesAny(lockFiles, entry.Name())
		if !isLock && !matchesAny(manifests, entry.Name()) {
			return nil
		}
		content, err := disk.ReadUntrusted(workspace, name, maxSize)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // what cannot be read never counts as unchanged
			content = []byte(disk.RandomName())
		}
		if isLock {
			locks = append(locks, name, string(content))
		} else {
			others = append(others, name, string(content))
		}
		return nil
	})
	return Inputs{Locks: disk.Digest(locks...), Manifests: disk.Digest(others...)}
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
}
