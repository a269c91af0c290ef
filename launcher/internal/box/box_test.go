package box_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/boxtest"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestFind(t *testing.T) {
	w := boxtest.New(t)
	w.ImportRepository()
	other := boxtest.Command("true")
	other.Name = "other"
	w.CallsOf(boxtest.Command("true"))
	result, err := w.Launch(other)
	w.Must(err)
	project := w.Host.Dir
	for _, c := range []struct{ dir, argument, want string }{
		{project, "fix", "fix"},
		{project, result.BoxID, "other"},
		{project, "stranger", "@stranger"},
		{project, "", "which box?"},
		{project, "missing", "there is no box missing here"},
		{project + "/agentbox-worktrees/other", "", "other"},
		{w.Root, "fix", "fix"},
	} {
		w.Host.Dir = c.dir
		record, err := w.Host.Find(t.Context(), c.argument)
		if err == nil && record.Name != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%+v: got %+v and %v", c, record, err)
		}
	}
}

func TestABoxFollowsItsRepositoryButNotACopy(t *testing.T) {
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	w.Shell("cp -a . ../copy")
	original := w.Host.Dir
	w.Host.Dir = filepath.Join(w.Root, "copy")
	if scope, err := w.Host.Scope(t.Context()); err != nil || len(scope.Project) > 0 {
		t.Errorf("the copy has %v and %v", scope.Project, err)
	}
	w.Host.Dir = filepath.Join(w.Root, "moved")
	w.Must(os.Rename(original, w.Host.Dir))
	record, err := w.Host.Find(t.Context(), "fix")
	if err != nil || record.Workspace != w.Host.Dir+"/agentbox-worktrees/fix" {
		t.Fatalf("got %+v and %v", record, err)
	}
	if branch := w.Shell("git -C agentbox-worktrees/fix branch --show-current"); branch != "fix\n" {
		t.Errorf("the worktree is on %q", branch)
	}
}

func TestRefuseKeepsNil(t *testing.T) {
	if box.Refuse(nil) != nil || box.IsRefusal(os.ErrExist) || !errors.Is(box.Refuse(os.ErrExist), os.ErrExist) {
		t.Error("a refusal does not stand for its error")
	}
}
