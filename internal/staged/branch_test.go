package staged

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files maps paths to their content. Empty content stands for a path to remove.
type files map[string]string

func (f files) write(t *testing.T, dir string) {
	t.Helper()
	for name, content := range f {
		name = filepath.Join(dir, name)
		if content == "" {
			must(t, os.RemoveAll(name))
			continue
		}
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(content), 0o644))
	}
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	out, err := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...).Output()
	if err != nil {
		t.Fatalf("git %v: %v", args, err)
	}
	return string(out)
}

func newRepository(t *testing.T, committed files) string {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	dir := disk.Real(t.TempDir())
	committed.write(t, dir)
	runGit(t, dir, "init", "--quiet")
	runGit(t, dir, "add", ".")
	runGit(t, dir, "commit", "--quiet", "--message=first")
	return dir
}

// newChange returns the change of an agent that has made these edits in a copy of the project.
func newChange(t *testing.T, project string, edits files) *change {
	t.Helper()
	// The project was written a moment ago. A later Began keeps its files from counting as edited during the run.
	layer := changes.Layer{Project: project, Dir: t.TempDir(), Masked: []string{".git"}, Began: time.Now().Add(time.Hour)}
	must(t, layer.Make(t.Context()))
	edits.write(t, layer.Files())
	list, err := layer.Scan(t.Context())
	must(t, err)
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	must(t, err)
	t.Cleanup(func() { _ = null.Close() })
	record := &state.Record{Stage: &state.Stage{Purpose: state.StagedSession}}
	record.Name = "work"
	record.Repository = filepath.Join(project, ".git")
	l := &launcher.Launcher{Streams: ui.Streams{In: null, Out: null, Err: null}}
	return &change{Staged: &launcher.Staged{Record: record, Layer: layer}, l: l, list: list}
}

func TestAnAgentsWorkClashesWithWhatGitHasNoCopyOf(t *testing.T) {
	project := newRepository(t, files{".gitignore": ".env\n*.log\nnode_modules\n", "clean": "1", "edited": "1"})
	files{"edited": "mine", "untracked": "mine", ".env": "mine", "build.log": "old", "node_modules/a": "old"}.write(t, project)
	c := newChange(t, project, files{"clean": "2", "edited": "2", "untracked": "", ".env": "", "build.log": "new", "node_modules": "", "added": "2"})

	got := clashLines(c.uncommitted(t.Context(), c.list, nil))
	want := []string{".env: would be deleted, and git ignores it", "edited: has uncommitted edits", "untracked: has uncommitted edits"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAClashingSessionGoesOnABranchWithoutTheUsersEdits(t *testing.T) {
	project := newRepository(t, files{".gitignore": "*.log\n", "shared": "a\nb\nc\nd\ne\n", "gone": "1"})
	files{"shared": "USER\nb\nc\nd\ne\n"}.write(t, project)
	c := newChange(t, project, files{"shared": "USER\nb\nc\nd\nBOX\n", "gone": "", "new/file": "2", "build.log": "2"})

	outcome, err := c.apply(t.Context(), ApplyOptions{})
	must(t, err)
	if outcome.Applied != 0 || !strings.HasPrefix(outcome.Branch, "agentbox/work-") {
		t.Fatalf("got %+v, want only a branch", outcome)
	}
	if got := runGit(t, project, "diff", "--name-status", "HEAD", outcome.Branch); got != "D\tgone\nA\tnew/file\nM\tshared\n" {
		t.Errorf("the branch changes:\n%s", got)
	}
	if got := runGit(t, project, "show", outcome.Branch+":shared"); got != "a\nb\nc\nd\nBOX\n" {
		t.Errorf("the branch has %q, want the box's edit alone", got)
	}
	if got := runGit(t, project, "status", "--porcelain", "--ignored"); got != " M shared\n" {
		t.Errorf("the user's files or index have changed:\n%s", got)
	}
}

func TestAClashingCommandAppliesNothing(t *testing.T) {
	project := newRepository(t, files{"shared": "1"})
	c := newChange(t, project, files{"shared": "box", "added": "box"})
	c.stage().Purpose = state.Try
	files{"shared": "the user's"}.write(t, project)

	outcome, err := c.apply(t.Context(), ApplyOptions{})
	clashed := lists.Map(outcome.Clashes, func(clash changes.Clash) string { return clash.Path })
	if err == nil || outcome.Applied != 0 || outcome.Branch != "" || !slices.Equal(clashed, []string{"shared"}) {
		t.Errorf("got %+v, %v", outcome, err)
	}
	if disk.Exists(filepath.Join(project, "added")) {
		t.Error("part of the change was applied")
	}

	c.l.DryRun = true
	outcome, err = c.apply(t.Context(), ApplyOptions{Without: []string{"shared"}})
	if err != nil || outcome.Applied != 1 || disk.Exists(filepath.Join(project, "added")) {
		t.Errorf("a dry run without the clashing file: got %+v, %v", outcome, err)
	}
}
