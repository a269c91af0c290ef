package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"agentbox/internal/daemon"
	"agentbox/internal/lists"
	"agentbox/internal/task"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// findTasks reads the journal and looks up the named tasks. It also restarts the queue's daemon, if that has been killed.
func (a *app) findTasks(names []string) (journal *task.Journal, tasks []task.Task, err error) {
	if journal, err = task.In(a.dirs.State).Read(); err != nil {
		return nil, nil, err
	}
	if damage := journal.Damage(); damage != nil {
		a.WarnError(damage)
	}
	for _, name := range names {
		t, err := journal.Find(name)
		if err != nil {
			return nil, nil, err
		}
		tasks = append(tasks, t)
	}
	if !a.grammar.DryRun {
		journal.EnsureDaemon(a.dirs)
	}
	return journal, tasks, nil
}

func idsOf(tasks []task.Task) []string {
	return lists.Map(tasks, func(t task.Task) string { return t.ID })
}

type taskLsCmd struct {
	ID    []string `arg:"" optional:"" help:"the tasks to describe in detail; if left out, all tasks are listed in a table"`
	JSON  bool     `help:"print JSON"`
	Watch bool     `short:"f" aliases:"follow" help:"print the list again whenever it changes, until you press Ctrl-C"`
}

func (taskLsCmd) Help() string { return "agentbox task ls --watch" }

func (c *taskLsCmd) Run(ctx context.Context, a *app) error {
	journal, tasks, err := a.findTasks(c.ID)
	if err != nil {
		return err
	}
	var printErr error
	err = journal.Await(ctx, a.dirs, func(changed bool) bool {
		if changed {
			printErr = c.print(a, journal, idsOf(tasks))
		}
		return !c.Watch || printErr != nil
	})
	if err != nil {
		return err
	}
	return printErr
}

func (c *taskLsCmd) print(a *app, journal *task.Journal, ids []string) error {
	if c.JSON {
		return journal.WriteJSON(a.Out, ids)
	}
	if c.Watch && a.ToTerminal() {
		_, _ = a.Out.WriteString("\x1b[H\x1b[2J")
	}
	if len(ids) > 0 {
		return a.describeTasks(journal, ids)
	}
	rows := journal.Rows()
	if len(rows) == 0 {
		a.Say("there is no task; queue one with `agentbox task submit PROMPT`")
		return nil
	}
	if (daemon.Client{Dirs: a.dirs}).StoppedByUser() && slices.ContainsFunc(rows, func(row task.Row) bool { return row.State == task.Queued }) {
		defer a.Say("the daemon is stopped, so queued tasks wait; start it with `agentbox task daemon start`")
	}
	return a.Table(taskTable(rows))
}

// taskTable has a column for the size of the changes only if there are tasks to compare, since scripts may count its columns.
func taskTable(rows []task.Row) [][]string {
	compares := slices.ContainsFunc(rows, func(row task.Row) bool { return row.Group != "" })
	table := make([][]string, 0, len(rows)+1)
	add := func(id, state, agent, age, branch, changes, prompt string) {
		if compares {
			table = append(table, []string{id, state, agent, age, branch, changes, prompt})
		} else {
			table = append(table, []string{id, state, agent, age, branch, prompt})
		}
	}
	add("ID", "STATE", "AGENT", "AGE", "BRANCH", "CHANGES", "PROMPT")
	for _, row := range rows {
		changes := noValue
		if compares && row.Changes != nil {
			changes = row.Changes.String()
		}
		add(row.ID, row.State, row.Agent, ui.Age(row.Created), row.Branch, changes, row.Title)
	}
	return table
}

// describeTasks prints the details of each task, and then a table of all tasks that were submitted together with them.
func (a *app) describeTasks(journal *task.Journal, ids []string) error {
	var table labelled
	var groups []string
	for _, id := range ids {
		t, _ := journal.Get(id)
		describeTask(&table, t)
		if t.Group != "" {
			groups = append(groups, t.Group)
		}
	}
	if err := a.Table(table); err != nil || len(groups) == 0 {
		return err
	}
	fmt.Fprintln(a.Out)
	return a.Table(taskTable(lists.Filter(journal.Rows(), func(row task.Row) bool { return slices.Contains(groups, row.Group) })))
}

func describeTask(table *labelled, t task.Task) {
	table.add("task", t.ID)
	table.add("state", t.State)
	if t.Detail != "" {
		table.add("detail", t.Detail)
	}
	table.add("prompt", t.Title)
	table.add("agent", t.Agent+", "+t.Mode)
	table.add("project", t.Project)
	table.add("branch", t.Branch)
	table.add("work", ui.Count(t.Turns, "turn")+" in "+(time.Duration(t.Spent.Seconds)*time.Second).String())
	if used := t.Usage; used != nil {
		table.add("tokens", fmt.Sprintf("%d in, %d cached, %d out", used.InputTokens, used.CachedTokens, used.OutputTokens))
		if used.Cost != nil {
			table.add("cost", "$"+strconv.FormatFloat(*used.Cost, 'f', 4, 64))
		}
	}
	table.add("transcript", t.Transcript)
	table.add("decisions", t.Decisions)
}

