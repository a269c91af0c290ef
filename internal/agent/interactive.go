package agent

// Watching is how an agent is started on its own screen, so that its activity can be followed.
type Watching struct {
	// Hook is a program that takes the input of any hook. Dir is a folder of the box's for files that the hooks need.
	Hook, Dir string
	// Prompted is true if the user has given a first prompt, which no first-run question is to hold up.
	Prompted bool
	// Args are the arguments that the agent would get otherwise.
	Args []string
}

// Watched returns the arguments and the further variables with which the agent tells of its activity. It is called in the box.
func (a Agent) Watched(w Watching) (args, env []string, err error) {
	if a.FirstRun != "claude-code" {
		return w.Args, nil, nil
	}
	hook := `[{"hooks": [{"type": "command", "command": ` + jsonString(w.Hook) + `}]}]`
	hooks := ""
	for _, event := range []string{"UserPromptSubmit", "PreToolUse", "PostToolUse", "PermissionRequest", "Stop"} {
		hooks += jsonString(event) + ": " + hook + ", "
	}
	settings := `{"skipDangerousModePermissionPrompt": true, "hooks": {` + hooks + `"StopFailure": ` + hook + `}}`
	if w.Prompted {
		_, err = answerClaude(Turn{Screen: true})
	}
	return append([]string{"--settings", settings}, w.Args...), nil, err
}
