package ui

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Quote joins words so that sh, bash, zsh and fish all read them back unchanged, also after Escape has made them safe to print.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		// zsh turns =ls into the path of ls, and with some options does so within a word too.
		expands := strings.HasPrefix(word, "=") || strings.Contains(word, "==") || strings.Contains(word, ":=")
		switch {
		case isPlain(word) && !expands:
			quoted[i] = word
		case Escape(word) == word:
			quoted[i] = "'" + outsideQuotes.Replace(word) + "'"
		default:
			quoted[i] = throughPrintf(word)
		}
	}
	return strings.Join(quoted, " ")
}

// outsideQuotes steps out of single quotes for a backslash too, because fish reads it as an escape within them.
var outsideQuotes = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)

// throughPrintf spells a word that cannot be printed as it is. The shells share no other notation for such bytes.
func throughPrintf(word string) string {
	text := strings.TrimRight(word, "\n") // a command's output loses its last newlines
	var format strings.Builder
	for i, b := range []byte(text) {
		if b < ' ' || b > '~' || strings.IndexByte(`'\%`, b) >= 0 || i == 0 && b == '-' {
			fmt.Fprintf(&format, `\%03o`, b)
		} else {
			format.WriteByte(b)
		}
	}
	quoted := `"$(printf '` + format.String() + `')"`
	if text != word {
		quoted += "'" + word[len(text):] + "'"
	}
	return quoted
}

// QuotePOSIX is Quote for sh and bash alone. Stored settings and hashes hold its result, which must therefore never change.
func QuotePOSIX(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if !isPlain(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

func isPlain(word string) bool {
	needsQuoting := func(r rune) bool {
		plain := r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
		return !plain && !strings.ContainsRune("-_./:=@,+", r)
	}
	return word != "" && !strings.ContainsFunc(word, needsQuoting)
}
