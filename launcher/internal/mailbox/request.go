package mailbox

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
)

//go:embed entry.sh
var entryScript []byte

// Request tells the entry script what a run is to do.
type Request struct {
	// Command is empty for a run that only reports on git.
	Command []string
	// Interpreter runs the command, if the image has it.
	Interpreter string
	// Keeper is the command that keeps the screen of Command, or nil.
	Keeper []string
	// SetUp is a script of agentbox's to run before the command.
	SetUp string
	// ProjectSetUp is the key of the project's own set-up script, if the box may have to run that. It runs in ProjectDir.
	ProjectSetUp, ProjectDir string
	// SetUpAnew disregards that a kept container has had that set-up.
	SetUpAnew bool

	// Session is true if the run sets up the environment that later runs share, from Env and PreStart.
	Session  bool
	Env      []config.Variable
	PreStart string
	// ExtraEnv is for this run alone.
	ExtraEnv []config.Variable
	// Secrets are the values that a devcontainer's script refers to.
	Secrets []string

	// SyncGit updates the box's git first, as a session always does. SkipGitReport leaves out the report at the end.
	SyncGit, SkipGitReport bool
	// StartGuest is run before the command, in a box behind the gateway.
	StartGuest []string
	// ListWrites is run after the command, with the time of the start as one more argument.
	ListWrites []string

	// A devcontainer's lifecycle commands can be skipped. They and the set-up can write to a log in the outbox, or offer a shell when they fail.
	SkipLifecycle, LogLifecycle, OfferShell bool
	// Spellings must not lead anywhere. If one does, the run ends before it has begun.
	Spellings []Spelling
	// Held is true if the run must not begin until its Hold is released.
	Held bool
	// MarkEnd makes the run print its EndMark last.
	MarkEnd bool

	term          string
	rows, columns uint16
}

// Spelling is another way to write the path of something that the box must not see.
type Spelling struct{ Hidden, Other string }

// OnTerminal returns the request with the type and size of the user's terminal.
func (q Request) OnTerminal(out *os.File) Request {
	q.term = os.Getenv("TERM")
	if q.term == "" || strings.Contains(q.term, "/") {
		q.term = "xterm-256color"
	}
	q.rows, q.columns = tty.Size(out)
	return q
}

// Flag is how the scripts in a box take a switch.
func Flag(on bool) string {
	if on {
		return "on"
	}
	return ""
}

// script sets the entry script's variables. It holds no secret.
func (q Request) script(r Run) string {
	var text strings.Builder
	set := func(name, value string) { fmt.Fprintf(&text, "agentbox_%s=%s\n", name, ui.QuotePOSIX(value)) }
	add := func(name string, words ...string) {
		fmt.Fprintf(&text, "agentbox_%s=(%s)\n", name, ui.QuotePOSIX(words...))
	}
	set("run", r.ID)
	set("session", Flag(q.Session))
	set("held", Flag(q.Held))
	set("term", q.term)
	set("rows", fmt.Sprint(q.rows))
	set("columns", fmt.Sprint(q.columns))
	set("interpreter", q.Interpreter)
	set("set_up", q.SetUp)
	set("setup_key", q.ProjectSetUp)
	set("setup_dir", q.ProjectDir)
	set("setup_anew", Flag(q.SetUpAnew))
	set("sync", Flag(q.Session || q.SyncGit))
	set("unreported", Flag(q.SkipGitReport))
	set("no_lifecycle", Flag(q.SkipLifecycle))
	set("logged", Flag(q.LogLifecycle))
	set("may_ask", Flag(q.OfferShell))
	if q.MarkEnd {
		set("mark", r.EndMark())
	}
	add("command", q.Command...)
	add("keeper", q.Keeper...)
	add("guest", q.StartGuest...)
	add("writes", q.ListWrites...)
	var hidden, others []string
	for _, spelling := range q.Spellings {
		hidden, others = append(hidden, spelling.Hidden), append(others, spelling.Other)
	}
	add("hidden", hidden...)
	add("spellings", others...)
	return text.String()
}

// Send leaves the request for the entry script.
func (r Run) Send(q Request) error {
	// The extra variables follow a NUL, which no value has.
	secrets := EnvScript(q.Env, q.PreStart) + "agentbox_secrets=(" + ui.QuotePOSIX(q.Secrets...) + ")\n\x00" + exports(q.ExtraEnv)
	return errors.Join(
		disk.WriteIfChanged(filepath.Join(r.Folder.Inbox(), "entry.sh"), entryScript),
		disk.WriteIfChanged(filepath.Join(r.Folder.Inbox(), "git.sh"), boxgit.Script),
		// The run's id is new, so the box cannot have put a link at this name. The entry script empties the file at once.
		disk.Write(r.outboxFile(secretsSuffix), []byte(secrets), 0o600),
		r.writeRequest(q.script(r)))
}

// Withdraw makes a run that has not begun end at once.
func (r Run) Withdraw() { _ = r.writeRequest("exit 130\n") }

func (r Run) requestFile() string { return filepath.Join(r.Folder.Inbox(), r.name()+".sh") }

// writeRequest also writes the main process's request under a name that is new each time. A VM's file sharing can
// go on serving the old content of a name that it has seen.
func (r Run) writeRequest(text string) error {
	if err := disk.Write(r.requestFile(), []byte(text), 0o600); err != nil || !r.Main {
		return err
	}
	r.removeRequestCopies()
	return disk.Write(filepath.Join(r.Folder.Inbox(), "main."+disk.RandomName()+copySuffix), []byte(text), 0o600)
}

const copySuffix = ".request"

func (r Run) removeRequestCopies() {
	for _, file := range disk.List(r.Folder.Inbox()) {
		if r.Main && strings.HasSuffix(file, copySuffix) {
			_ = os.Remove(file)
		}
	}
}

// EnvScript is the script that carries variables, which may be secret, and the user's pre_start.sh into a container.
func EnvScript(env []config.Variable, preStart string) string {
	return exports(env) + "agentbox_pre_start=" + ui.QuotePOSIX(preStart) + "\n"
}

func exports(env []config.Variable) string {
	var script strings.Builder
	for _, variable := range env {
		fmt.Fprintf(&script, "export %s=%s\n", variable.Name, ui.QuotePOSIX(variable.Value))
	}
	return script.String()
}

// ChangeDir is a script for SetUp that goes to a folder, given by its path in the box or from the workspace's root.
func ChangeDir(dir string) string {
	if dir == "" || dir == "." {
		return ""
	}
	if !path.IsAbs(dir) {
		dir = "./" + dir
	}
	complaint := "error: the box has no folder " + ui.EscapeLine(dir)
	return "cd " + ui.Quote(dir) + " 2>/dev/null || { echo " + ui.Quote(complaint) + " >&2; exit 1; }\n"
}
