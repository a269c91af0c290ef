package agent

import (
	"errors"
	"slices"
)

// Turn is how an agent is started for a task.
type Turn struct {
	// Screen is true for the agent's interactive screen. Otherwise the prompt is its standard input.
	Screen bool
	// Resume continues the agent's last conversation.
	Resume bool
	Model  string
	// Args are the user's own arguments for the agent.
	Args []string
	// Hook and Dir are those of Watching, for the interactive screen.
	Hook, Dir string
}

// Unattended answers the agent's first-run questions, and returns its arguments and further variables. It is called in the box.
func (a Agent) Unattended(turn Turn) (args, env []string, err error) {
	if !turn.Screen {
		args = a.PromptArgs
	}
	if turn.Resume {
		args = slices.Concat(args, a.ResumeArgs)
	}
	if !turn.Screen {
		args = slices.Concat(args, a.StreamArgs)
	}
	rest := a.Arguments(true, turn.Args)
	if turn.Model != "" {
		rest = slices.Concat(a.modelArgs(turn.Model), rest)
	}
	var added additions
	err = a.answer(firstRun{screen: turn.Screen, task: true, args: rest}, &added)
	if turn.Screen {
		err = errors.Join(err, a.addHooks(Watching{Hook: turn.Hook, Dir: turn.Dir, Args: rest}, &added))
	}
	args = slices.Concat(args, added.before(rest))
	if !turn.Screen && a.StdinArg != "" {
		args = append(args, a.StdinArg)
	}
	return args, added.env, err
}

func (a Agent) modelArgs(model string) []string {
	if a.PlainArguments {
		return []string{"--model", model}
	}
	return []string{"--model=" + model}
}
