package policy

import (
	"slices"
	"strings"
)

type option struct{ name, value string }

// arguments are a program's options and operands. A bundle such as -rf counts as separate options.
type arguments struct {
	options  []option
	operands []string
}

// parse sorts words into options and operands. valued lists the options that take a value, as in "-o --output". Options may follow
// operands.
func parse(words []string, valued string) arguments { return scan(words, valued, false) }

// parseLeading is like parse, but treats every word from the first operand on as an operand.
func parseLeading(words []string, valued string) arguments { return scan(words, valued, true) }

func scan(words []string, valued string, leading bool) (a arguments) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		next := func() string {
			i++
			if i < len(words) {
				return words[i]
			}
			return ""
		}
		switch isOption := len(word) > 1 && word[0] == '-'; {
		case word == "--":
			a.operands = append(a.operands, words[i+1:]...)
			return a
		case !isOption && leading:
			a.operands = words[i:]
			return a
		case !isOption:
			a.operands = append(a.operands, word)
		case word[1] == '-' || len(word) > 2 && among(word, valued):
			name, value, joined := strings.Cut(word, "=")
			if !joined && among(name, valued) {
				value = next()
			}
			a.options = append(a.options, option{name, value})
		default:
			a.options = append(a.options, splitBundle(word, valued, next)...)
		}
	}
	return a
}

// splitBundle takes apart short options such as -xvf. An option with a value takes the rest of the word, or else calls next.
func splitBundle(word, valued string, next func() string) (options []option) {
	for at, letter := range word[1:] {
		o := option{name: "-" + string(letter)}
		if among(o.name, valued) {
			o.value = word[at+2:]
			if o.value == "" {
				o.value = next()
			}
			return append(options, o)
		}
		options = append(options, o)
	}
	return options
}

func (a arguments) has(names string) bool {
	return slices.ContainsFunc(a.options, func(o option) bool { return among(o.name, names) })
}

func (a arguments) values(names string) (values []string) {
	for _, o := range a.options {
		if among(o.name, names) {
			values = append(values, o.value)
		}
	}
	return values
}

// value returns the last value given for any of these options, or "".
func (a arguments) value(names string) string { return last(a.values(names)) }

// operand returns the operand at index, or "" if there is none.
func (a arguments) operand(index int) string {
	if index < len(a.operands) {
		return a.operands[index]
	}
	return ""
}

// after returns the operands but for the first few.
func (a arguments) after(count int) []string { return a.operands[min(count, len(a.operands)):] }

// first returns the first few operands.
func (a arguments) first(count int) []string { return a.operands[:min(count, len(a.operands))] }

func last(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}
