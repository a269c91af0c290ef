package gate

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"agentbox/internal/ui"
)

// visible spells out all that could hide text or fake a line, on a phone as on a terminal.
func visible(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case !unicode.IsPrint(r) || r == utf8.RuneError && size == 1:
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// commandLine is one line that bash would read back as these words.
func commandLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = ui.QuotePOSIX(word); visible(word) != word {
			quoted[i] = "$'" + visible(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(word)) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
