// Package task queues unattended work, runs each task in a safe box, and keeps what became of it.
package task

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/driver"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

const formatVersion = 1

// The states of a task. The first three are not final.
const (
	Queued  = "queued"
	Running = "running"
	// Waiting is after a rate limit.
	Waiting   = "waiting"
	Done      = "done"
	Failed    = "failed"
	Limited   = "limited"
	TimedOut  = "timeout"
	Cancelled = "cancelled"
)

// StatusNoPrompt is the exit status for an empty or missing prompt.
const StatusNoPrompt = 3

var exitStatuses = map[string]int{Done: 0, Failed: 1, Cancelled: 1, Limited: 2, TimedOut: 124}

// Task is the part of a task that changes over time. The rest is its Spec.
type Task struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	State   string `json:"state"`
	// ExitStatus is nil until the state is final.
	ExitStatus *int   `json:"exit_status"`
	Detail     string `json:"detail,omitempty"`
	Title      string `json:"title"`
	Agent      string `json:"agent"`
	Mode       string `json:"mode"`
	Project    string `json:"project"`
	Branch     string `json:"branch"`
	Box        string `json:"box"`
	Transcript string `json:"transcript"`
	Decisions  string `json:"decisions"`
	// Cluster is the kubectl context of a task on Kubernetes.
	Cluster string `json:"cluster,omitempty"`
	// Group is the id of the first of several tasks that were given one prompt. It is empty for a single task.
	Group string `json:"group,omitempty"`
	// Changes is the size of the branch's work when the task ended. It is nil if that is not known.
	Changes *boxgit.DiffSize `json:"changes,omitempty"`

	Created time.Time `json:"created"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// ResumeAt is when a waiting task goes on. No limit holds it up past GiveUpAt.
	ResumeAt time.Time `json:"resume_at,omitzero"`
	GiveUpAt time.Time `json:"give_up_at,omitzero"`

	Usage *driver.Usage `json:"usage,omitempty"`
	// Attempts counts its box's sessions, and Turns its prompts.
	Attempts int `json:"attempts,omitempty"`
	Turns    int `json:"turns,omitempty"`
	// Spent starts again with a retry.
	Spent Spent `json:"spent,omitzero"`
	// The logs' sizes are as of the end of the last attempt.
	TranscriptBytes int64 `json:"transcript_bytes,omitempty"`
	DecisionBytes   int64 `json:"decision_bytes,omitempty"`
}

// Spent is what counts against a task's bounds.
type Spent struct {
	Seconds             float64 `json:"seconds"`
	FailedVerifications int     `json:"failed_verifications,omitempty"`
	Limits              int     `json:"limits,omitempty"`
	Interruptions       int     `json:"interruptions,omitempty"`
}

func isFinal(state string) bool {
	_, final := exitStatuses[state]
	return final
}

// Finished reports whether its state is final.
func (t Task) Finished() bool { return isFinal(t.State) }

func (t Task) ended(state, detail string) Task {
	const maxDetail = 500
	t.State = state
	t.Detail = ui.Cut(strings.Join(strings.Fields(detail), " "), maxDetail)
	t.ExitStatus = new(exitStatuses[state])
	t.Ended = time.Now()
	t.ResumeAt = time.Time{}
	t.GiveUpAt = time.Time{}
	return t
}

// Verdict returns one line with the task's state, branch and logs.
func (t Task) Verdict() string {
	state := t.State
	if t.Detail != "" {
		state += " (" + t.Detail + ")"
	}
	return ui.EscapeLine(fmt.Sprintf("task %s %s; branch: %s; transcript: %s; decisions: %s", t.ID, state, t.Branch, t.Transcript, t.Decisions))
}

// Spec is what was asked. It never changes, apart from its time limits.
type Spec struct {
	Version int `json:"version"`
	// Dir is the folder that the launch starts from, and Workdir the agent's, from the repository's root.
	Dir     string `json:"dir"`
	Workdir string `json:"workdir,omitempty"`
	// Parent is the branch that the task's branch starts from, if any.
	Parent string `json:"parent,omitempty"`
	// Cluster is as in a Task.
	Cluster string `json:"cluster,omitempty"`
	// Launch is stored under its Go field names, which are released and so do not change.
	Launch launcher.Request `json:"launch"`

	Prompt  string        `json:"prompt"`
	Mode    string        `json:"mode"`
	Model   string        `json:"model,omitempty"`
	Verify  string        `json:"verify,omitempty"`
	Retries int           `json:"verify_turns"`
	Timeout time.Duration `json:"timeout"`
	MaxWait time.Duration `json:"max_wait"`
}

// Store is the tasks' folder.
type Store struct{ Dir string }

// In returns the Store in a state folder.
func In(stateDir string) Store { return Store{Dir: filepath.Join(stateDir, "tasks")} }

func (s Store) specFile(id string) string { return filepath.Join(s.Dir, id+".json") }

// environmentFile holds keys, and exists only until the task has finished.
func (s Store) environmentFile(id string) string { return filepath.Join(s.Dir, "environments", id) }

func (s Store) path(id, name string) string { return filepath.Join(s.Dir, id, name) }

// Log has agentbox's own messages about a task.
func (s Store) Log(id string) string { return s.path(id, "agentbox.log") }

func (s Store) spec(id string) (Spec, error) {
	return disk.ReadStored[Spec](s.specFile(id), formatVersion, func(err error) error {
		return ui.Fail("cannot read %s: %w", s.specFile(id), err).
			Hint("submit the task again; with --branch, it continues from the work that is on that branch")
	})
}

// title is the start of a prompt.
func title(prompt string) string {
	const maxLength = 60
	line, _, _ := strings.Cut(strings.TrimSpace(prompt), "\n")
	if letters := []rune(line[:min(len(line), 4*maxLength+4)]); len(letters) > maxLength {
		return string(letters[:maxLength-1]) + "…"
	}
	return line
}

// slug is a prompt's first words, for a branch.
func slug(prompt string) string {
	const maxLength = 40
	var name string
	for word := range strings.FieldsFuncSeq(strings.ToLower(title(prompt)), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
		if len(name)+len(word) > maxLength {
			break
		}
		name += "-" + word
	}
	return cmp.Or(strings.TrimPrefix(name, "-"), "task")
}
