package policy

import (
	"path"
	"strings"
)

const (
	operators = ";&|<>()`\n"
	deleters  = "rm grm rmdir unlink shred srm trash trash-put rimraf mv find truncate"
	// rereaders hand their arguments to a shell, and starters run any of them.
	rereaders = "eval watch ssh su sudo parallel"
	starters  = rereaders + " doas env xargs command exec nohup nice time timeout busybox npx sh bash zsh dash then do else if while ! {"
)

// isProgram leaves out the harmless ones, as test is also a password.
func isProgram(word string) bool {
	const maxName = 256
	name := strings.ToLower(path.Base(word))
	return len(word) < maxName && !among(name, harmlessPrograms) && programOf(name) != nil
}

// essential marks what no mask may cover, were text a shell line: operators, the programs that it starts, and all that it deletes.
func essential(text string) []bool {
	kept := make([]bool, len(text))
	// starting is true where a word may be a program, and wrapped once any word of this command may be.
	starting, wrapped, deleting := true, false, false
	var quote byte
	for i := 0; i < len(text); {
		end := i + 1
		switch char := text[i]; {
		case deleting && (quote != 0 || !strings.ContainsRune(";&|\n", rune(char))):
			kept[i] = true
			if char == quote {
				quote = 0
			} else if quote == 0 && (char == '\'' || char == '"') {
				quote = char
			} else if char == '\\' && quote != '\'' && end < len(text) {
				kept[end] = true
				end++
			}
		case strings.IndexByte(operators, char) >= 0:
			kept[i], starting, wrapped, deleting = true, true, false, false
		case !strings.ContainsRune(" \t'\"", rune(char)):
			end = len(text)
			if strings.ContainsAny(text[i:], operators+" \t'\"") {
				end = i + strings.IndexAny(text[i:], operators+" \t'\"")
			}
			word := strings.TrimPrefix(text[i:end], `\`)
			if (starting || wrapped) && (isProgram(word) || starting && strings.ContainsAny(word[:min(1, len(word))], "./~")) {
				for at := i; at < end; at++ {
					kept[at] = true
				}
				deleting = among(path.Base(word), deleters)
			}
			wrapped = wrapped || starting && (among(path.Base(word), starters) || strings.Contains(word, "="))
			starting = false
		}
		i = end
	}
	return kept
}
