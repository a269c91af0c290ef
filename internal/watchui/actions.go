package watchui

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"agentbox/internal/keeper"
	"agentbox/internal/proc"
)

// boxes is what the screen does to boxes. Each action is one of agentbox's own commands, so it behaves as that does on the command line.
type boxes interface {
	// run runs a command in the background, and ends in a report.
	run(input string, args ...string) tea.Cmd
	// runOnTerminal gives a command the terminal, and also ends in a report.
	runOnTerminal(dir string, args ...string) tea.Cmd
	// preview delivers pictures of a box until ctx ends.
	preview(ctx context.Context, of entry, asDiff bool)
}

// report is the message with what a command has said.
type report struct {
	text   string
	failed bool
}

// picture is the message with a box's screen, conversation or diff. Its text is untrusted.
type picture struct {
	box    string
	isDiff bool
	text   string
}

func (b *realBoxes) command(dir string, args []string) proc.Command {
	program, _ := os.Executable()
	return proc.Command{Name: program, Args: args, Dir: dir}
}

func (b *realBoxes) run(input string, args ...string) tea.Cmd {
	return func() tea.Msg {
		var said bytes.Buffer
		command := b.command("", args)
		command.Stdin, command.Stdout, command.Stderr, command.OwnSession = strings.NewReader(input), &said, &said, true
		err := proc.Runner{}.Run(context.WithoutCancel(b.ctx), command)
		return report{text: said.String(), failed: err != nil}
	}
}

// foreground is a command that has the user's terminal for a while.
type foreground struct {
	*realBoxes
	proc.Command
}

func (foreground) SetStdin(io.Reader)  {}
func (foreground) SetStdout(io.Writer) {}
func (foreground) SetStderr(io.Writer) {}

// Run leaves the user time to read an error.
func (f foreground) Run() error {
	f.Stdin, f.Stdout, f.Stderr = f.user.In, f.user.Out, f.user.Err
	err := proc.Runner{}.Run(f.ctx, f.Command)
	if err != nil {
		_, _ = f.user.Choose(f.ctx, "press Enter to go back to the list", "back")
	}
	return err
}

func (b *realBoxes) runOnTerminal(dir string, args ...string) tea.Cmd {
	return tea.Exec(foreground{realBoxes: b, Command: b.command(dir, args)}, func(error) tea.Msg { return report{} })
}

func (b *realBoxes) preview(ctx context.Context, of entry, asDiff bool) {
	show := func(text string) {
		if ctx.Err() == nil {
			b.deliver(picture{box: of.ID, isDiff: asDiff, text: text})
		}
	}
	switch {
	case of.State == queued:
		show(of.Activity.Message)
	case asDiff:
		diff := &firstBytes{room: 256 << 10}
		if err := b.launcher.Diff(ctx, of.ID, diff, "--patch-with-stat"); err != nil && diff.room > 0 {
			fmt.Fprintln(diff, err)
		}
		show(string(diff.text))
	case of.IsLive():
		b.previewScreen(ctx, of, show)
	default:
		show(b.conversation(ctx, of))
	}
}

// previewScreen shows the conversation so far while the box has no keeper that answers.
func (b *realBoxes) previewScreen(ctx context.Context, of entry, show func(string)) {
	files := b.files(of.ID)
	if !files.HearsKeeper() {
		show(b.conversation(ctx, of))
	}
	for pause := time.Duration(0); proc.Sleep(ctx, pause); pause = time.Second {
		if !files.HearsKeeper() {
			continue
		}
		if client, err := files.DialKeeper(); err == nil {
			keep := context.AfterFunc(ctx, func() { _ = client.Close() })
			_ = client.Look(func(screen keeper.Picture) bool {
				show(screen.Text)
				return proc.Sleep(ctx, 50*time.Millisecond)
			})
			keep()
			_ = client.Close()
		}
	}
}

func (b *realBoxes) conversation(ctx context.Context, of entry) string {
	var text strings.Builder
	reader := *b.launcher
	reader.Streams.Err = nil // a preview does not say that there is no conversation
	_ = reader.Logs(ctx, of.ID, false, &text)
	return text.String()[max(0, text.Len()-64<<10):]
}

// firstBytes keeps the start of what is written to it, and then fails.
type firstBytes struct {
	text []byte
	room int
}

func (f *firstBytes) Write(p []byte) (int, error) {
	if f.room <= 0 {
		return 0, errors.New("there is no room")
	}
	f.room -= len(p)
	f.text = append(f.text, p...)
	return len(p), nil
}
