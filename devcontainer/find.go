// Package devcontainer finds a project's devcontainer.json and resolves it, with its features, its image's
// label and its compose files, into what a box gets and what needs consent. It runs nothing.
package devcontainer

import (
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	folder   = ".devcontainer"
	fileName = "devcontainer.json"
)

// Find lists a project's configurations in the specification's order.
func Find(project string) []string {
	candidates := []string{filepath.Join(project, folder, fileName), filepath.Join(project, folder+".json")}
	entries, _ := os.ReadDir(filepath.Join(project, folder))
	for _, entry := range entries {
		candidates = append(candidates, filepath.Join(project, folder, entry.Name(), fileName))
	}
	var found []string
	for _, path := range candidates {
		if isFile(path) {
			found = append(found, path)
		}
	}
	return found
}

// Choose returns the configuration that the user named: a subfolder of .devcontainer, or a path from cwd.
func Choose(project, cwd, choice string) (string, error) {
	path := choice
	if !filepath.IsAbs(path) {
		path = filepath.Join(cwd, path)
	}
	for _, candidate := range []string{filepath.Join(project, folder, choice, fileName), path, filepath.Join(path, fileName)} {
		if isFile(candidate) {
			return candidate, nil
		}
	}
	problem := ui.Usage("--devcontainer: no configuration %q", choice)
	found := Find(project)
	if len(found) == 0 {
		return "", problem.Hint("this project has none; give the path of a %s", fileName)
	}
	for i := range found {
		found[i], _ = disk.Within(project, found[i])
	}
	return "", problem.Hint("this project has %s", strings.Join(found, ", "))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
