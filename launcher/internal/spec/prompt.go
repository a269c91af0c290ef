package spec

import (
	"agentbox/internal/keeper"
	"agentbox/internal/notify"
	"agentbox/internal/ui"
)

// readPrompt reads how the user talks to the agent: the first prompt, and the notices.
func (r *Resolver) readPrompt() (err error) {
	flags := r.Flags
	switch {
	case flags.Prompt == "":
	case !r.Command.StartsAgent:
		return ui.Usage("--prompt needs an agent that starts").Hint("leave out --agent none and --no-autostart")
	case r.Agent.AnswersOnce(flags.Args):
		return ui.Usage("--prompt is for an interactive agent, and the arguments after -- make this one non-interactive").
			Hint("give the prompt in one way only")
	case r.Agent.Screen.Input == "":
		return ui.Usage("agentbox cannot tell when %s is ready for a prompt, because its agent file has no rule for that", r.Agent.Name).
			Hint("start it without a prompt, and then use `agentbox send %s --force TEXT`", ui.Quote(r.Box.Name))
	case len(flags.Prompt) > keeper.MaxPrompt:
		return ui.Usage("the prompt is longer than the limit of %d KiB", keeper.MaxPrompt>>10).Hint("put the text in a file of the project, and name that")
	}
	r.Command.Prompt = flags.Prompt
	r.Notify, err = notify.Parse(flags.Notify, flags.NotifyCommand)
	if flags.Job != nil { // its runner sends the verdict to the phone
		r.Notify.Phone = false
	}
	return err
}
