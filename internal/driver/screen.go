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
	// settleTime is how long the screen must stay unchanged before the driver types on it.
	settleTime = 500 * time.Millisecond
	// If no hook fires and the screen does not change for idleTimeout, the turn fails.
	idleTimeout = 30 * time.Second
	// userHoldTime is how long after a person's last key the driver leaves the session to that person.
	userHoldTime = 2 * time.Minute
)

// screen runs the agent interactively on a terminal of its own, and shows that terminal to whoever attaches.
type screen struct {
	*driver
	bridge  *tty.Bridge
	stop    func()
	ended   chan struct{}
	status  int
	hookLog fileFollower
	// history is the agent's own record of the conversation, if a hook has named it.
	history fileFollower
	// events has the hooks' events since the last prompt.
	events []hookEvent

	mu           sync.Mutex
	drawn, typed time.Time
	pasting      bool
	shown        tailBuffer
}

// hookEvent is what a hook has written.
type hookEvent struct {
	Event      string `json:"hook_event_name"`
	Transcript string `json:"transcript_path"`
	Error      string
	Background []json.RawMessage `json:"background_tasks"`
	// Only Codex sets Type. Each agent has its own field for its last message.
	Type   string
	Claude string `json:"last_assistant_message"`
	Codex  string `json:"last-assistant-message"`
}

// fileFollower reads what has been added to a file.
type fileFollower struct {
	path   string
	offset int64
	lines  lines
}

func (f *fileFollower) read() {
	if file, err := os.Open(f.path); err == nil {
		count, _ := io.Copy(&f.lines, io.NewSectionReader(file, f.offset, 1<<30))
		f.offset += count
		_ = file.Close()
	}
}

