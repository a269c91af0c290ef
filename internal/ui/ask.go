package ui

import (
	"bufio"
	"context"
	"fmt"
	"strings"
)

// CanAsk reports whether there is a terminal to ask a question on.
func (s Streams) CanAsk() bool { return isTerminal(s.In) && isTerminal(s.Err) }

// Confirm asks until it gets a yes or a no. Enter alone is a yes, and the end of input an error.
func (s Streams) Confirm(ctx context.Context, question string) (bool, error) {
	in := bufio.NewReader(s.In)
	for {
		fmt.Fprint(s.Err, s.paint("2", "agentbox:"), " ", question, " [Y/n] ")
		answers := make(chan string, 1)
		go func() {
			line, _ := in.ReadString('\n')
			answers <- line
		}()
		select {
		case <-ctx.Done():
			fmt.Fprintln(s.Err)
			return false, context.Cause(ctx)
		case answer := <-answers:
			switch word := strings.ToLower(strings.TrimSpace(answer)); {
			case answer == "":
				fmt.Fprintln(s.Err)
				return false, Fail("no answer")
			case word == "" || word == "y" || word == "yes":
				return true, nil
			case word == "n" || word == "no":
				return false, nil
			}
		}
	}
}
