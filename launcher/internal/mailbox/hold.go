package mailbox

import (
	"context"
	"os"
	"path/filepath"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
)

// Hold keeps the entry script waiting at one of its steps. It is a mark in a folder of the inbox, and the script waits until
// that folder lists nothing.
type Hold struct {
	mark string
	// alive is a pipe to the process that removes the mark if this process is killed.
	alive *os.File
}

// releasedMark is the hidden name that a hold's mark gets once the work that the box has waited for is done.
const releasedMark = ".released"

// NewHold puts a mark in the inbox's folder of that name. If agentbox is killed, the hold is abandoned.
func NewHold(folder state.Box, name string) (*Hold, error) {
	hold := &Hold{mark: filepath.Join(folder.Inbox(), name, disk.RandomName())}
	if err := disk.Write(hold.mark, nil, 0o600); err != nil {
		return nil, err
	}
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer read.Close()
	hold.alive = write
	args := []string{"-c", `read -r line || rm -f "$0"`, hold.mark}
	watcher, err := proc.Runner{}.Start(context.Background(), proc.Command{Name: "/bin/sh", Args: args, Dir: "/", Stdin: read})
	if err != nil {
		hold.Abandon()
		return nil, err
	}
	go func() { _, _ = watcher.Wait() }()
	return hold, nil
}

// Release lets the box go on.
func (h *Hold) Release() error {
	defer h.Abandon()
	return os.Rename(h.mark, filepath.Join(filepath.Dir(h.mark), releasedMark))
}

// Abandon ends the wait as a kill of agentbox would: a run that has not begun ends, and a set-up goes on without the host.
// After Release it does nothing.
func (h *Hold) Abandon() {
	_ = os.Remove(h.mark)
	_, _ = h.alive.WriteString("done\n")
	_ = h.alive.Close()
}

// preparingFolder has a new name for each run, because a VM's file sharing could serve an old, empty listing of a name that it has seen.
func (r Run) preparingFolder() string { return "preparing." + r.ID }

// Hold keeps a run whose request is Held from beginning. RemoveRequest removes what is left of the hold.
func (r Run) Hold() (*Hold, error) { return NewHold(r.Folder, r.preparingFolder()) }

// IsHeld is true from Hold until the release. It stays true for a hold that was abandoned, since such a run never begins.
func (r Run) IsHeld() bool {
	dir := filepath.Join(r.Folder.Inbox(), r.preparingFolder())
	return disk.IsDir(dir) && !disk.Exists(filepath.Join(dir, releasedMark))
}

// AbandonHold lets the container of a run that IsHeld end, even if the hold's own watcher was killed.
func (r Run) AbandonHold() {
	for _, mark := range disk.List(filepath.Join(r.Folder.Inbox(), r.preparingFolder())) {
		_ = os.Remove(mark)
	}
}