func (s *screen) start(ctx context.Context) (err error) {
	s.hookLog = fileFollower{path: filepath.Join(os.TempDir(), "agentbox-signals-"+disk.RandomName()), lines: lines{each: s.takeHookEvent}}
	args, err := s.Agent.Unattended(agent.Turn{Screen: true, Resume: s.Resume, Model: s.Model, Args: s.args, Signals: s.hookLog.path})
	if err != nil {
		return err
	}
	// A person who has quit the agent has given control back to the driver, so earlier keys no longer count.
	s.drawn = time.Now()
	s.typed = time.Time{}
	s.pasting = false
	if s.bridge, err = tty.Open(os.Stdin, os.Stdout, tty.Options{OnOutput: s.onOutput, OnKeys: s.onKeys}); err != nil {
		return err
	}
	terminal := s.bridge.Program()
	ctx, s.stop = context.WithCancel(ctx)
	process, err := proc.Runner{}.Start(ctx, proc.Command{
		Name: s.program[0], Args: slices.Concat(s.program[1:], args),
		Stdin: terminal, Stdout: terminal, Stderr: terminal, OwnTerminal: true, WithGroup: true,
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
	s.drawn = time.Now()
	s.pasting = s.pasting || bytes.Contains(text, []byte("?2004h"))
	_, _ = s.shown.Write(text)
}

// onKeys notes when a person has last typed. It ignores the terminal's own replies, which start with an escape.
func (s *screen) onKeys(keys []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(keys) == 0 {
		return
	}
	last := keys[len(keys)-1]
	// In the kitty keyboard protocol a key ends in "u", and so does the terminal's reply about that protocol.
	isKittyKey := last == 'u' && !bytes.HasPrefix(keys, []byte("\x1b[?"))
	if len(keys) == 1 || keys[0] != '\x1b' || isKittyKey || last == '~' {
		s.typed = time.Now()
	}
}

func (s *screen) takeHookEvent(line []byte) {
	var fired hookEvent
	if json.Unmarshal(line, &fired) != nil {
		return
	}
	// Only Claude Code's record has the form of its structured output.
	if fired.Event == "SessionStart" && fired.Transcript != s.history.path {
		s.history = fileFollower{path: fired.Transcript, lines: lines{each: (&stream{driver: s.driver}).take}}
		if info, err := os.Stat(fired.Transcript); err == nil {
			s.history.offset = info.Size()
		}
	}
	s.events = append(s.events, fired)
}

// screenState is the screen at one moment.
type screenState struct {
	still, untouched time.Duration
	pasting          bool
}

// await polls until done returns true. It returns false if the agent ends first or the limit passes. A limit of 0 is no limit.
func (s *screen) await(limit time.Duration, done func(screenState) bool) bool {
	for deadline := time.Now().Add(limit); limit == 0 || time.Now().Before(deadline); {
		s.hookLog.read()
		s.history.read()
		s.mu.Lock()
		now := screenState{still: time.Since(s.drawn), untouched: time.Since(s.typed), pasting: s.pasting}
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
		s.await(5*time.Second, func(now screenState) bool { return now.still > settleTime })
		return nil
	}
	s.close()
	if err := s.start(ctx); err != nil {
		return err
	}
	s.await(idleTimeout, func(now screenState) bool {
		return now.pasting && (len(s.events) > 0 && now.still > settleTime/5 || now.still > 4*settleTime)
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
	s.Resume = true
	s.events = nil
	// A control character could end the paste, and turn the rest into keys.
	s.bridge.Type("\x1b[200~" + strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' || r == 0x7f {
			return -1
		}
		return r
	}, prompt) + "\x1b[201~")
	s.submit()
	var last hookEvent
	var userActive bool
	over := s.await(0, func(now screenState) bool {
		for _, fired := range s.events {
			if fired.followsPrompt() {
				last = fired
			}
		}
		userActive = now.untouched < userHoldTime
		return !userActive && (last.endsTurn() && len(last.Background) == 0 || now.still > idleTimeout)
	})
	return s.turnResult(ctx, last, over, userActive)
}

// submit presses Enter until a hook shows that the agent has taken the prompt. An Enter that comes too soon counts as part
// of the paste, and on a slow machine "too soon" can last many seconds.
func (s *screen) submit() {
	isTaken := func(screenState) bool { return slices.ContainsFunc(s.events, hookEvent.followsPrompt) }
	for pause := settleTime / 4; pause < idleTimeout; pause *= 2 {
		if s.await(pause, isTaken) || s.hasEnded() {
			return
		}
		s.mu.Lock()
		if time.Since(s.typed) > userHoldTime {
			s.bridge.Type("\r")
		}
		s.mu.Unlock()
	}
}

// followsPrompt is false for SessionStart, which a slow agent fires late, and which also comes after /clear and /compact.
func (s hookEvent) followsPrompt() bool { return s.Event != "SessionStart" }

func (s hookEvent) endsTurn() bool {
	return s.Event == "Stop" || s.Event == "StopFailure" || s.Type == "agent-turn-complete"
}

// turnResult records the agent's last message, and returns an error if the turn has failed. over is false if the agent exited
// before the driver saw the turn end.
func (s *screen) turnResult(ctx context.Context, last hookEvent, over, userActive bool) error {
	message := cmp.Or(last.Claude, last.Codex)
	if s.history.path != "" { // The agent writes its history a moment after the hook fires.
		s.await(time.Second, func(screenState) bool { return s.lastMessage == strings.TrimSpace(message) })
	} else {
		s.note("screen", s.lastShown())
		s.note("agent", message)
	}
	s.lastMessage = cmp.Or(message, s.lastMessage)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case last.Event == "StopFailure":
		return fmt.Errorf("%s: %s", last.Error, message)
	case !over && (s.status != 0 || !userActive):
		return s.failure(fmt.Sprint("the agent ended, with status ", s.status))
	case !over && !last.endsTurn():
		return errors.New("a person has quit the agent before its turn was over")
	case !last.endsTurn():
		return s.failure("its screen went idle, and no hook has said that the turn is over")
	}
	return nil
}
