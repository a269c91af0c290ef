package agent

import "slices"

// Turn is how an agent is started for a task.
type Turn struct {
	// Screen is true for the agent's interactive screen. Otherwise the prompt is its standard input.
	Screen bool
	// Resume continues the agent's last conversation.
	Resume bool
	Model  string
	// Args are the user's own arguments for the agent.
	Args []string
	// Signals is a file to which each of the agent's hooks adds a line of JSON.
	Signals string
}

// Unattended answers the agent's first-run questions, and returns its arguments. It is called in the box.
func (a Agent) Unattended(turn Turn) (args []string, err error) {
	if !turn.Screen {
		args = a.PromptArgs
	}
	if turn.Resume {
		args = slices.Concat(args, a.ResumeArgs)
	}
	if !turn.Screen {
		args = slices.Concat(args, a.StreamArgs)
	}
	var answers []string
	if answer := firstRunAnswers[a.FirstRun]; answer != nil {
		answers, err = answer(turn)
	}
	if turn.Model != "" {
		answers = append(answers, a.modelArgs(turn.Model)...)
	}
	args = slices.Concat(args, answers, a.Arguments(true, turn.Args))
	if !turn.Screen && a.StdinArg != "" {
		args = append(args, a.StdinArg)
	}
	return args, err
}

func (a Agent) modelArgs(model string) []string {
	if a.PlainArguments {
		return []string{"--model", model}
	}
	return []string{"--model=" + model}
}
