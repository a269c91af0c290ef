package git

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
)

// Ignored lists the files that git ignores in the checkout. A folder has a final slash, and stands for all that is in it.
func (g Git) Ignored(ctx context.Context) ([]string, error) {
	return g.Fields(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
}

// Overwriting returns those of the paths at which git cannot write a file without replacing one of the existing paths, or
// something in it. All paths are relative to the top of the checkout, which is this Git's folder.
func (g Git) Overwriting(paths, existing []string) []string {
	return lists.Filter(paths, func(path string) bool {
		return slices.ContainsFunc(existing, func(other string) bool {
			other = strings.TrimSuffix(other, "/")
			if strings.HasPrefix(path, other+"/") { // a new file may go into an existing folder
				return !disk.IsDir(filepath.Join(g.dir, other)) || disk.Exists(filepath.Join(g.dir, path))
			}
			return other == path || strings.HasPrefix(other, path+"/")
		})
	})
}
