// Package ui is how agentbox speaks: messages, errors with hints, progress, and escaping.
package ui

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// Streams are the standard streams. Out carries a command's own output; agentbox speaks on Err.
type Streams struct {
	In, Out, Err *os.File
	// Raw is true while a box has the terminal in raw mode, where a newline does not return to the left margin.
	Raw bool
}

func (s Streams) line(mark, text string) {
	if activeStep.Load() != nil {
		mark = clearLine + mark
	}
	if s.Raw {
		fmt.Fprint(s.Err, "\r", mark, " ", text, "\r\n")
	} else {
		fmt.Fprintln(s.Err, mark, text)
	}
}

// Interactive reports whether a full-screen program can run on these streams.
func (s Streams) Interactive() bool { return isTerminal(s.In) && isTerminal(s.Out) }

// FromTerminal reports whether standard input is a terminal.
func (s Streams) FromTerminal() bool { return isTerminal(s.In) }

// ToTerminal reports whether standard output is a terminal.
func (s Streams) ToTerminal() bool { return isTerminal(s.Out) }

// Say prints one message.
func (s Streams) Say(format string, args ...any) {
	s.line(s.paint("2", "agentbox:"), Escape(fmt.Sprintf(format, args...)))
}

// Warn prints a message that the user should not miss.
func (s Streams) Warn(format string, args ...any) {
	s.line(s.paint("33", "warning:"), Escape(fmt.Sprintf(format, args...)))
}

// Detail prints an indented line under the last message.
func (s Streams) Detail(format string, args ...any) {
	s.line(" ", EscapeLine(fmt.Sprintf(format, args...)))
}

// List prints up to limit details, and how many more there are.
func (s Streams) List(lines []string, limit int) {
	for _, line := range Shorten(lines, limit) {
		s.Detail("%s", line)
	}
}

// diffColours maps the first byte of a patch's line to its colour code.
var diffColours = map[byte]string{'+': "32", '-': "31", '@': "36", 'd': "1"}

// DiffLine makes a line of a patch safe to show, and colours it on a terminal. A CRLF line end stays.
func (s Streams) DiffLine(line string) string {
	text := strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
	end := line[len(text):]
	text = Escape(text)
	if text == "" || os.Getenv("NO_COLOR") != "" || !isTerminal(s.Out) {
		return text + end
	}
	if colour, found := diffColours[text[0]]; found {
		text = "\x1b[" + colour + "m" + text + "\x1b[0m"
	}
	return text + end
}

// Report prints err with its hint and returns its exit status.
func (s Streams) Report(err error) int {
	fmt.Fprintln(s.Err, s.paint("31", "error:"), strings.ReplaceAll(Escape(clipLines(err.Error())), "\n", "\n  "))
	s.hint(err)
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Status
	}
	return StatusFailure
}

// WarnError is Report for an error that does not end the command.
func (s Streams) WarnError(err error) {
	s.Warn("%v", err)
	s.hint(err)
}

func (s Streams) hint(err error) {
	if fix := fixFor(err); fix != "" {
		fmt.Fprintln(s.Err, s.paint("36", "hint:"), Escape(fix))
	}
}

// JSON prints a command's result for programs.
func JSON[T any](s Streams, result T) error {
	encoder := json.NewEncoder(s.Out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func (s Streams) paint(colour, text string) string {
	if os.Getenv("NO_COLOR") != "" || !s.canDraw() {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (s Streams) canDraw() bool { return isTerminal(s.Err) && os.Getenv("TERM") != "dumb" }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Table prints rows in aligned columns. It goes by the cells that a terminal gives each character, whereas text/tabwriter
// takes every character for one cell.
func (s Streams) Table(rows [][]string) error {
	const gap = 2
	var widths []int
	for _, row := range rows {
		for i, cell := range row[:max(len(row)-1, 0)] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], width(EscapeLine(cell)))
		}
	}
	out := bufio.NewWriterSize(s.Out, 64<<10)
	for _, row := range rows {
		for i, cell := range row {
			cell = EscapeLine(cell)
			_, _ = out.WriteString(cell)
			if i < len(row)-1 {
				_, _ = out.WriteString(strings.Repeat(" ", widths[i]+gap-width(cell)))
			}
		}
		_ = out.WriteByte('\n')
	}
	return out.Flush()
}
