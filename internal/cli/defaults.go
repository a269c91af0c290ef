package cli

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// fromFile reads default-flags, apart from the lines that are for other commands.
func (s flagSet) fromFile(path string) ([]assignment, error) {
	lines, err := textfile.Lines(path)
	if err != nil {
		return nil, err
	}
	var assignments []assignment
	for _, line := range lines {
		if s.isForOtherCommands(line.Text) {
			continue
		}
		result, err := s.scan(s.splitLine(line.Text), line.Place)
		if err == nil && len(result.rest) > 0 {
			name, _, _ := strings.Cut(result.rest[0], "=")
			err = ui.Usage("%q is not a session flag", name).Hint("write one flag per line; `agentbox help start` lists them")
		}
		if err == nil {
			err = checkSize(len(assignments), result.assignments)
		}
		if err == nil {
			err = checkValues(result.assignments)
		}
		if err != nil {
			return nil, withOrigin(line.Place, err)
		}
		assignments = append(assignments, result.assignments...)
	}
	return assignments, nil
}

// notForSessions are the flags that default-flags may hold although start does not have them.
var notForSessions = append([]string{verifyFlag, noVerifyFlag, "no-accept-open-network"}, clusterFlagNames...)

// isForOtherCommands is true for a line of default-flags that starts with one of notForSessions, unless this set has that flag.
func (s flagSet) isForOtherCommands(line string) bool {
	name, isLong := strings.CutPrefix(leadingFlag(line), "--")
	known, _ := s.long(name)
	return isLong && known == nil && slices.Contains(notForSessions, name)
}

// leadingFlag returns the flag with which a line of default-flags starts, without its value.
func leadingFlag(line string) string { return line[:endOfWord(line, " \t=")] }

// textAfter returns what follows a line's leading flag, without the = or the spaces between them.
func textAfter(flag, line string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line[len(flag):]), "="))
}

// checkSize keeps default-flags within what a command line could hold. earlier counts the flags that were read before added.
func checkSize(earlier int, added []assignment) error {
	const maxFlags, maxValue = 1000, 128 << 10
	if earlier+len(added) > maxFlags {
		return ui.Usage("the file has more flags than the limit of %d", maxFlags).Hint("shorten it with `agentbox config edit default-flags`")
	}
	for _, given := range added {
		if len(given.value) >= maxValue {
			return ui.Usage("the value of --%s reaches the limit of 128 KiB", given.flag.Name).Hint("write one flag per line")
		}
	}
	return nil
}

// splitLine cuts a line into flags and values. A value runs to the next flag, so it may hold
// spaces, and loses the quotes around it. Nothing in it is expanded or run.
func (s flagSet) splitLine(line string) (words []string) {
	for line != "" {
		name := leadingFlag(line)
		_, takesValue := s.read(name)
		if !takesValue {
			word := firstWord(line)
			words = append(words, word)
			line = strings.TrimSpace(line[len(word):])
			continue
		}
		var value string
		value, line = cutValue(textAfter(name, line), s)
		words = append(words, name)
		if value != "" {
			words = append(words, value)
		}
	}
	return words
}

// endOfWord returns the index of the first separator in text, or its length.
func endOfWord(text, separators string) int {
	if end := strings.IndexAny(text, separators); end >= 0 {
		return end
	}
	return len(text)
}

func firstWord(text string) string { return text[:endOfWord(text, " \t")] }

// cutValue splits text into a flag's value, without its quotes, and the rest of the line from the next known flag on.
func cutValue(text string, flags flagSet) (value, rest string) {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		if value, rest, closed := strings.Cut(text[1:], text[:1]); closed {
			return value, strings.TrimSpace(rest)
		}
	}
	value = text
	for i := range len(text) - 1 {
		if startsFlag := (text[i] == ' ' || text[i] == '\t') && text[i+1] == '-'; startsFlag {
			if found, _ := flags.read(firstWord(text[i+1:])); found != nil {
				value, rest = strings.TrimSpace(text[:i]), text[i+1:]
				break
			}
		}
	}
	name, quoted, _ := strings.Cut(value, "=")
	if len(quoted) > 1 && strings.ContainsAny(quoted[:1], `"'`) && quoted[len(quoted)-1] == quoted[0] {
		value = name + "=" + quoted[1:len(quoted)-1]
	}
	return value, rest
}

func variableFor(flagName string) string {
	return "AGENTBOX_" + strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}

// fromEnvironment reads AGENTBOX_* variables. The variable of a repeatable flag holds one value per line.
func (s flagSet) fromEnvironment() ([]assignment, error) {
	var assignments []assignment
	for _, flag := range s {
		for _, name := range []string{opposite(flag), flag.Name} {
			variable := variableFor(name)
			text := os.Getenv(variable)
			if name == "" || text == "" {
				continue
			}
			values := []string{text}
			if flag.IsSlice() {
				values = strings.Split(strings.TrimSpace(text), "\n")
			}
			for _, value := range values {
				result, err := s.scan([]string{"--" + name + "=" + value}, variable)
				if err == nil {
					err = checkValues(result.assignments)
				}
				if err != nil {
					return nil, withOrigin(variable, err)
				}
				assignments = append(assignments, result.assignments...)
			}
		}
	}
	return assignments, nil
}

// checkValues parses each value early, while an error can still name the file or variable that the value came from.
func checkValues(assignments []assignment) error {
	for _, a := range assignments {
		scanner := kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: a.value})
		if err := a.flag.Mapper.Decode(&kong.DecodeContext{Value: a.flag.Value, Scan: scanner}, reflect.New(a.flag.Target.Type()).Elem()); err != nil {
			return ui.Usage("--%s: %w", a.flag.Name, err).Hint("see `agentbox help start`")
		}
		var err error
		switch a.flag.Name {
		case "agent":
			err = checkAgentName(a.value)
		case "env":
			_, _, err = config.ParseVariable(a.value, "--env")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkAgentName(name string) error {
	dirs, err := config.FindDirs()
	if err != nil {
		return err
	}
	return agent.CheckName(dirs, name)
}

// withOrigin turns err into a usage error that starts with the place of the mistake. It keeps the hint of err.
func withOrigin(place string, err error) error {
	located := ui.Usage("%s: %w", place, err)
	if problem, ok := errors.AsType[*ui.Problem](err); ok {
		located.Fix = problem.Fix
	}
	return located
}
