package driver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/tty"
)

const (
	// settled is how long a screen stays still before it is typed on, and idle before a turn is given up without a hook's word.
	settled = 500 * time.Millisecond
	idle    = 30 * time.Second
	// handsOff is how long after a person's last key the session stays theirs.
	handsOff = 2 * time.Minute
)

// screen keeps the agent's interactive screen on a terminal of its own, and passes that on to whoever attaches.
type screen struct {
	*driver
	bridge  *tty.Bridge
	stop    func()
	ended   chan struct{}
	status  int
	signals follower
	// history is the agent's own record of the conversation, if a hook has named it.
	history follower
	// heard has the hooks' events since the last prompt.
	heard []signal

	mu           sync.Mutex
	drawn, typed time.Time
	pasting      bool
	shown        tail
}

// signal is what a hook has written.
type signal struct {
	Event      string `json:"hook_event_name"`
	Transcript string `json:"transcript_path"`
	Error      string
	Background []json.RawMessage `json:"background_tasks"`
	// Codex has Type. Each agent has its own name for its last words.
	Type   string
	Claude string `json:"last_assistant_message"`
	Codex  string `json:"last-assistant-message"`
}

// follower reads what has been added to a file.
type follower struct {
	path   string
	offset int64
	lines  lines
}

func (f *follower) read() {
	if file, err := os.Open(f.path); err == nil {
		count, _ := io.Copy(&f.lines, io.NewSectionReader(file, f.offset, 1<<30))
		f.offset += count
		_ = file.Close()
	}
}

func (s *screen) start(ctx context.Context) (err error) {
	s.signals = follower{path: filepath.Join(os.TempDir(), "agentbox-signals-"+disk.RandomName()), lines: lines{each: s.hear}}
	args, err := s.agent.Unattended(agent.Turn{Screen: true, Resume: s.Resume, Model: s.Model, Args: s.args, Signals: s.signals.path})
	if err != nil {
		return err
	}
	// A person who has quit the agent has handed it back.
	s.drawn, s.typed, s.pasting = time.Now(), time.Time{}, false
	if s.bridge, err = tty.Open(os.Stdin, os.Stdout, tty.Options{OnOutput: s.onOutput, OnKeys: s.onKeys}); err != nil {
		return err
	}
	terminal := s.bridge.Program()
	ctx, s.stop = context.WithCancel(ctx)
	process, err := proc.Runner{}.Start(ctx, proc.Command{
		Name: s.program[0], Args: slices.Concat(s.program[1:], args), Stdin: terminal, Stdout: terminal, Stderr: terminal, OwnTerminal: true, WithGroup: true,
	})
	ended := make(chan struct{})
	s.ended = ended
	if err != nil {
		close(ended)
		return err
	}
	s.bridge.Begin()
	go func() {
		s.status, _ = process.Wait()
		close(ended)
	}()
	return nil
}

func (s *screen) close() {
	if s.bridge != nil {
		s.stop()
		<-s.ended
		s.bridge.Close()
		s.history.read()
		s.bridge = nil
	}
}

func (s *screen) onOutput(text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drawn, s.pasting = time.Now(), s.pasting || bytes.Contains(text, []byte("?2004h"))
	_, _ = s.shown.Write(text)
}

// onKeys passes over what a terminal says by itself, which starts with an escape.
func (s *screen) onKeys(keys []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(keys) == 1 || len(keys) > 1 && (keys[0] != '\x1b' || keys[len(keys)-1] == 'u' && keys[2] != '?' || keys[len(keys)-1] == '~') {
		s.typed = time.Now()
	}
}

func (s *screen) hear(line []byte) {
	var heard signal
	if json.Unmarshal(line, &heard) != nil {
		return
	}
	// Only Claude Code's record has the form of its structured output.
	if heard.Event == "SessionStart" && heard.Transcript != s.history.path {
		s.history = follower{path: heard.Transcript, lines: lines{each: (&stream{driver: s.driver}).take}}
		if info, err := os.Stat(heard.Transcript); err == nil {
			s.history.offset = info.Size()
		}
	}
	s.heard = append(s.heard, heard)
}

// view is the screen at one moment.
type view struct {
	still, untouched time.Duration
	pasting          bool
}

