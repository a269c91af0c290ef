package launcher

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// Where a box sees its inbox and outbox.
const (
	boxPrivate = config.BoxPrivate
	boxInbox   = boxPrivate + "/in"
	boxOutbox  = config.BoxOutbox
	// boxMemory takes the place of /dev/shm where that may be shared.
	boxMemory = boxPrivate + "/memory"
)

//go:embed entry.sh
var entryScript []byte

// run is one command in a box, and the files through which the host and the entry script talk about it.
type run struct {
	folder state.Box
	id     string
	// main is true for the container's main process.
	main bool
	// program is what it runs, if this process ordered it.
	program string
}

// order is what a run is to do.
type order struct {
	// command is empty for a run that only reports on git.
	command []string
	// interpreter runs the command, if the image has it.
	interpreter string
	// session is true if the run sets up the environment that later runs join.
	session       bool
	term          string
	rows, columns uint16
	env           []config.Variable
	preStart      string
	// extra are variables on top of the session's.
	extra []config.Variable
	// sync makes a run that is no session update the box's git. Unreported spares it the report on that.
	sync, unreported bool
	// guest is started before the command, in a box behind the gateway.
	guest []string
	// setUp is a script to run before the command, and writes a command to run after it, given the time of the start.
	setUp  string
	writes []string
	// secrets are the values that a devcontainer's script refers to.
	secrets []string
	// Lifecycle commands can be skipped, write to a log in the outbox, or offer a shell when they fail.
	noLifecycle, logged, mayAsk bool
	// spellings must not lead anywhere, or the run ends before it has begun.
	spellings []spelling
	// marked makes it print its endMark last.
	marked bool
}

func (r run) name() string {
	if r.main {
		return "main"
	}
	return r.id
}

func (r run) orderFile() string { return filepath.Join(r.folder.Inbox(), r.name()+".sh") }

// entry is the command line that starts the run inside the container.
func (r run) entry() []string { return []string{image.Bash, boxInbox + "/entry.sh", r.name()} }

// post leaves the order for the entry script.
func (r run) post(o order) error {
	session := ""
	if o.session {
		session = "1"
	}
	text := fmt.Sprintf("agentbox_run=%s agentbox_session=%s agentbox_term=%s agentbox_rows=%d agentbox_columns=%d\n"+
		"agentbox_interpreter=%s\nagentbox_command=(%s)\n",
		r.id, session, ui.QuotePOSIX(o.term), o.rows, o.columns, ui.QuotePOSIX(o.interpreter), ui.QuotePOSIX(o.command...))
	text += fmt.Sprintf("agentbox_no_lifecycle=%s agentbox_logged=%s agentbox_may_ask=%s\n", onOff(o.noLifecycle), onOff(o.logged), onOff(o.mayAsk))
	text += fmt.Sprintf("agentbox_sync=%s agentbox_unreported=%s\n", onOff(o.session || o.sync), onOff(o.unreported))
	text += "agentbox_guest=(" + ui.QuotePOSIX(o.guest...) + ") agentbox_writes=(" + ui.QuotePOSIX(o.writes...) + ") agentbox_set_up=" + ui.QuotePOSIX(o.setUp) + "\n"
	for _, spelling := range o.spellings {
		text += "agentbox_hidden+=(" + ui.QuotePOSIX(spelling.hidden) + ") agentbox_spellings+=(" + ui.QuotePOSIX(spelling.other) + ")\n"
	}
	if o.marked {
		text += "agentbox_mark='" + r.endMark() + "'\n"
	}
	// The extra variables follow a NUL, which no value has.
	secret := handover(o.env, o.preStart) + "agentbox_secrets=(" + ui.QuotePOSIX(o.secrets...) + ")\n\x00" + exports(o.extra)
	// The id is new, so the box cannot have put a link in the way of the variables.
	return errors.Join(
		disk.WriteIfChanged(filepath.Join(r.folder.Inbox(), "entry.sh"), entryScript),
		disk.WriteIfChanged(filepath.Join(r.folder.Inbox(), "git.sh"), boxgit.Script),
		disk.Write(filepath.Join(r.folder.Outbox(), r.id+".env"), []byte(secret), 0o600),
		r.writeOrder(text))
}

