package ui

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	keptOutput = 16 << 10
	clearLine  = "\r\x1b[K"
)

// activeStep is the step whose progress is drawn on the terminal's last line. Several steps may run at once.
var activeStep atomic.Pointer[Step]

// Step is a long piece of work. Its output is written to it, and shows as one moving line on a terminal.
type Step struct {
	streams Streams
	verbose bool
	stop    chan struct{}
	drawing sync.WaitGroup

	mu     sync.Mutex
	output Tail
}

// Step announces a piece of work. With verbose, its output is printed in full.
func (s Streams) Step(verbose bool, format string, args ...any) *Step {
	s.Say(format, args...)
	step := &Step{streams: s, verbose: verbose, stop: make(chan struct{}), output: Tail{Limit: keptOutput}}
	if s.canDraw() && !verbose {
		step.drawing.Go(step.draw)
	}
	return step
}

// SayIfSlow announces work that is usually over at once, unless done is called within a second.
func (s Streams) SayIfSlow(format string, args ...any) (done func()) {
	timer := time.AfterFunc(time.Second, func() { s.Say(format, args...) })
	return func() { timer.Stop() }
}

func (s *Step) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.verbose {
		fmt.Fprint(s.streams.Err, Escape(strings.ReplaceAll(string(p), "\r", "")))
	}
	return s.output.Write(p)
}

// Tail returns the last lines of the output, for an error message.
func (s *Step) Tail(count int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := strings.FieldsFunc(string(s.output.kept), func(r rune) bool { return r == '\n' || r == '\r' })
	return withoutColours(strings.Join(lines[max(0, len(lines)-count):], "\n"))
}

// Done clears the moving line.
func (s *Step) Done() {
	close(s.stop)
	s.drawing.Wait()
}

func (s *Step) draw() {
	started := time.Now()
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-s.stop:
			if activeStep.CompareAndSwap(s, nil) {
				fmt.Fprint(s.streams.Err, clearLine)
			}
			return
		case <-ticker.C:
			activeStep.CompareAndSwap(nil, s)
			if activeStep.Load() != s {
				continue
			}
			width, _, err := term.GetSize(int(s.streams.Err.Fd()))
			if err != nil || width < 2 {
				width = 80
			}
			line := []rune(fmt.Sprintf("  %3.0fs %s", time.Since(started).Seconds(), EscapeLine(s.Tail(1))))
			fmt.Fprint(s.streams.Err, clearLine, string(line[:min(len(line), width-1)]))
		}
	}
}

// withoutColours drops the colour codes that docker's builder wraps around a step's stderr.
func withoutColours(text string) string {
	return strings.TrimSpace(strings.NewReplacer("\x1b[91m", "", "\x1b[0m", "").Replace(text))
}
