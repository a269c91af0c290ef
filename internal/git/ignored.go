package git

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
)

// Ignored lists the files that git ignores in the checkout. A folder has a final slash, and stands for all that is in it.
func (g Git) Ignored(ctx context.Context) ([]string, error) {
	return g.Fields(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
}

// IgnoredAmong returns those of the paths that git ignores. Options are those of git check-ignore.
func (g Git) IgnoredAmong(ctx context.Context, paths []string, options ...string) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	const noneIgnored = 1
	var out strings.Builder
	// The prefix keeps a name from being read as a pattern.
	input := strings.NewReader("./" + strings.Join(paths, "\x00./"))
	err := g.Pipe(ctx, input, &out, append([]string{"check-ignore", "-z", "--stdin"}, options...)...)
	if proc.Exited(err, noneIgnored) {
		return nil, nil
	}
	return lists.Map(splitFields(out.String()), func(name string) string { return strings.TrimPrefix(name, "./") }), err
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
