package cli

import (
	"context"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/keeper"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type sendCmd struct {
	requiredBoxArg
	Text  []string `arg:"" optional:"" help:"the prompt; read from standard input if it is - or left out"`
	File  string   `short:"f" placeholder:"FILE" complete:"paths" help:"read the prompt from a file"`
	Force bool     `help:"type the prompt at once, even if the agent may be showing a dialog"`
}

func (sendCmd) description() string {
	return "If the agent is busy, it gets the prompt when it has finished. If the session has ended, agentbox starts it again in the " +
		"background, and the conversation continues."
}

func (sendCmd) Help() string {
	return "agentbox send fix-login 'Now add a test for it'\nnpm test 2>&1 | agentbox send fix-login"
}

func (c *sendCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	text := strings.Join(append(c.Text, a.tail...), " ")
	if text == "" && c.File == "" && !a.FromTerminal() {
		text = "-"
	}
	prompt, err := a.readPrompt(text, c.File)
	if err != nil {
		return err
	}
	return a.send(ctx, l, c.Box, prompt, c.Force)
}

// readPrompt takes a prompt from a text, from a file, or from standard input if either is -. An empty prompt is an error.
func (a *app) readPrompt(text, file string) (prompt string, err error) {
	switch {
	case text != "" && file != "":
		return "", ui.Usage("the prompt is given both as text and as a file").Hint("give one of them")
	case text == "-" || file == "-":
		text, err = textfile.ReadFrom(a.In, "standard input")
	case file != "":
		if text, err = textfile.Read(file); err != nil {
			return "", ui.Usage("cannot read the prompt: %w", err).Hint("name a text file, or - for standard input")
		}
	}
	text = strings.TrimSpace(text)
	switch {
	case err != nil:
		return "", err
	case text == "":
		return "", ui.Usage("the prompt is empty").Hint("say what the agent is to do")
	case len(text) > keeper.MaxPrompt:
		return "", ui.Usage("the prompt is longer than the limit of %d KiB", keeper.MaxPrompt>>10).
			Hint("save the text as a file in the project, and ask the agent to read that file")
	}
	return text, nil
}

// send gives a box's agent a prompt. If the session has ended, it starts the box in the background with its last flags.
func (a *app) send(ctx context.Context, l *launcher.Launcher, name, prompt string, force bool) error {
	err := l.Send(ctx, name, prompt, force)
	memory := launcher.EndedBox(err)
	if memory == nil {
		return err
	}
	request, err := a.requestAsBefore(ctx, l, memory, forPrompt...)
	if err != nil {
		return err
	}
	if request.Agent == agent.None {
		return ui.Fail("box %s has no agent to send a prompt to", memory.Name).Hint("run a command in it with `agentbox exec %s -- COMMAND`", memory.ID)
	}
	if l.DryRun {
		a.Say("would start box %s again, and send it the prompt", memory.Name)
		return nil
	}
	request.Returning, request.Prompt = true, prompt
	a.status, err = l.Launch(ctx, request)
	return err
}