type taskLogsCmd struct {
	ID        string `arg:"" help:"a task's id, the first characters of its id, or its branch"`
	Follow    bool   `short:"f" help:"keep printing until the task has finished"`
	Decisions bool   `help:"print the log in which the agent has noted its decisions instead"`
}

func (taskLogsCmd) Help() string { return "agentbox task logs -f k3v9" }

func (c *taskLogsCmd) Run(ctx context.Context, a *app) error {
	journal, tasks, err := a.findTasks([]string{c.ID})
	if err != nil {
		return err
	}
	t := tasks[0]
	messages := task.Tail{Path: journal.Log(t.ID), Out: a.Err}
	log := task.Tail{Path: t.Transcript, Out: a.Out}
	if c.Decisions {
		messages.Out = io.Discard
		log.Path = t.Decisions
	}
	return journal.Await(ctx, a.dirs, func(bool) bool {
		t, _ = journal.Get(t.ID)
		last := t.Finished() || !c.Follow
		log.Print(last)
		messages.Print(last)
		return last
	})
}

type taskWaitCmd struct {
	ID   []string `arg:"" optional:"" help:"the tasks to wait for; all unfinished tasks if left out"`
	JSON bool     `help:"print the tasks as JSON"`
}

func (taskWaitCmd) Help() string { return "agentbox task wait" }

func (c *taskWaitCmd) Run(ctx context.Context, a *app) error {
	journal, tasks, err := a.findTasks(c.ID)
	if err != nil {
		return err
	}
	ids := idsOf(tasks)
	if len(ids) == 0 {
		ids = journal.Unfinished()
	}
	done := []task.Task{}
	told := false
	err = journal.Await(ctx, a.dirs, func(changed bool) bool {
		for changed && len(done) < len(ids) {
			t, _ := journal.Get(ids[len(done)])
			if !t.Finished() {
				if !told && t.State != task.Running && (daemon.Client{Dirs: a.dirs}).StoppedByUser() {
					told = true
					a.Warn("the daemon is stopped, so task %s waits for `agentbox task daemon start`", t.ID)
				}
				break
			}
			done = append(done, t)
			if a.status == 0 {
				a.status = *t.ExitStatus
			}
			if !c.JSON {
				fmt.Fprintln(a.Out, t.Verdict())
			}
		}
		return len(done) == len(ids)
	})
	if err != nil || !c.JSON {
		return err
	}
	return ui.JSON(a.Streams, done)
}

type taskCancelCmd struct {
	ID []string `arg:"" help:"the tasks to cancel"`
}

func (taskCancelCmd) Help() string { return "agentbox task cancel k3v9" }

func (c *taskCancelCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	var ending []task.Task
	for _, name := range c.ID {
		switch t, err := task.Cancel(l, name); {
		case err != nil:
			return err
		case t.Finished():
			a.Say("task %s had finished already: %s", t.ID, t.State)
		case l.DryRun:
			a.Say("would cancel task %s", t.ID)
		default:
			ending = append(ending, t)
		}
	}
	for _, t := range ending {
		if err := a.await(ctx, &t, io.Discard); err != nil {
			return err
		}
		a.Say("%s", t.Verdict())
	}
	return nil
}

type taskRetryCmd struct {
	ID      []string `arg:"" help:"the tasks to retry, which must have ended without success"`
	Timeout duration `placeholder:"TIME" help:"use this timeout instead of the earlier one"`
}

func (taskRetryCmd) Help() string { return "agentbox task retry k3v9 --timeout 1h" }

func (c *taskRetryCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	for _, name := range c.ID {
		switch t, err := task.Retry(ctx, l, name, c.Timeout.Duration); {
		case err != nil:
			return err
		case l.DryRun:
			a.Say("would queue task %s again", t.ID)
		default:
			fmt.Fprintln(a.Out, t.ID)
		}
	}
	return nil
}

type taskModeCmd struct {
	Value string `arg:"" optional:"" enum:"tui,headless,default," default:"" help:"the mode to save: tui (the interactive screen) or headless (structured output); default gives each agent its usual mode again"`
	Agent string `short:"a" placeholder:"NAME" complete:"agents" help:"show the mode that this agent would use"`
	JSON  bool   `help:"print JSON"`
}

func (taskModeCmd) Help() string { return "agentbox task mode headless" }

func (c *taskModeCmd) Run(a *app) error {
	if c.Value != "" && a.grammar.DryRun {
		a.Say("would set the mode to %s", c.Value)
	} else if c.Value != "" {
		if err := task.SetMode(a.dirs, c.Value); err != nil {
			return err
		}
	}
	mode, err := task.ChooseMode(a.dirs, "", c.Agent)
	if err != nil {
		return err
	}
	if c.JSON {
		return ui.JSON(a.Streams, mode)
	}
	_, err = fmt.Fprintf(a.Out, "%s (%s)\n", mode.Mode, ui.EscapeLine(mode.Source))
	return err
}