// writeOrder gives the order of the main process a second name, which is new. A VM's file sharing can go on
// serving the old content of a name that it has seen.
func (r run) writeOrder(text string) error {
	if err := disk.Write(r.orderFile(), []byte(text), 0o600); err != nil || !r.main {
		return err
	}
	r.removeOrderCopies()
	return disk.Write(filepath.Join(r.folder.Inbox(), "main."+disk.RandomName()+".order"), []byte(text), 0o600)
}

func (r run) removeOrderCopies() {
	for _, file := range disk.List(r.folder.Inbox()) {
		if r.main && strings.HasSuffix(file, ".order") {
			_ = os.Remove(file)
		}
	}
}

// handover is the script that carries secrets into a container. The entry script empties it at once.
func handover(env []config.Variable, preStart string) string {
	return exports(env) + "agentbox_pre_start=" + ui.QuotePOSIX(preStart) + "\n"
}

func exports(env []config.Variable) string {
	var script strings.Builder
	for _, variable := range env {
		fmt.Fprintf(&script, "export %s=%s\n", variable.Name, ui.QuotePOSIX(variable.Value))
	}
	return script.String()
}

// withdraw makes a run that has not begun end at once.
func (r run) withdraw() { _ = r.writeOrder("exit 130\n") }

// pid returns the entry script's process id in the container, once the run has begun.
func (r run) pid() (pid int, begun bool) {
	pid, begun = r.number(".pid")
	return pid, begun && pid > 0
}

func (r run) begun() bool { return disk.Exists(filepath.Join(r.folder.Outbox(), r.id+".pid")) }

// uncoveredSuffix ends the name of the file in which a run says which spelling has worked.
const uncoveredSuffix = ".uncovered"

// How far the start of a run has come.
const (
	stageLifecycle = "lifecycle"
	stageFailed    = "failed"
	stagePreStart  = "pre_start"
	stageMissing   = "missing"
	stageRunning   = "running"
)

func (r run) stage() string {
	text, _ := disk.ReadUntrusted(r.folder.Outbox(), r.id+".stage", 16)
	return strings.TrimSpace(string(text))
}

// status returns the command's exit status, once it has ended.
func (r run) status() (status int, ended bool) {
	status, ended = r.number(".status")
	return status & 0xff, ended
}

// statusLost is true if the run has ended, and found no room to write its status.
func (r run) statusLost() bool {
	text, err := disk.ReadUntrusted(r.folder.Outbox(), r.id+".status", 16)
	return err == nil && len(text) == 0 && disk.IsFull(r.folder.Dir)
}

// endedAt is zero for a run that has not ended, or was killed.
func (r run) endedAt() time.Time {
	info, err := os.Lstat(filepath.Join(r.folder.Outbox(), r.id+".status"))
	if err != nil {
		return time.Time{}
	}
	return disk.Changed(info)
}

func (r run) number(suffix string) (int, bool) {
	text, _ := disk.ReadUntrusted(r.folder.Outbox(), r.id+suffix, 16)
	number, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return number, err == nil
}

func (r run) remove(suffixes ...string) {
	for _, suffix := range suffixes {
		_ = os.Remove(filepath.Join(r.folder.Outbox(), r.id+suffix))
	}
}

// clean removes the order. The status stays, for any other agentbox that follows the same run.
func (r run) clean() {
	_ = os.Remove(r.orderFile())
	r.removeOrderCopies()
	r.remove(".env")
}

// discard removes all files of a run that nobody else follows.
func (r run) discard() {
	r.clean()
	r.remove(".pid", ".stage", ".status", endedInSuffix)
}
