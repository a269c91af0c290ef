package launcher

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/link"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
)

// gateFolder is in the inbox. The entry script puts it on PATH.
const gateFolder = "gate"

func (r Request) asksForGate() bool { return r.Gate != nil && *r.Gate }

// readGate leaves an imported box without one: a stranger's code does not get to ring the user's phone.
func readGate(in *inputs) error {
	implied := in.Gate == nil && in.Safe && in.net.Policy.Mode != gateway.ModeNone
	if (implied || in.asksForGate()) && in.Visit == nil && !in.loggingIn {
		// A worktree has no place yet.
		in.net.Gate = &supervisor.Gate{Box: in.identity.Name, Folder: cmp.Or(in.identity.Workspace, in.identity.Project), Push: in.Staging == nil && in.History != boxgit.NoGit}
	}
	if in.asksForGate() && in.SSH {
		in.note("with --ssh the box has your keys, and can push to a host that it may reach without the gate's approval")
	}
	return nil
}

// pushes is false on a remote engine, from which commits come home only at the end.
func (p Plan) pushes() bool {
	return p.Gateway != nil && p.Gateway.Gate != nil && p.Gateway.Gate.Push && p.remote == nil
}

// furnishGate gives the box's git the program that stands for its remotes.
func (s *launch) furnishGate(plan Plan) error {
	dir := filepath.Join(s.folder.Inbox(), gateFolder)
	if !plan.pushes() {
		return os.RemoveAll(dir)
	}
	path, script := filepath.Join(dir, "git-remote-"+link.PushScheme), "#!/bin/sh\nexec "+ui.Quote(plan.Gateway.Guest...)+" push \"$2\"\n"
	if existing, _ := os.ReadFile(path); string(existing) == script {
		return nil
	}
	return errors.Join(disk.Write(path, []byte(script), 0o755), os.Chmod(dir, 0o755))
}

// PreparePush brings a running box's commits home, and checks the push that it wants. It is for agentbox's own supervisor.
func (l *Launcher) PreparePush(ctx context.Context, boxID string, wish link.Push) (boxgit.Push, error) {
	b, err := l.open(ctx, boxID)
	if err != nil {
		return boxgit.Push{}, err
	}
	defer b.close()
	if b.record == nil || b.record.Container == nil || b.isRemote() {
		return boxgit.Push{}, errors.New("this box cannot push")
	}
	g, err := b.openGit()
	if err == nil {
		err = g.MayPush(ctx, wish)
	}
	if err == nil {
		err = b.findContainer(ctx)
	}
	if err != nil {
		return boxgit.Push{}, err
	}
	if b.bringHome(ctx, "", false); b.stranded != nil {
		return boxgit.Push{}, errors.New("the box's commits did not come home; `agentbox diff` on the host says why")
	}
	return g.PlanPush(ctx, wish)
}
