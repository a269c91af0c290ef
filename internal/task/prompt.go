package task

import (
	"cmp"
	"os"
	"path"
	"slices"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/driver"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// fullPrompt puts the rules for unattended work before the user's prompt. A resumed agent gets both again, as it may have kept
// nothing.
func (s Spec) fullPrompt(resume bool) string {
	if s.Launch.Agent == agent.None {
		return s.Prompt
	}
	text := "You are working unattended. Nobody will answer, so never ask a question or wait for approval: make the best choice and go on.\n" +
		"Stay on the current git branch, and commit your work there.\n" +
		"Append each decision that matters, with its reason, to " + path.Join(config.BoxOutbox, driver.DecisionsFile) + ", using the shell. " +
		"End that file with a \"## Summary\" of what you did and what is left. It is outside the repository; do not copy it in.\n"
	if s.Verify != "" {
		text += "Afterwards this command decides whether the task is done: " + s.Verify + "\n"
	}
	if resume {
		text += "You have begun this task and were interrupted. Look at what is done, and go on from there.\n"
	}
	return text + "\nThe task:\n\n" + s.Prompt
}

// The modes.
const (
	Screen   = "tui"
	Headless = "headless"
)

const modeVariable = "AGENTBOX_MODE"

// Mode is the mode in force for an agent, with the setting that chose it.
type Mode struct {
	Mode   string `json:"mode"`
	Source string `json:"source"`
	Agent  string `json:"agent"`
	// Instead is true if the saved mode is one that the agent cannot have.
	Instead bool `json:"-"`
}

func modeFile(dirs config.Dirs) string { return dirs.Setting("task-mode") }

// ChooseMode takes the first mode that is set: the flag, the environment variable, the settings file, or the agent's default.
func ChooseMode(dirs config.Dirs, flag, agentName string) (Mode, error) {
	agentName = cmp.Or(agentName, agent.Default)
	driven, err := agent.Lookup(dirs, agentName)
	if err != nil {
		return Mode{}, err
	}
	lines, err := textfile.Lines(modeFile(dirs))
	choices := []Mode{{Mode: flag, Source: "--mode"}, {Mode: os.Getenv(modeVariable), Source: modeVariable}}
	asked := len(choices)
	for _, line := range lines {
		choices = append(choices, Mode{Mode: line.Text, Source: line.Place})
	}
	if agentName == agent.Default {
		choices = append(choices, Mode{Mode: Screen, Source: "the default for " + agentName})
	}
	choices = append(choices, Mode{Mode: Headless, Source: "the default for " + agentName})
	at := slices.IndexFunc(choices, func(m Mode) bool { return m.Mode != "" })
	chosen := choices[at]
	chosen.Agent = agentName
	switch {
	case chosen.Mode != Screen && chosen.Mode != Headless:
		return chosen, ui.Usage("%s: %.80q is not a mode", chosen.Source, chosen.Mode).Hint("choose %s or %s", Screen, Headless)
	case agentName == agent.None:
		chosen.Mode, chosen.Source = Headless, "a command has no screen"
	case chosen.Mode == Headless || driven.SignalsTurns:
	case at < asked:
		return chosen, ui.Usage("%s: %s has no tui mode, because its screen does not show whether a turn has succeeded", chosen.Source, agentName).
			Hint("add --mode %s", Headless)
	default:
		chosen.Mode = Headless
		chosen.Source = agentName + " has no tui mode, which " + chosen.Source + " asks for"
		chosen.Instead = true
	}
	return chosen, err
}

// SetMode writes the settings file, or removes it for "default".
func SetMode(dirs config.Dirs, mode string) error {
	if mode == "default" {
		return os.RemoveAll(modeFile(dirs))
	}
	return disk.Write(modeFile(dirs), []byte(mode+"\n"), 0o644)
}
