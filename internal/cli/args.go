package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"agentbox/internal/ui"
)

// assignment is one flag with its value, and where it was given.
type assignment struct {
	flag   *kong.Flag
	value  string
	origin string
}

func (a assignment) token() string { return "--" + a.flag.Name + "=" + a.value }

// spelling is the assignment as a user would write it.
func (a assignment) spelling() string {
	switch {
	case a.flag.IsBool() && a.value == "true":
		return "--" + a.flag.Name
	case a.flag.IsBool() && a.value == "false" && opposite(a.flag) != "":
		return "--" + opposite(a.flag)
	}
	return a.token()
}

const commandLine = "the command line"

// scanned is a list of words with the known flags picked out.
type scanned struct {
	assignments []assignment
	// rest are the other words, in order.
	rest []string
	// firstWord is the index among all words of the first that is no flag or value, or -1.
	firstWord int
}

// scan picks the known flags out of words, in every spelling, so that the flags from files, variables and the command line can
// be merged before kong sees them.
func (s flagSet) scan(words []string, origin string) (result scanned, err error) {
	result.firstWord = -1
	for i := 0; i < len(words); i++ {
		found, needsValue := s.read(words[i])
		if needsValue {
			i++
			if i == len(words) || len(words[i]) > 1 && words[i][0] == '-' && !isProse(found[len(found)-1].flag, words[i]) {
				flag := found[len(found)-1].flag
				return result, ui.Usage("--%s needs a value", flag.Name).Hint("write --%s %s", flag.Name, flag.PlaceHolder)
			}
			found[len(found)-1].value = words[i]
		}
		for _, one := range found {
			one.origin = origin
			result.assignments = append(result.assignments, one)
		}
		if found == nil {
			if result.firstWord < 0 && !strings.HasPrefix(words[i], "-") {
				result.firstWord = i
			}
			result.rest = append(result.rest, words[i])
		}
	}
	return result, nil
}

// isProse reports whether a word that starts with a dash is the text of a prompt or script, such as a list, and not a flag.
func isProse(flag *kong.Flag, word string) bool {
	return (flag.Name == "prompt" || flag.Name == "sh") && strings.ContainsAny(word, " \n")
}

// read returns the flags in one word, or nil if it is not made of known flags.
func (s flagSet) read(word string) (found []assignment, needsValue bool) {
	if long, ok := strings.CutPrefix(word, "--"); ok {
		name, value, hasValue := strings.Cut(long, "=")
		flag, negated := s.long(name)
		if flag == nil {
			return nil, false
		}
		if flag.IsBool() {
			if on, isSwitch := parseSwitch(value); isSwitch || !hasValue {
				value = strconv.FormatBool((on || !hasValue) != negated)
			}
		}
		return []assignment{{flag: flag, value: value}}, !hasValue && !flag.IsBool()
	}
	letters, ok := strings.CutPrefix(word, "-")
	for i, letter := range letters {
		flag := s.short(letter)
		switch {
		case !ok || flag == nil:
			return nil, false
		case flag.IsBool():
			found = append(found, assignment{flag: flag, value: "true"})
		default:
			value := strings.TrimPrefix(letters[i+1:], "=")
			return append(found, assignment{flag: flag, value: value}), value == ""
		}
	}
	return found, false
}

func parseSwitch(text string) (on, ok bool) {
	text = strings.ToLower(text)
	on = slices.Contains([]string{"1", "true", "yes", "on"}, text)
	return on, on || slices.Contains([]string{"0", "false", "no", "off"}, text)
}

// effective drops the assignments that a later one overrides. Repeatable flags add up.
func effective(assignments []assignment) []assignment {
	var kept []assignment
	overridden := map[string]bool{}
	for _, given := range slices.Backward(assignments) {
		if !overridden[given.flag.Name] {
			kept = append(kept, given)
		}
		if !given.flag.IsSlice() {
			overridden[given.flag.Name] = true
		}
		if given.value != "false" {
			for _, name := range overrules[given.flag.Name] {
				overridden[name] = true
			}
		}
	}
	slices.Reverse(kept)
	return kept
}

// cutCommand splits args at the first word that is neither one of these flags nor a flag's value. The command starts there.
func (s flagSet) cutCommand(args []string) (own, command []string) {
	own, command = cutTail(args)
	if found, _ := s.scan(own, commandLine); found.firstWord >= 0 {
		return args[:found.firstWord], args[found.firstWord:]
	}
	return own, command
}

// cutTail splits off the words after the first --, which agentbox does not read.
func cutTail(args []string) (own, tail []string) {
	if i := slices.Index(args, "--"); i >= 0 {
		return args[:i], args[i+1:]
	}
	return args, nil
}
