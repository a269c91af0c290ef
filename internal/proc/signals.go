package proc

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Interrupted is the cause of a context that a signal cancelled.
type Interrupted struct {
	Signal syscall.Signal
}

func (Interrupted) Error() string { return "interrupted" }

// Status is the exit status of a process that ends on this signal.
func (i Interrupted) Status() int { return 128 + int(i.Signal) }

// WatchSignals returns a context that the first signal cancels, and a channel of all signals,
// for a session to pass on.
func WatchSignals() (context.Context, <-chan syscall.Signal) {
	ctx, cancel := context.WithCancelCause(context.Background())
	received := endingSignals()
	// A closed pipe must fail the write and leave the process alive to clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	passed := make(chan syscall.Signal, 8)
	go func() {
		for s := range received {
			number, _ := s.(syscall.Signal)
			cancel(Interrupted{Signal: number})
			select {
			case passed <- number:
			default:
			}
		}
	}()
	return ctx, passed
}

func endingSignals() <-chan os.Signal {
	received := make(chan os.Signal, 8)
	signal.Notify(received, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // respect nohup
		signal.Notify(received, syscall.SIGHUP)
	}
	return received
}
