// Package watchui is `agentbox ls --watch`: one live screen of all boxes and tasks.
package watchui

import (
	"context"
	"io"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"

	"agentbox/internal/approval"
	"agentbox/internal/proc"
	"agentbox/internal/terminals"
	"agentbox/launcher"
)

// Run shows the screen until the user quits. With all it lists every project.
func Run(ctx context.Context, l *launcher.Launcher, all bool) error {
	// What a listing has to say, as of a session that has ended, would spoil the screen. It is shown afterwards.
	said, err := os.CreateTemp("", "agentbox-watch-")
	if err != nil {
		return err
	}
	_ = os.Remove(said.Name())
	defer said.Close()
	user, quiet := l.Streams, *l
	quiet.Streams.Out, quiet.Streams.Err = said, said
	defer func() { _, _ = io.Copy(user.Err, io.NewSectionReader(said, 0, 64<<10)) }()

	watching, stop := context.WithCancel(ctx)
	defer stop()
	boxes := &realBoxes{ctx: watching, launcher: &quiet, user: user, all: all, approvals: approval.In(l.Dirs)}
	m := newModel(boxes, all)
	// Drawing twenty times a second is quick enough, and an idle screen then costs next to nothing.
	program := tea.NewProgram(m, tea.WithContext(ctx), tea.WithInput(user.In), tea.WithOutput(user.Out), tea.WithoutSignalHandler(), tea.WithFPS(20))
	boxes.deliver = program.Send
	if err := boxes.follow(); err != nil {
		return err
	}
	go boxes.attendGate()
	leave, err := terminals.In(l.Dirs.State).Serve("", func(request terminals.Request) error {
		program.Send(tea.RawMsg{Msg: request.Notice})
		return nil
	})
	if err != nil {
		return err
	}
	defer leave()
	if _, err = program.Run(); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// attendGate tells the gate that someone is there to be asked. It starts the daemon only once a box has a gate.
func (b *realBoxes) attendGate() {
	for pause := time.Duration(0); proc.Sleep(b.ctx, pause); pause = 2 * time.Second {
		if b.hasGate.Load() && b.approvals.Ensure(b.ctx) == nil {
			b.approvals.Watch(b.ctx)
		}
	}
}
