package launcher

import (
	"context"
	"io"

	"agentbox/internal/keeper"
	"agentbox/internal/supervisor"
	"agentbox/launcher/internal/converse"
	"agentbox/launcher/internal/list"
	"agentbox/launcher/internal/session"
)

// Send gives a live box's agent its next prompt. With force that is typed whatever the agent's screen shows.
// For a box whose session has ended, pass the error to EndedBox.
func (l *Launcher) Send(ctx context.Context, name, prompt string, force bool) error {
	return converse.Send(ctx, l.boxes(), name, keeper.Prompt{Text: prompt, Force: force})
}

// Wait returns the named boxes once they have stopped working or, with onlyFirst, once one of them has.
func (l *Launcher) Wait(ctx context.Context, names []string, onlyFirst bool) ([]Status, error) {
	return converse.Wait(ctx, l.boxes(), names, onlyFirst)
}

// Logs writes a box's conversations as text. With follow it goes on until the session has ended.
func (l *Launcher) Logs(ctx context.Context, name string, follow bool, out io.Writer) error {
	return converse.Logs(ctx, l.boxes(), name, follow, out)
}

// ListByNeed is List with the boxes that need the user first. Changed files are as their supervisors have last counted them.
func (l *Launcher) ListByNeed(ctx context.Context, all bool) ([]Status, error) {
	return list.ByNeed(ctx, l.host(), all)
}

// Refresh is for a box's supervisor. It exchanges commits with the box or saves a checkpoint, unless it finds the box in use.
func (l *Launcher) Refresh(ctx context.Context, id string, due supervisor.Due) (done bool) {
	return session.Refresh(ctx, l.host(), id, due)
}
