package cli

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// taskFlags are the flags of task run and task submit. These commands take only the few defaults that harmlessDefaults lists.
type taskFlags struct {
	Text        []string `arg:"" name:"prompt" optional:"" help:"what the agent is to do; read from standard input if it is - or left out"`
	File        string   `group:"task" short:"f" placeholder:"FILE" complete:"paths" help:"read the prompt from a file"`
	Branch      string   `group:"task" placeholder:"NAME" complete:"branches" help:"work on this branch instead of a new one named agentbox/…"`
	Repo        string   `group:"task" placeholder:"PATH|URL" complete:"paths" help:"work on this repository instead of the current one"`
	Workdir     string   `group:"task" aliases:"cwd" placeholder:"DIR" help:"start the agent in this folder, relative to the repository's root"`
	Model       string   `group:"task" placeholder:"NAME" help:"the model that the agent is to use"`
	Mode        string   `group:"task" placeholder:"tui|headless" help:"control the agent through its interactive screen (tui) or its structured output (headless)"`
	Verify      string   `group:"task" placeholder:"COMMAND" help:"run this command in the box after the agent; the task succeeds only if the command does"`
	VerifyTurns uint8    `group:"task" default:"2" placeholder:"N" help:"if --verify fails, ask the agent to fix the failure up to N times (default 2)"`
	Timeout     duration `group:"task" default:"30m" placeholder:"TIME" help:"stop the task when it has run this long (default 30m); a bare number counts seconds"`
	MaxWait     duration `group:"task" placeholder:"TIME" help:"give up if a rate limit lasts longer than this; the default is the timeout for run, and 24h for submit"`

	Session sessionFlags `embed:""`
	Cluster clusterFlags `embed:""`
	JSON    bool         `group:"task" help:"print the task as JSON"`
}

var (
	// notInTasks are the values that a task refuses, besides notInSafeBoxes. They are left out of a project's flags for a task.
	notInTasks = strings.Fields(`--safe=false --staged=true --use-stash=true --no-git-worktree=true --keep-container=true
		--no-autostart=true --learn=true --history=none`)
	// pointlessInTasks are the session flags that a task accepts, but that change nothing.
	pointlessInTasks = strings.Fields("safe dangerously-skip-permissions detach fresh min-release-age no-overlay")
)

// fitHelpToTasks changes the help of a task's session flags, so that it offers only what a task can do. The flags that it hides
// are still parsed: some were accepted in a release, and the others get an error that says why a task refuses them.
func fitHelpToTasks(flags []*kong.Flag) {
	refused := slices.Concat(notInTasks, notInSafeBoxes)
	for _, flag := range flags {
		flag.Hidden = slices.Contains(pointlessInTasks, flag.Name) || slices.Contains(refused, "--"+flag.Name+"=true")
		switch flag.Name {
		case "history":
			flag.PlaceHolder = "N|all"
			flag.Help = "how many commits of the branch's history the box sees (default 1)"
		case "net":
			flag.Help = "what the box can reach: allowlist (the default), open (any public address) or none"
		case "gate":
			flag.Help = "ask for your approval when the box pushes, or contacts a host that is not on the allowlist; this is the default"
		case "auto-ports":
			flag.Help = "publish every port on which the box listens"
		}
	}
}
