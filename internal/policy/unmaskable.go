package policy

import (
	"path"
	"strings"
)

const (
	operators = ";&|<>()`\n"
	deleters  = "rm grm rmdir unlink shred srm trash trash-put rimraf mv find truncate"
	// shellRunners hand their arguments to a shell. commandRunners may run any of their arguments as a program.
	shellRunners   = "eval watch ssh su sudo parallel"
	commandRunners = shellRunners + " doas env xargs command exec nohup nice time timeout busybox npx sh bash zsh dash then do else if while ! {"
)

// isProgram reports whether word names a known program. Harmless programs do not count, because a word such as "test" may be a password.
func isProgram(word string) bool {
	const maxName = 256
	name := strings.ToLower(path.Base(word))
	return len(word) < maxName && !among(name, harmlessPrograms) && programOf(name) != nil
}

// unmaskable reads text as a shell line, and marks the bytes that a mask must not hide from the user: operators, the programs that the
// line starts, and everything that it deletes.
func unmaskable(text string) []bool {
	kept := make([]bool, len(text))
	// starting is true where a word may be a program, and wrapped once any word of this command may be.
	starting, wrapped, deleting := true, false, false
	var quote byte
	for i := 0; i < len(text); {
		end := i + 1
		switch char := text[i]; {
		case deleting && (quote != 0 || !strings.ContainsRune(";&|\n", rune(char))):
			kept[i] = true
			switch {
			case char == quote:
				quote = 0
			case quote == 0 && (char == '\'' || char == '"'):
				quote = char
			case char == '\\' && quote != '\'' && end < len(text):
				kept[end] = true
				end++
			}
		case strings.IndexByte(operators, char) >= 0:
			kept[i] = true
			starting, wrapped, deleting = true, false, false
		case !strings.ContainsRune(" \t'\"", rune(char)):
			end = wordEnd(text, i)
			word := strings.TrimPrefix(text[i:end], `\`)
			if (starting || wrapped) && isProgram(word) || starting && startsLikePath(word) {
				for at := i; at < end; at++ {
					kept[at] = true
				}
				deleting = among(path.Base(word), deleters)
			}
			wrapped = wrapped || starting && precedesCommand(word)
			starting = false
		}
		i = end
	}
	return kept
}

// wordEnd returns the index of the first operator, space or quote from start on, or else the length of text.
func wordEnd(text string, start int) int {
	if length := strings.IndexAny(text[start:], operators+" \t'\""); length >= 0 {
		return start + length
	}
	return len(text)
}

func startsLikePath(word string) bool { return strings.IndexAny(word, "./~") == 0 }

// precedesCommand is true for a program that runs another, and for an assignment.
func precedesCommand(word string) bool {
	return among(path.Base(word), commandRunners) || strings.Contains(word, "=")
}
