package tripwire

import (
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"

	"agentbox/internal/link"
)

const (
	socketName = "tripwire.sock"
	allClear   = "clear"
)

var errNoWatcher = errors.New("no watcher")

func (w Wire) listen() (net.Listener, error) { return link.ListenAt(filepath.Join(w.Dir, socketName)) }

// askWatcher has the running watcher do a check. It returns errNoWatcher unless the watcher reports that all is clear.
func (w Wire) askWatcher(ctx context.Context) error {
	watcher, err := link.DialAt(filepath.Join(w.Dir, socketName))
	if err != nil {
		return errNoWatcher
	}
	defer watcher.Close()
	defer context.AfterFunc(ctx, func() { _ = watcher.Close() })()
	switch reply, _ := io.ReadAll(watcher); {
	case string(reply) == allClear:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return errNoWatcher // The watcher has failed or ended. The cause may be gone by now, so the caller checks for itself.
}
