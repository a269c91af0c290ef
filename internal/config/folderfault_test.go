package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

func TestExplain(t *testing.T) {
	t.Setenv("AGENTBOX_HOME", "")
	root := t.TempDir()
	dirs := Dirs{Cache: root + "/.cache/agentbox", State: root + "/state"}
	boxFile := dirs.State + "/imports/a/workspace/file"
	if err := errors.Join(disk.Write(boxFile, nil, 0o600), disk.Write(root+"/.cache", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	const guess = "start the engine"
	for _, c := range []struct {
		failure error
		hint    string
	}{
		{&fs.PathError{Op: "open", Path: dirs.Cache + "/a", Err: syscall.EROFS}, "set XDG_CACHE_HOME to a folder that you can write"},
		{&os.LinkError{Op: "rename", New: dirs.State + "/a", Err: syscall.EACCES}, "run `chmod -R u+rwX " + dirs.State + "`"},
		{os.MkdirAll(dirs.Cache, 0o700), "move the file " + root + "/.cache away"},
		{disk.LockError(dirs.State+"/lock", syscall.ENOSYS), "set XDG_STATE_HOME to a folder on a local disk"},
		{&fs.PathError{Op: "open", Path: boxFile, Err: syscall.EACCES}, guess},
		{&fs.PathError{Op: "open", Path: dirs.State + "/a", Err: syscall.ENOENT}, guess},
		{&fs.PathError{Op: "open", Path: filepath.Join(root, "other"), Err: syscall.EROFS}, guess},
	} {
		problem, _ := errors.AsType[*ui.Problem](dirs.Explain(ui.Fail("no engine: %w", c.failure).Hint(guess)))
		if !strings.HasPrefix(problem.Fix, c.hint) {
			t.Errorf("%v: got the hint %q, want %q", c.failure, problem.Fix, c.hint)
		}
	}
}
