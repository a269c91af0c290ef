package changes

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzApplyStaysInside has a box carry out lines such as "f NAME", "l NAME TARGET" and "x NAME".
func FuzzApplyStaysInside(f *testing.F) {
	f.Add("x out\nf out/victim\nf .GIT/config\nl dir ../outside")
	f.Add("x dir\nl dir ../outside\nf sub/hidden\nx sub\nf a/.git /hooks")
	f.Fuzz(func(t *testing.T, script string) {
		l := layerWith(t, "dir/victim=old", "out->../outside", ".git/config=safe", "sub/hidden=secret", "../outside/victim=safe")
		guarded := func() map[string]string {
			tree := treeOf(t, filepath.Dir(l.Project))
			maps.DeleteFunc(tree, func(name, _ string) bool {
				return !strings.HasPrefix(name, "outside") && name != "project/sub/hidden" && (!strings.HasPrefix(name, "project/") || gitDirIn(name) == "")
			})
			return tree
		}
		before := guarded()
		box, err := os.OpenRoot(l.Files())
		must(t, err)
		defer box.Close()
		for line := range strings.SplitSeq(script[:min(len(script), 500)], "\n") {
			switch verb, name, _ := strings.Cut(line, " "); verb {
			case "f":
				_, _ = box.MkdirAll(filepath.Dir(name), 0o755), box.WriteFile(name, []byte("new"), 0o644)
			case "l":
				name, target, _ := strings.Cut(name, " ")
				_ = box.Symlink(target, name)
			case "x":
				_ = box.RemoveAll(name)
			}
		}
		_, _ = l.Apply(t.Context(), Select(scan(t, l), nil), Options{}) // it may refuse
		if after := guarded(); !maps.Equal(before, after) {
			t.Errorf("%q has turned %q into %q", script, before, after)
		}
	})
}