// await is false if the agent ends first, or the time is up.
func (s *screen) await(limit time.Duration, done func(view) bool) bool {
	for deadline := time.Now().Add(limit); limit == 0 || time.Now().Before(deadline); {
		s.signals.read()
		s.history.read()
		s.mu.Lock()
		now := view{still: time.Since(s.drawn), untouched: time.Since(s.typed), pasting: s.pasting}
		s.mu.Unlock()
		if done(now) {
			return true
		}
		select {
		case <-s.ended:
			return false
		case <-time.After(25 * time.Millisecond):
		}
	}
	return false
}

func (s *screen) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *screen) lastShown() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	isFrame := func(r rune) bool { return unicode.IsSpace(r) || r >= '─' && r <= '▟' }
	return endOf(strings.Join(strings.FieldsFunc(s.shown.String(), isFrame), " "), 1000)
}

func endOf(text string, size int) string {
	return strings.ToValidUTF8(text[max(0, len(text)-size):], "")
}

// failure quotes as much of the screen as fits into a verdict.
func (s *screen) failure(cause string) error {
	s.Shown = s.lastShown()
	return fmt.Errorf("%s: %s", cause, endOf(s.Shown, 400))
}

// ready starts the agent if need be, and waits until it takes a paste.
func (s *screen) ready(ctx context.Context) error {
	if s.bridge != nil && !s.hasEnded() {
		s.await(5*time.Second, func(now view) bool { return now.still > settled })
		return nil
	}
	s.close()
	if err := s.start(ctx); err != nil {
		return err
	}
	s.await(idle, func(now view) bool {
		return now.pasting && (len(s.heard) > 0 && now.still > settled/5 || now.still > 4*settled)
	})
	switch {
	case !s.hasEnded():
		return nil
	case s.Resume && ctx.Err() == nil:
		s.note("agentbox", "there is no conversation to resume, so a new one begins")
		s.Resume = false
		return s.ready(ctx)
	}
	return s.failure(fmt.Sprint("the agent ended at its start, with status ", s.status))
}

func (s *screen) turn(ctx context.Context, prompt string) error {
	if err := s.ready(ctx); err != nil {
		return err
	}
	s.Resume, s.heard = true, nil
	// A control character could end the paste, and turn the rest into keys.
	s.bridge.Type("\x1b[200~" + strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' || r == 0x7f {
			return -1
		}
		return r
	}, prompt) + "\x1b[201~")
	// An Enter that comes too soon counts as part of the paste.
	for pause := settled / 4; pause <= 8*settled && len(s.heard) == 0 && !s.hasEnded(); pause *= 2 {
		s.await(pause, func(view) bool { return len(s.heard) > 0 })
		s.mu.Lock()
		if len(s.heard) == 0 && time.Since(s.typed) > handsOff {
			s.bridge.Type("\r")
		}
		s.mu.Unlock()
	}
	var last signal
	var byPerson bool
	over := s.await(0, func(now view) bool {
		for _, heard := range s.heard {
			if heard.Event != "SessionStart" { // which also follows /clear and /compact
				last = heard
			}
		}
		byPerson = now.untouched < handsOff
		return !byPerson && (last.endsTurn() && len(last.Background) == 0 || now.still > idle)
	})
	return s.judge(ctx, last, over, byPerson)
}

func (s signal) endsTurn() bool {
	return s.Event == "Stop" || s.Event == "StopFailure" || s.Type == "agent-turn-complete"
}

func (s *screen) judge(ctx context.Context, last signal, over, byPerson bool) error {
	words := cmp.Or(last.Claude, last.Codex)
	if s.history.path != "" { // it is written a moment after the hook
		s.await(time.Second, func(view) bool { return s.lastWords == strings.TrimSpace(words) })
	} else {
		s.note("screen", s.lastShown())
		s.note("agent", words)
	}
	s.lastWords = cmp.Or(words, s.lastWords)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case last.Event == "StopFailure":
		return fmt.Errorf("%s: %s", last.Error, words)
	case !over && (s.status != 0 || !byPerson):
		return s.failure(fmt.Sprint("the agent ended, with status ", s.status))
	case !over && !last.endsTurn():
		return errors.New("a person has quit the agent before its turn was over")
	case !last.endsTurn():
		return s.failure("its screen went idle, and no hook has said that the turn is over")
	}
	return nil
}
