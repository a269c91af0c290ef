package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/proc"
	"agentbox/internal/task"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type taskCmd struct {
	Run    taskRunCmd    `cmd:"" tail:"[-- agent args]" help:"run a task, and wait until it has finished"`
	Submit taskSubmitCmd `cmd:"" tail:"[-- agent args]" help:"queue a task to run in the background, and print its id"`
	Ls     taskLsCmd     `cmd:"" help:"list tasks"`
	Status taskLsCmd     `cmd:"" help:"list tasks, as ls does"`
	Logs   taskLogsCmd   `cmd:"" help:"print what a task's agent has said and done"`
	Wait   taskWaitCmd   `cmd:"" help:"wait for tasks, and exit with the status of the first that did not succeed"`
	Cancel taskCancelCmd `cmd:"" help:"cancel tasks, and keep their work"`
	Retry  taskRetryCmd  `cmd:"" help:"queue tasks again, so that their agents continue where they stopped"`
	Mode   taskModeCmd   `cmd:"" help:"show or set whether tasks use an agent's interactive screen or its structured output"`
	Daemon daemonCmd     `cmd:"" help:"start, stop or check the background process that runs queued tasks"`
}

func (taskCmd) description() string {
	return "A task runs in a safe box on a new branch, with the agent's permission prompts turned off. When the task ends, agentbox commits " +
		"any uncommitted work. You can then use diff, review and merge on its box."
}

func (taskCmd) Help() string {
	return `agentbox task submit --verify 'npm test' 'Fix the flaky login test'
agentbox task ls --watch`
}

func (f taskFlags) prompt(a *app) (text string, err error) {
	text = cmp.Or(strings.Join(f.Text, " "), f.Session.Prompt)
	f.File = cmp.Or(f.File, f.Session.PromptFile)
	switch {
	case f.File != "" && text != "":
		return "", ui.Usage("the prompt is given both as text and as a file").Hint("give one of them")
	case f.File != "" && f.File != "-":
		if text, err = textfile.Read(f.File); errors.Is(err, os.ErrNotExist) {
			return "", noPrompt("there is no file " + f.File)
		}
	case text == "-" || f.File == "-" || len(f.Text) == 0 && text == "" && !a.FromTerminal():
		text, err = textfile.ReadFrom(a.In, "standard input")
	}
	text = strings.TrimSpace(text)
	if text == "" && err == nil {
		return "", noPrompt("the prompt is empty")
	}
	return text, err
}

func noPrompt(cause string) error {
	problem := ui.Fail("%s", cause).Hint("give a prompt as an argument, with --file, or on standard input")
	problem.Status = task.StatusNoPrompt
	return problem
}

// specs describes the task once for each of the agents.
func (f taskFlags) specs(a *app, agents []string, maxWait time.Duration) (specs []task.Spec, err error) {
	spec := task.Spec{
		Launch: f.Session.request(), Workdir: f.Workdir, Model: f.Model, Verify: f.Verify, Retries: int(f.VerifyTurns),
		Timeout: f.Timeout.Duration, MaxWait: cmp.Or(f.MaxWait.Duration, maxWait),
	}
	spec.Launch.Name = f.Branch
	spec.Launch.Args = a.tail
	if spec.Prompt, err = f.prompt(a); err != nil {
		return nil, err
	}
	if f.Session.Staged || a.given("safe") == "false" {
		return nil, ui.Usage("a task always runs in a safe box, on a branch of its own").Hint("leave out --staged and --no-safe")
	}
	if a.given("dangerously-skip-permissions") == "false" {
		a.Warn("--no-dangerously-skip-permissions has no effect: a task always runs with the agent's permission prompts off")
	}
	for _, name := range agents {
		mode, err := task.ChooseMode(a.dirs, f.Mode, name)
		if err != nil {
			return nil, err
		}
		if mode.Instead {
			a.Say("the task runs in %s mode: %s", mode.Mode, mode.Source)
		}
		spec.Launch.Agent, spec.Mode = name, mode.Mode
		specs = append(specs, spec)
	}
	return specs, nil
}

// agent returns the agent that the flags and the defaults choose. If there are several, it returns the last.
func (f taskFlags) agent() string { return cmp.Or(f.Session.Agent, agent.Default) }

// submit queues count tasks for each of the specs. In a dry run it prints their plans instead, and returns no task.
func (f taskFlags) submit(ctx context.Context, a *app, l *launcher.Launcher, specs []task.Spec, count int) ([]task.Task, error) {
	if err := f.sendToCluster(ctx, a, l, specs); err != nil {
		return nil, err
	}
	group, err := task.Prepare(ctx, l, specs, count, f.Repo)
	// StatusNotRepository is 2, which for a task means that a rate limit was reached.
	if problem, ok := errors.AsType[*ui.Problem](err); ok && problem.Status == ui.StatusNotRepository {
		problem.Status = ui.StatusFailure
		problem.Fix = "run it in a repository, or name one with --repo"
	}
	if err != nil {
		return nil, err
	}
	if l.DryRun {
		return nil, f.showPlans(ctx, a, l, group)
	}
	return task.Submit(l, group)
}

// sendToCluster changes the specs, if the flags choose a cluster.
func (f taskFlags) sendToCluster(ctx context.Context, a *app, l *launcher.Launcher, specs []task.Spec) error {
	settings, err := f.Cluster.settings(ctx, a, l, f.Session.Limits.engine())
	if err != nil || settings == nil {
		return err
	}
	if settings.AcceptOpenNetwork {
		a.Warn("with --accept-open-network, agentbox does not check that the cluster stops the task from bypassing its allowlist")
	}
	for i := range specs {
		specs[i].Launch.Engine, specs[i].Cluster = settings.Reference(), settings.Context
	}
	return settings.CheckAccess(ctx, l.Runner, a.dirs.Cache)
}

