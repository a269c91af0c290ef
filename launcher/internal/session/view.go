package session

import (
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"agentbox/internal/keeper"
	"agentbox/internal/tty"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
)

// view is a connection to the screen of a session's keeper. It takes the place of the backend's client in an attach.
type view struct {
	keeper keeper.Client
	// first is the beginning of the screen, whose arrival has shown that the keeper is there.
	first []byte
	// sessionIsEnding is asked when the connection has ended.
	sessionIsEnding func() bool
	ended           chan struct{}
	killed          atomic.Bool
}

// openView returns nil if the session has no keeper, or none yet.
func openView(b *box.Box, run mailbox.Run) *view {
	if settings, err := b.Supervisor().Load(); err != nil || settings.Keeper == nil || !b.HasLink() {
		return nil
	}
	if run.Stage() != mailbox.StageRunning && !b.IsRemote() {
		return nil
	}
	client, err := b.Supervisor().DialKeeper()
	if err != nil {
		return nil
	}
	rows, columns := tty.Size(b.Streams.Out)
	first := make([]byte, 32<<10)
	_ = client.SetReadDeadline(time.Now().Add(10 * time.Second))
	_ = client.View(int(rows), int(columns))
	n, _ := client.Read(first)
	if n == 0 {
		_ = client.Close()
		return nil
	}
	_ = client.SetReadDeadline(time.Time{})
	files := b.Supervisor()
	return &view{keeper: client, first: first[:n], ended: make(chan struct{}), sessionIsEnding: func() bool {
		// Asking for a keeper that has gone takes a second, within which most sessions have ended.
		for range 50 {
			if run.Ended() || !files.Running() {
				return false
			}
			time.Sleep(20 * time.Millisecond)
		}
		return !files.KeeperAnswers()
	}}
}

// connect joins the view to a bridge's terminal. It works on a copy of that file, as a client's process would.
func (v *view) connect(program, user *os.File) error {
	fd, err := syscall.Dup(int(program.Fd()))
	if err != nil {
		return err
	}
	syscall.CloseOnExec(fd)
	_ = syscall.SetNonblock(fd, true) // so that closing it ends a read
	terminal := os.NewFile(uintptr(fd), "terminal")
	go func() {
		defer close(v.ended)
		defer terminal.Close()
		_, _ = terminal.Write(v.first)
		_, _ = io.Copy(terminal, v.keeper)
	}()
	go func() {
		buffer := make([]byte, 32<<10)
		for {
			n, err := terminal.Read(buffer)
			if err != nil || v.keeper.Type(keeper.Input{Keys: buffer[:n]}) != nil {
				return
			}
		}
	}()
	go v.passSizes(user)
	return nil
}

func (v *view) passSizes(user *os.File) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		rows, columns := tty.Size(user)
		_ = v.keeper.Type(keeper.Input{Rows: int(rows), Columns: int(columns)})
		select {
		case <-resized:
		case <-v.ended:
			return
		}
	}
}

// Wait returns when the user has left, or the session has ended. The keeper ends a moment before that, while the entry script reports
// on git. If only the link is lost, Wait returns too.
func (v *view) Wait() (int, error) {
	<-v.ended
	defer v.keeper.Close()
	for !v.killed.Load() && v.sessionIsEnding() {
		continue
	}
	return 0, nil
}

func (v *view) Kill() {
	v.killed.Store(true)
	_ = v.keeper.Close()
}
