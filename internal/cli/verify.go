package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

const (
	verifyFlag   = "verify"
	noVerifyFlag = "no-verify"
)

// verifySetting returns the command that a merged result must pass. Its value is "" if there is none. A project's command needs
// no consent, since it runs in a box, as the project's set-up does.
func (a *app) verifySetting(checkout string) (setting, error) {
	for _, given := range slices.Backward(a.assignments) {
		switch {
		case given.flag.Name == verifyFlag:
			return verifyWith(given.value, given.origin)
		case given.flag.Name == noVerifyFlag && given.value == "true":
			return noVerify(given.origin), nil
		}
	}
	if command := os.Getenv(variableFor(verifyFlag)); command != "" {
		return verifyWith(command, variableFor(verifyFlag))
	}
	if isOff, _ := parseSwitch(os.Getenv(variableFor(noVerifyFlag))); isOff {
		return noVerify(variableFor(noVerifyFlag)), nil
	}
	files := []string{a.dirs.Setting(config.FlagsFile)}
	if checkout != "" {
		files = []string{filepath.Join(checkout, config.ProjectFlagsFile), files[0]}
	}
	for _, file := range files {
		if found, err := verifySettingIn(file); found.Origin != builtIn || err != nil {
			return found, err
		}
	}
	return noVerify(builtIn), nil
}

// verifySettingIn reads only the last line of a file that has --verify or --no-verify, so a mistake in a session's flags does
// not stop a merge. The command is the whole rest of its line, since it may have flags that agentbox has too.
func verifySettingIn(file string) (setting, error) {
	lines, err := textfile.Lines(file)
	for _, line := range slices.Backward(lines) {
		switch flag := leadingFlag(line.Text); {
		case flag == "--"+verifyFlag:
			return verifyWith(withoutQuotes(textAfter(flag, line.Text)), line.Place)
		case line.Text == "--"+noVerifyFlag:
			return noVerify(line.Place), nil
		case flag == "--"+noVerifyFlag:
			return setting{}, ui.Usage("%s: --no-verify must be alone on its line", line.Place).Hint("write one flag per line")
		}
	}
	return noVerify(builtIn), err
}

// withoutQuotes takes off one pair of quotes that encloses all of text.
func withoutQuotes(text string) string {
	for _, quote := range []string{`"`, `'`} {
		if strings.Count(text, quote) == 2 && strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) {
			return text[1 : len(text)-1]
		}
	}
	return text
}

// verifyWith refuses an empty command, which would let everything pass.
func verifyWith(command, origin string) (setting, error) {
	if strings.TrimSpace(command) == "" {
		return setting{}, ui.Usage("%s: --verify needs a command", origin).Hint(`write --verify "make test", or --no-verify`)
	}
	return setting{Name: verifyFlag, Value: command, Origin: origin}, nil
}

func noVerify(origin string) setting { return setting{Name: verifyFlag, Origin: origin} }
