package ui

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// spellOut replaces each character for which spelling returns a text. A byte that is not UTF-8 always becomes \xNN.
func spellOut(text string, spelling func(r rune) string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			out.WriteString(hexBytes(text[:1]))
		} else {
			out.WriteString(cmp.Or(spelling(r), text[:size]))
		}
		text = text[size:]
	}
	return out.String()
}

func hexBytes(text string) (escaped string) {
	for _, b := range []byte(text) {
		escaped += fmt.Sprintf(`\x%02x`, b)
	}
	return escaped
}

// Escape spells out whatever in text could drive a terminal or reorder a line. It keeps newlines and tabs.
func Escape(text string) string {
	return spellOut(text, func(r rune) string {
		if r == '\n' || r == '\t' || !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r) {
			return ""
		}
		return strings.Trim(strconv.QuoteRuneToASCII(r), "'")
	})
}

// EscapeInvisible is EscapeLine for text that the user approves. It also spells out characters that take no room,
// and uses only the escapes that bash reads back between $' and '.
func EscapeInvisible(text string) string {
	return EscapeLine(spellOut(text, func(r rune) string {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			return ""
		}
		return hexBytes(string(r))
	}))
}

// EscapeLine is Escape for text that must stay within one line or table cell.
func EscapeLine(text string) string {
	if isPrintableASCII(text) {
		return text
	}
	return strings.ReplaceAll(strings.ReplaceAll(Escape(text), "\n", `\n`), "\t", `\t`)
}

func isPrintableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// width counts the terminal cells of a line. The short cut saves a quarter of the time that a long table takes.
func width(line string) int {
	if isPrintableASCII(line) {
		return len(line)
	}
	return ansi.StringWidth(line)
}

// Cut returns a text unchanged if it has at most limit bytes, and otherwise its start followed by an ellipsis.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// clipLines leaves out the middle of each line that would fill the screen, as one that quotes a huge value does.
func clipLines(text string) string {
	const kept = 2000
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if len(line) > 3*kept {
			lines[i] = strings.ToValidUTF8(line[:kept], "") + " […] " + strings.ToValidUTF8(line[len(line)-kept:], "")
		}
	}
	return strings.Join(lines, "\n")
}

// Count writes "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Shorten returns up to limit lines, each kept to one line, and then how many more there are.
func Shorten(lines []string, limit int) []string {
	var shown []string
	for _, line := range lines[:min(len(lines), limit)] {
		shown = append(shown, EscapeLine(line))
	}
	if more := len(lines) - limit; more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return shown
}

// Size writes a number of bytes for people.
func Size(bytes int64) string {
	size, units := float64(bytes), []string{"B", "kB", "MB", "GB", "TB"}
	for ; size >= 999.5 && len(units) > 1; units = units[1:] {
		size /= 1000
	}
	return fmt.Sprintf("%.3g %s", size, units[0])
}