func (f taskFlags) showPlans(ctx context.Context, a *app, l *launcher.Launcher, group []task.Prepared) error {
	var plans []launcher.Plan
	for _, prepared := range group {
		plan, err := prepared.Plan(ctx, l)
		if err != nil {
			return err
		}
		plans = append(plans, plan)
	}
	if f.JSON && len(plans) > 1 {
		return ui.JSON(a.Streams, plans)
	}
	for _, plan := range plans {
		if err := a.presentPlan(plan, f.JSON); err != nil {
			return err
		}
	}
	return nil
}

type taskSubmitCmd struct {
	taskFlags
	Count int `group:"task" default:"1" placeholder:"N" help:"queue N tasks with this prompt for each agent; repeat --agent to name several"`
}

func (taskSubmitCmd) description() string {
	return "The task runs in a safe box on a new branch, with the agent's permission prompts turned off. To follow it, use `agentbox task " +
		"ls` or `agentbox task logs`."
}

func (taskSubmitCmd) Help() string {
	return "agentbox task submit 'Add a --quiet flag'\nagentbox task submit --agent codex --file plan.md\n" +
		"agentbox task submit --agent claude-code --agent codex 'Speed up the parser'"
}

// agents lists each agent that the command line names. A default counts only if the command line names none.
func (c *taskSubmitCmd) agents(a *app) (names []string) {
	for _, given := range a.layers.given {
		name := cmp.Or(given.value, agent.Default)
		if given.flag.Name == "agent" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return []string{c.agent()}
	}
	return names
}

func (c *taskSubmitCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	debug.SetGCPercent(400) // this command is over in moments, and one collection would add a fifth to its time
	if a.given("detach") == "false" {
		a.Warn("--no-detach has no effect, as task submit never waits; to wait for a task, use `agentbox task run`")
	}
	specs, err := c.specs(a, c.agents(a), task.DefaultMaxWait)
	if err != nil {
		return err
	}
	tasks, err := c.submit(ctx, a, l, specs, c.Count)
	if len(tasks) == 0 {
		return err
	}
	return cmp.Or(err, c.print(a, tasks)) // after a failure, too, the user must learn which tasks are queued
}

func (c *taskSubmitCmd) print(a *app, tasks []task.Task) error {
	switch {
	case c.JSON && tasks[0].Group == "":
		return ui.JSON(a.Streams, tasks[0])
	case c.JSON:
		return ui.JSON(a.Streams, tasks)
	}
	_, err := fmt.Fprintln(a.Out, strings.Join(idsOf(tasks), "\n"))
	return err
}

type taskRunCmd struct{ taskFlags }

func (taskRunCmd) description() string {
	return "The task runs in a safe box on a new branch, with the agent's permission prompts turned off. Ctrl-C cancels the task, but " +
		"closing the terminal does not. To run a task in the background, use `agentbox task submit`.\nThe exit status is 0 if the task " +
		"succeeded, and 1 if it failed or was cancelled. It is 2 if a rate limit lasted too long, 3 if there was no prompt, and 124 if " +
		"the time ran out."
}

func (taskRunCmd) Help() string {
	return "agentbox task run --verify 'go test ./...' 'Fix the parser test'"
}

func (c *taskRunCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if a.given("detach") == "true" {
		a.Warn("--detach has no effect, as task run always waits; to run a task in the background, use `agentbox task submit`")
	}
	specs, err := c.specs(a, []string{c.agent()}, c.Timeout.Duration)
	if err != nil {
		return err
	}
	tasks, err := c.submit(ctx, a, l, specs, 1)
	if err != nil || len(tasks) == 0 {
		return err
	}
	t := tasks[0]
	a.Say("task %s, on branch %s; follow it with `agentbox task logs -f %[1]s`", t.ID, t.Branch)
	err = a.await(ctx, &t, a.Err)
	// An interrupt cancels the task, but closing the terminal leaves the task running.
	if interrupted, ok := errors.AsType[proc.Interrupted](err); ok && interrupted.Signal != syscall.SIGHUP {
		defer proc.Protect()()
		if _, err := task.Cancel(l, t.ID); err == nil {
			a.Say("cancelling task %s; its work stays on %s", t.ID, t.Branch)
		}
	}
	if err != nil {
		return err
	}
	a.status = *t.ExitStatus
	if c.JSON {
		return ui.JSON(a.Streams, t)
	}
	_, err = fmt.Fprintln(a.Out, t.Verdict())
	return err
}

// await waits for a task to finish, and keeps t up to date. Meanwhile it copies agentbox's own messages about the task to messages.
func (a *app) await(ctx context.Context, t *task.Task, messages io.Writer) error {
	journal, err := task.In(a.dirs.State).Read()
	if err != nil {
		return err
	}
	log := task.Tail{Path: journal.Log(t.ID), Out: messages}
	return journal.Await(ctx, a.dirs, func(changed bool) bool {
		before := t.State
		if now, found := journal.Get(t.ID); changed && found {
			*t = now
		}
		log.Print(t.Finished())
		if t.State == task.Waiting && before != task.Waiting {
			a.Say("task %s waits for %s", t.ID, t.Detail)
		}
		return t.Finished()
	})
}
