package ui

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/term"
)

// CanAsk reports whether there is a terminal to ask a question on.
func (s Streams) CanAsk() bool { return isTerminal(s.In) && isTerminal(s.Err) }

// Confirm asks until it gets a yes or a no. Enter alone is a yes, and the end of input an error.
func (s Streams) Confirm(ctx context.Context, question string) (bool, error) {
	answer, err := s.Choose(ctx, question, "yes", "no")
	return answer == "yes", err
}

// Choose asks until it gets one of answers, or its first letter. Enter alone is the first of them.
func (s Streams) Choose(ctx context.Context, question string, answers ...string) (string, error) {
	keys := promptKeys(answers)
	in := bufio.NewReader(s.In)
	for {
		fmt.Fprint(s.Err, s.paint("2", "agentbox:"), " ", question, " [", keys, "] ")
		lines := make(chan string, 1)
		go func() {
			line, _ := in.ReadString('\n')
			lines <- line
		}()
		select {
		case <-ctx.Done():
			fmt.Fprintln(s.Err)
			return "", context.Cause(ctx)
		case line := <-lines:
			if line == "" {
				fmt.Fprintln(s.Err)
				return "", Fail("the question was not answered")
			}
			word := strings.ToLower(strings.TrimSpace(line))
			if at := slices.IndexFunc(answers, func(answer string) bool { return word == "" || word == answer || word == answer[:1] }); at >= 0 {
				return answers[at], nil
			}
		}
	}
}

// promptKeys lists the answers for a prompt, with the default in upper case. A leading yes and no appear as letters.
func promptKeys(answers []string) string {
	switch answers[0] {
	case "yes":
		return strings.Join(append([]string{"Y/n"}, answers[2:]...), "/")
	case "no":
		return strings.Join(append([]string{"y/N"}, answers[2:]...), "/")
	}
	return strings.Join(append([]string{strings.ToUpper(answers[0])}, answers[1:]...), "/")
}

// AskHidden reads a line without showing it.
func (s Streams) AskHidden(ctx context.Context, question string) (string, error) {
	// Raw mode starts before the question is printed, so that nothing pasted in answer is echoed.
	before, err := term.MakeRaw(int(s.In.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(s.In.Fd()), before) }()
	type answer struct {
		line string
		err  error
	}
	answers := make(chan answer, 1)
	go func() {
		screen := term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{s.In, s.Err}, "")
		_ = screen.SetSize(math.MaxInt16, 1) // it would otherwise break the question at 80 columns
		line, err := screen.ReadPassword("agentbox: " + question + " ")
		answers <- answer{line, err}
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case got := <-answers:
		if got.err != nil { // Ctrl-C or Ctrl-D
			fmt.Fprint(s.Err, "\r\n")
			return "", Fail("the question was not answered")
		}
		return strings.TrimSpace(got.line), nil
	}
}
