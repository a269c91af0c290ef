package ui

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape spells out whatever in text could drive a terminal or reorder a line. It keeps newlines and tabs.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// EscapeLine is Escape for text that must stay within one line or table cell.
func EscapeLine(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return strings.ReplaceAll(strings.ReplaceAll(Escape(text), "\n", `\n`), "\t", `\t`)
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
