package launcher

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// A job is one attempt at a task: a detached safe session whose command is the guest's driver.

const jobFile = "task.json"

// readJob refuses what an unattended box cannot go with.
func (l *Launcher) readJob(in *inputs) error {
	if in.Job == nil {
		return nil
	}
	if flags := chosenFlags(map[string]bool{
		"--use-stash": in.UseStash, "--no-git-worktree": in.InPlace, "--keep-container": in.Keep, "--no-autostart": in.NoAutostart,
		"--learn": in.Learn, "--history none": in.History < 0,
	}); len(flags) > 0 {
		return ui.Usage("a task cannot go with %s", strings.Join(flags, " or ")).Hint("leave that out")
	}
	if in.agent.Name == agent.None && len(in.Args) == 0 {
		return ui.Usage("with --agent none, a task needs a command after --").Hint("it gets the prompt on its standard input")
	}
	in.Safe, in.Detach, in.SkipPermissions = true, true, true
	return nil
}

// CheckJob does all of a launch's checks that need no engine, and names the box.
func (l *Launcher) CheckJob(ctx context.Context, request Request) (state.Identity, error) {
	in, err := l.readInputs(ctx, request)
	if err != nil {
		return state.Identity{}, err
	}
	return in.identity, nil
}

// planJob comes after planCommand.
func (p *planner) planJob() {
	program := p.plan.Command
	if p.agent.Name != agent.None { // the driver adds the flags
		program = append(program[:1:1], p.Args...)
	}
	p.plan.Command = slices.Concat(p.net.Guest, []string{"task", path.Join(boxInbox, jobFile), boxOutbox, p.plan.interpreter}, program)
	p.plan.interpreter, p.plan.setUp = "", changeDir(p.identity.Workspace, p.Job.Dir)
}

// Job follows a box from outside, and holds its lock only while it changes it. It is for agentbox's own commands.
type Job struct {
	Began time.Time
	// ExitStatus is set by Finish, unless the container was killed.
	ExitStatus *int

	box *box
	run run
	// over is when the session's end was seen, and nextLook when the engine may be asked again.
	over, nextLook time.Time
	unreachable    int
	lostEngine     bool
	stopRelay      func()
}

// FollowJob returns nil if that attempt has not begun.
func (l *Launcher) FollowJob(ctx context.Context, boxID, jobID string) (*Job, error) {
	b, err := l.open(ctx, boxID)
	if err != nil {
		return nil, err
	}
	defer b.close()
	if b.record == nil || b.record.Job == nil || b.record.Job.ID != jobID {
		return nil, nil
	}
	j := &Job{Began: b.record.Job.Began, box: b, run: run{folder: b.folder, id: b.record.Job.Run, main: true}, stopRelay: func() {}}
	if j.current() && b.isRemote() {
		j.stopRelay = b.relayTranscript(ctx)
	}
	return j, nil
}

// Close ends what FollowJob has started.
func (j *Job) Close() { j.stopRelay() }

func (j *Job) current() bool {
	record := j.box.record
	return record != nil && record.Session != nil && record.Session.Run == j.run.id
}

// Open opens a file that the box has written in its outbox.
func (j *Job) Open(name string) (*os.File, error) {
	return disk.OpenUntrusted(j.box.folder.Outbox(), name)
}

// Limit is empty unless the model API's last answer was a 429.
func (j *Job) Limit() gateway.Limit {
	limit, _ := disk.ReadJSON[gateway.Limit](j.box.gatewayFiles().Limit())
	return limit
}

// LostEngine reports whether the session ended while the engine was away.
func (j *Job) LostEngine() bool { return j.lostEngine || disk.Exists(j.box.gatewayFiles().Outage()) }

// Lasted is how long the session has run.
func (j *Job) Lasted() time.Duration { return cmp.Or(j.run.endedAt(), j.over, time.Now()).Sub(j.Began) }

// Over asks the engine only if the box's supervisor has gone, which it starts again if the box has not.
func (j *Job) Over(ctx context.Context) (bool, error) {
	const patience = 60
	b := j.box
	if _, ended := j.run.status(); ended || !j.current() {
		return true, nil
	}
	if b.gatewayFiles().Running() || time.Now().Before(j.nextLook) {
		return false, nil
	}
	if err := b.lock(ctx); err != nil {
		return false, err
	}
	defer b.close()
	if j.nextLook = time.Now().Add(time.Second); !j.current() {
		return true, nil
	}
	if err := b.findContainer(ctx); err != nil { // an engine restarts, and a connection comes back
		j.nextLook = time.Now().Add(5 * time.Second)
		if j.unreachable++; j.unreachable < patience {
			err = nil
		}
		return false, err
	}
	if j.unreachable = 0; !b.live() {
		j.over = time.Now()
		return true, nil
	}
	_, err := b.restoreGateway(ctx)
	return false, err
}

// Stop lets the driver end the agent, and write its result.
func (j *Job) Stop(ctx context.Context) error {
	if err := j.box.needEngine(ctx); err != nil {
		return err
	}
	return j.box.engine.Stop(ctx, j.box.record.Container.Name, stopGrace)
}

// Finish brings the commits home and, unless the agent is to go on, commits the loose work. It can be repeated.
func (j *Job) Finish(ctx context.Context, message string, goesOn func() bool) error {
	b := j.box
	j.over = cmp.Or(j.over, time.Now())
	j.stopRelay()
	if err := b.lock(ctx); err != nil {
		return err
	}
	defer b.close()
	b.summing = true
	if err := b.look(ctx); err != nil || b.record == nil {
		j.lostEngine = j.lostEngine || errors.Is(err, runtime.ErrNotWorking)
		return cmp.Or[error](err, ui.Fail("its box has been removed"))
	}
	if b.live() { // the user has launched the branch again
		return nil
	}
	j.ExitStatus = b.record.ExitStatus
	g, err := b.openGit()
	switch {
	case err != nil:
		return err
	case b.stranded != nil:
		return ui.Fail("some of its commits have not come home: %w", b.stranded)
	case goesOn():
		return nil
	}
	defer b.summarize(ctx)
	if loose, err := g.Loose(ctx); err != nil || len(loose) == 0 && g.Side(ctx) == nil {
		return err
	}
	if err = g.CheckCommittable(ctx); err == nil {
		err = g.CommitLoose(ctx, message)
	}
	if errors.Is(err, boxgit.ErrUnreadable) {
		return err
	} else if err != nil {
		return ui.Fail("its loose work is not committed: %w", err).Hint("it is in %s", b.record.Workspace)
	}
	return nil
}
