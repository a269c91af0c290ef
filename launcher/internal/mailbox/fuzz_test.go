package mailbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/state"
)

// FuzzRunsFiles gives each of a run's files in the outbox the same content, or makes it a link to that.
func FuzzRunsFiles(f *testing.F) {
	for _, seed := range []string{"0\n", "-1", "+256", "2", "running\n", "99999999999999999999", strings.Repeat("/a", 2049)} {
		f.Add(seed, false)
	}
	f.Add("../private", true)
	f.Add("./x/../../private", true)
	f.Fuzz(func(t *testing.T, content string, isLink bool) {
		run := Run{Folder: state.Box{Dir: t.TempDir()}, ID: "run"}
		if err := errors.Join(disk.Write(run.Folder.Path("private"), []byte("1"), 0o600), os.Mkdir(run.Folder.Outbox(), 0o700)); err != nil {
			t.Fatal(err)
		}
		for _, suffix := range []string{pidSuffix, stageSuffix, statusSuffix, logSuffix, uncoveredSuffix, LastDirSuffix} {
			if isLink { // the system refuses some targets
				_ = os.Symlink(filepath.Join(".", content), run.outboxFile(suffix))
			} else if err := os.WriteFile(run.outboxFile(suffix), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		pid, begun := run.PID()
		status, ended := run.Status()
		_, uncovered := run.Uncovered(make([]Spelling, 2))
		if begun && pid < 1 || status < 0 || status > 255 || len(run.Stage()) > 16 || len(run.LastDir()) > 4096 || len(run.Log(0)) > 1<<20 {
			t.Errorf("the run has the pid %d, the status %d, the stage %q and the folder %q", pid, status, run.Stage(), run.LastDir())
		}
		if isLink && (begun || ended || uncovered || run.Stage()+run.LastDir()+string(run.Log(0)) != "") {
			t.Error("a link has led out of the outbox")
		}
	})
}
