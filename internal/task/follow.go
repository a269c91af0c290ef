package task

import (
	"bytes"
	"context"
	"io"
	"os"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/daemon"
	"agentbox/internal/ui"
)

// EnsureDaemon does nothing unless a task is unfinished. Then it starts the daemon if that has been killed or is older than this
// agentbox.
func (j *Journal) EnsureDaemon(dirs config.Dirs) {
	if len(j.Unfinished()) > 0 {
		_ = daemon.Client{Dirs: dirs}.WakeUnlessStopped()
	}
}

// Await polls the journal and calls check, with whether the journal has changed, until check returns true.
func (j *Journal) Await(ctx context.Context, dirs config.Dirs, check func(changed bool) (done bool)) (err error) {
	const pause, reviveEvery = 25 * time.Millisecond, 80
	for round, changed := 0, true; err == nil && !check(changed); round++ {
		if round%reviveEvery == 0 {
			j.EnsureDaemon(dirs)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
		changed, err = j.Refresh()
	}
	return err
}

// Tail prints what has been added to a log, with control characters escaped.
type Tail struct {
	Path   string
	Out    io.Writer
	offset int64
}

// Print holds an unfinished line back, unless this is the last call.
func (t *Tail) Print(last bool) {
	file, err := os.Open(t.Path)
	if err != nil {
		return
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, t.offset, 1<<62))
	if !last {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	t.offset += int64(len(text))
	_, _ = io.WriteString(t.Out, ui.Escape(string(text)))
}
