package guest

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

func TestOnlyChangesThatGitWouldSeeAreReported(t *testing.T) {
	dir := t.TempDir()
	shell := func(script string) {
		if out, err := exec.Command("sh", "-ec", "cd "+dir+"/work; "+script).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	if err := exec.Command("mkdir", "-p", dir+"/work/src", dir+"/work/deps", dir+"/git/main").Run(); err != nil {
		t.Fatal(err)
	}
	shell(`printf 'deps/\r\n*.log' >.gitignore`)
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Close()
	w := changeWatcher{Watcher: watcher, workspace: dir + "/work", gitDirs: dir + "/git", rules: map[string][]gitignore.Pattern{}}
	w.addAll()
	for _, step := range [][2]string{
		{"touch src/a", "f"}, {"touch deps/a src/a.log ../git/main/index", ""}, {"mkdir -p new/deep", "f"}, {"touch new/deep/a", "f"},
		{"mv new moved", "f"}, {"touch moved/deep/b", "f"}, {"mkdir ../git/main/logs", "r"}, {"echo x >>../git/main/logs/HEAD", "r"},
		{"rm .gitignore", "f"}, {"touch deps/b", "f"},
	} {
		shell(step[0] + "; mkdir .git; rmdir .git") // the last event marks the end of the step
		got := ""
		for ended := false; !ended; {
			select {
			case event := <-watcher.Events:
				ended = filepath.Base(event.Name) == ".git" && event.Has(fsnotify.Remove)
				if kind := w.take(event); kind != 0 && !strings.Contains(got, string(kind)) {
					got += string(kind)
				}
			case <-time.After(time.Minute):
				t.Fatal("no event has come")
			}
		}
		if got != step[1] {
			t.Errorf("`%s` reports %q", step[0], got)
		}
	}
}
