package export_test

import (
	"archive/zip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/lists"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/export"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestEachFormatHasTheWork(t *testing.T) {
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	w.Shell("cd agentbox-worktrees/fix; echo '*.log' >.gitignore; git add -A; git commit -qm work; echo new >untracked; touch ignored.log")
	handler := export.Handler{Open: w.Boxes().OpenNamedWork}
	for _, format := range []string{"zip", "patch", "bundle"} {
		w.Must(handler.Export(t.Context(), "fix", format, filepath.Join(w.Root, format)))
	}
	archive, err := zip.OpenReader(filepath.Join(w.Root, "zip"))
	w.Must(err)
	defer archive.Close()
	names := lists.Map(archive.File, func(file *zip.File) string { return file.Name })
	slices.Sort(names)
	if !slices.Equal(names, []string{".gitignore", "package.json", "untracked"}) {
		t.Errorf("the zip has %q", names)
	}
	if got := w.Shell("git apply ../patch; cat untracked .gitignore"); got != "new\n*.log\n" {
		t.Errorf("the patch gives %q", got)
	}
	if got := w.Shell("git bundle list-heads ../bundle"); !strings.Contains(got, w.Shell("git rev-parse fix")[:40]) {
		t.Errorf("the bundle has %q", got)
	}
	if !strings.Contains(w.Said(), "it lacks the changes to 1 file") {
		t.Error("there is no warning of what the bundle lacks")
	}
}
