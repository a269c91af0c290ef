package mailbox

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/state"
)

// Run is one command in a box: a session, or a command beside it.
type Run struct {
	Folder state.Box
	ID     string
	// Main is true for the container's main process.
	Main bool
}

// NewRun returns a run that is not the main process.
func NewRun(folder state.Box) Run { return Run{Folder: folder, ID: disk.RandomName()} }

// SessionRun returns the run of a recorded session.
func SessionRun(folder state.Box, session *state.Session) Run {
	return Run{Folder: folder, ID: session.Run, Main: session.Main}
}

// A run's files in the outbox are named by its id and one of these.
const (
	secretsSuffix   = ".env"
	pidSuffix       = ".pid"
	stageSuffix     = ".stage"
	statusSuffix    = ".status"
	logSuffix       = ".log"
	uncoveredSuffix = ".uncovered"
	// clockSuffix is for the file whose time agentbox_let_clock_pass, in entry.sh, compares with the pid file's.
	clockSuffix = pidSuffix + ".now"
	// LastDirSuffix is for the folder in which a script ended.
	LastDirSuffix = ".dir"
	// WritesSuffix is for the list of what a staged run wrote outside the project.
	WritesSuffix = ".writes"
)

// The stages of a run's start that the host tells apart.
const (
	StageLifecycleFailed = "failed"
	StagePreStart        = "pre_start"
	StageSetUpFailed     = "setup_failed"
	StageNoSuchCommand   = "missing"
	StageRunning         = "running"
)

func (r Run) name() string {
	if r.Main {
		return "main"
	}
	return r.ID
}

// Entry is the command line that starts the run inside the container.
func (r Run) Entry() []string { return []string{image.Bash, Inbox + "/entry.sh", r.name()} }

// EndMark ends the run's output, if its request asks for that. A terminal ignores it.
func (r Run) EndMark() string { return "\x1b]9100;" + r.ID + "\a" }

// PathInBox is where the box has one of the run's files.
func (r Run) PathInBox(suffix string) string { return path.Join(Outbox, r.ID+suffix) }

func (r Run) outboxFile(suffix string) string { return filepath.Join(r.Folder.Outbox(), r.ID+suffix) }

// PIDFile appears when the run has begun.
func (r Run) PIDFile() string { return r.outboxFile(pidSuffix) }

// StatusFile appears when the run has ended.
func (r Run) StatusFile() string { return r.outboxFile(statusSuffix) }

// Begun reports whether the entry script has taken the request. From then on the box may hold new work.
func (r Run) Begun() bool { return disk.Exists(r.PIDFile()) }

// PID returns the entry script's process id in the container, once the run has begun.
func (r Run) PID() (pid int, begun bool) {
	pid, begun = r.number(pidSuffix)
	return pid, begun && pid > 0
}

// Stage returns how far the start has come, or "".
func (r Run) Stage() string { return r.text(stageSuffix, 16) }

// LastDir returns the folder in the box that the run has noted under LastDirSuffix, or "".
func (r Run) LastDir() string {
	text, _ := disk.ReadUntrusted(r.Folder.Outbox(), r.ID+LastDirSuffix, 4096)
	return strings.TrimSuffix(string(text), "\n")
}

// Status returns the command's exit status, once it has ended.
func (r Run) Status() (status int, ended bool) {
	status, ended = r.number(statusSuffix)
	return status & 0xff, ended
}

// Ended reports whether the run has written its exit status. A run that was killed never does.
func (r Run) Ended() bool {
	_, ended := r.Status()
	return ended
}

// StatusLost is true if the run has ended, and found no room to write its status.
func (r Run) StatusLost() bool {
	text, err := disk.ReadUntrusted(r.Folder.Outbox(), r.ID+statusSuffix, 16)
	return err == nil && len(text) == 0 && disk.IsFull(r.Folder.Dir)
}

// EndedAt is zero for a run that has not ended, or was killed.
func (r Run) EndedAt() time.Time {
	info, err := os.Lstat(r.StatusFile())
	if err != nil {
		return time.Time{}
	}
	return disk.Changed(info)
}

// Uncovered returns the one of the request's spellings that has reached a hidden path, if any has.
func (r Run) Uncovered(spellings []Spelling) (Spelling, bool) {
	index, failed := r.number(uncoveredSuffix)
	if !failed || index < 0 || index >= len(spellings) {
		return Spelling{}, false
	}
	return spellings[index], true
}

// Log returns the next part of the lifecycle commands' output, from an offset.
func (r Run) Log(offset int64) []byte {
	log, err := disk.OpenUntrusted(r.Folder.Outbox(), r.ID+logSuffix)
	if err != nil {
		return nil
	}
	defer log.Close()
	text, _ := io.ReadAll(io.NewSectionReader(log, offset, 1<<20))
	return text
}

func (r Run) text(suffix string, limit int64) string {
	text, _ := disk.ReadUntrusted(r.Folder.Outbox(), r.ID+suffix, limit)
	return strings.TrimSpace(string(text))
}

func (r Run) number(suffix string) (int, bool) {
	number, err := strconv.Atoi(r.text(suffix, 16))
	return number, err == nil
}

// RemoveSecrets removes the file that carried the request's variables.
func (r Run) RemoveSecrets() { _ = os.Remove(r.outboxFile(secretsSuffix)) }

// RemoveRequest leaves the status, for any other agentbox that follows the same run.
func (r Run) RemoveRequest() {
	_ = os.Remove(r.requestFile())
	_ = os.RemoveAll(filepath.Join(r.Folder.Inbox(), r.preparingFolder()))
	r.removeRequestCopies()
	r.RemoveSecrets()
}

// Discard removes all files of a run that nobody else follows.
func (r Run) Discard() {
	r.RemoveRequest()
	for _, suffix := range []string{pidSuffix, clockSuffix, stageSuffix, statusSuffix, LastDirSuffix} {
		_ = os.Remove(r.outboxFile(suffix))
	}
}
