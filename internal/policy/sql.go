package policy

import (
	"slices"
	"strings"
	"unicode"
)

const (
	sqlReads  = "select with show explain describe desc values table pragma begin start commit rollback end use set summarize from"
	sqlWrites = "insert update delete drop create alter truncate merge grant revoke into copy call execute global persist password"
	// sqlActs are parts of the names of functions that do more than read.
	sqlActs = `setval nextval terminate cancel reload dblink lo load writefile readfile edit exec execute eval drop delete truncate remove
		purge reset promote create insert update refresh run wipe file ls checkpoint optimize vacuum`
)

// statement is an SQL statement, with its words outside quotes and comments. A function's name ends in "(".
type statement struct {
	text  string
	words []string
}

// splitSQL splits text into statements. It returns false for text that two dialects would split differently.
func splitSQL(text string) (statements []statement, ok bool) {
	var words []string
	start := 0
	for i := 0; i <= len(text); i++ {
		rest := text[i:]
		skipTo := func(end string, from int) string {
			inner, _, closed := strings.Cut(rest[from:], end)
			i += from + len(inner) + len(end) - 1
			if !closed {
				i = len(text) - 1
			}
			return inner
		}
		switch {
		case rest == "" || rest[0] == ';':
			if len(words) > 0 {
				statements = append(statements, statement{text[start:i], words})
			}
			words, start = nil, i+1
		case startsLineComment(rest):
			skipTo("\n", 2)
			if len(words) == 0 {
				start = i + 1
			}
		case strings.HasPrefix(rest, "/*"):
			if inner := skipTo("*/", 2); isAmbiguousComment(inner) {
				return nil, false
			}
		case strings.ContainsRune("'\"`", rune(rest[0])):
			if strings.HasSuffix(skipTo(rest[:1], 1), `\`) {
				return nil, false
			}
		case startsAmbiguously(rest):
			return nil, false
		case rest[0] == '_' || unicode.IsLetter(rune(rest[0])):
			word, length := sqlWord(rest, len(words) == 0)
			i += max(length, 1) - 1
			words = append(words, word)
		case rest[0] == '=' || rest[0] == ':' && len(words) == 0:
			words = append(words, rest[:1])
		}
	}
	return statements, true
}

// startsLineComment is true for a -- that is safe to skip. MySQL reads -- as a comment only before a space.
func startsLineComment(rest string) bool {
	if !strings.HasPrefix(rest, "--") {
		return false
	}
	line, _, _ := strings.Cut(rest, "\n")
	return !strings.Contains(line, ";") || unicode.IsSpace(rune(rest[2]))
}

// isAmbiguousComment is true for the inside of a /* comment */ that MySQL or MariaDB would run, or that some dialects would nest.
func isAmbiguousComment(inner string) bool {
	return strings.HasPrefix(inner, "!") || strings.HasPrefix(inner, "M!") || strings.Contains(inner, "/*")
}

// startsAmbiguously is true if rest starts with unknown text, a client's command, or something that dialects quote differently.
func startsAmbiguously(rest string) bool {
	return strings.HasPrefix(rest, unknown) || rest[0] == '\\' && !strings.HasPrefix(rest, `\G`) ||
		strings.ContainsRune("#$[", rune(rest[0])) && hidesQuote(rest)
}

// sqlWord returns the word at the start of rest in lower case, and its length there. A function's name gets a "(", unless it is the
// first word of its statement.
func sqlWord(rest string, first bool) (word string, length int) {
	after := strings.TrimLeftFunc(rest, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	length = len(rest) - len(after)
	word = strings.ToLower(rest[:length])
	if !first && strings.HasPrefix(strings.TrimLeft(after, " \t\n"), "(") {
		word += "("
	}
	return word, length
}

// hidesQuote takes text whose first character starts a comment or a quotation in one dialect only, and reports whether the dialects might
// then disagree about what is quoted.
func hidesQuote(rest string) bool {
	const maxInner = 512
	if rest[0] == '$' {
		return len(rest) > 1 && !unicode.IsDigit(rune(rest[1]))
	}
	end := "]"
	if rest[0] == '#' {
		end = "\n"
	}
	inner, _, closed := strings.Cut(rest[1:min(len(rest), maxInner)], end)
	return !closed && len(rest) > maxInner || strings.Count(inner, "'")%2+strings.Count(inner, `"`)%2 > 0 || containsAny(inner, "/* -- `") != ""
}

func (s statement) writes() bool {
	first := s.words[0]
	switch {
	case !among(first, sqlReads):
		return true
	case among(first, "show describe desc"), first == "explain" && !anyAmong(s.words, "analyze analyse analyze("):
		return false
	case first == "pragma":
		return slices.Contains(s.words, "=") || len(s.words) > 1 && strings.HasSuffix(s.words[1], "(") &&
			containsAny(s.words[1], "info list check(") == "" ||
			containsAny(strings.Join(s.words, " "), "checkpoint optimize vacuum") != ""
	}
	return slices.ContainsFunc(s.words, func(word string) bool {
		name, called := strings.CutSuffix(word, "(")
		return among(name, sqlWrites) && (first == "set" || !among(name, "global persist password")) ||
			called && anyAmong(strings.Split(name, "_"), sqlActs)
	})
}

func (c call) sql(text string) {
	if !c.spend(16 * len(text)) {
		return
	}
	statements, ok := splitSQL(text)
	if !ok {
		c.askUnsure("what this SQL does: %s", brief(text))
	}
	for _, s := range statements {
		if s.writes() {
			c.ask("it writes to a database: %s", brief(s.text))
		}
	}
}
