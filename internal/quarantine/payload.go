package quarantine

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

var (
	scriptEndings = strings.Fields(".js .cjs .mjs .jsx .ts .tsx .py .rb .php .sh .pl .ps1 .md")
	proseEndings  = strings.Fields(".md .mdx .rst .txt .adoc")
	// dataEndings belong to files that normally hold long encoded runs, or wide tables.
	dataEndings = strings.Fields(".svg .map .pem .crt .lock .sum .snap .ipynb .csv .tsv .drawio .excalidraw")
)

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// signature is a suspicious pattern. For speed, it is tried only on files that contain one of its words.
type signature struct {
	kind    string
	words   []string
	pattern func() *regexp.Regexp
	// also must match somewhere in the file.
	also func() *regexp.Regexp
	// what describes the finding. If it is empty, the matched text is shown instead.
	what string
}

var signatures = []signature{
	{
		kind: encoded, what: "decodes text, and runs code or commands",
		words:   []string{"ase64", "atob", "b64decode", "CharCode", "hex'", `hex"`, "gzinflate"},
		pattern: lazyRegexp(`atob\(|['"](base64|hex)['"]\s*\)|b64decode|base64_decode|decode64|fromCharCode|gzinflate`),
		also:    lazyRegexp(`(^|[^.\w])(eval|exec|system|Function)\s*\(|\.constructor\s*\(|runIn\w+Context|execSync\s*\(|os\.system`),
	},
	{
		kind: encoded, words: []string{"base64"}, what: "decodes a script and runs it",
		pattern: lazyRegexp(`base64 +(-d|-D|--decode)[^\n]{0,80}\| *(sudo +)?(\w*sh|node|python3?|perl)\b|eval[^\n]*base64 +(-d|-D|--decode)`),
	},
	{kind: encoded, words: []string{`\x`}, pattern: lazyRegexp(`(\\x[2-7][0-9a-fA-F]){16}`), what: "text that is written as escape sequences"},
	{kind: encoded, words: []string{"_0x"}, pattern: lazyRegexp(`(_0x[0-9a-f]{4,6}[^\n]{0,60}?){10}`), what: "names that are typical of an obfuscator"},
	{kind: download, words: []string{"curl", "wget"}, pattern: lazyRegexp(`(curl|wget) [^\n|]{1,300}\| *(sudo +)?(\w*sh|node|python3?|perl|cmd)\b`)},
	{
		kind: credential, words: []string{".ssh", ".aws", "Login Data", "solana", ".gnupg", "Keychains", ".git-credentials", ".kube"},
		pattern: lazyRegexp(`[~/'"]\.(ssh|aws|gnupg|git-credentials|kube)['"/][\w./]*|Login Data|solana/id\.json|Library/Keychains`),
	},
}

func lineAt(text []byte, at int) int { return 1 + bytes.Count(text[:at], []byte("\n")) }

func (s *inspector) inspectText(name string, text []byte) {
	if at, what := findInvisible(text); at >= 0 {
		s.note(invisible, lineAt(text, at), what)
	}
	ending := path.Ext(name)
	if slices.Contains(dataEndings, ending) || slices.Contains(proseEndings, ending) || strings.Contains(name, "-lock.") {
		return
	}
	s.inspectRuns(text)
	for _, signature := range signatures {
		if !slices.ContainsFunc(signature.words, func(word string) bool { return bytes.Contains(text, []byte(word)) }) {
			continue
		}
		if match := signature.pattern().FindIndex(text); match != nil && (signature.also == nil || signature.also().Match(text)) {
			if signature.what == "" {
				signature.what = strings.Trim(string(text[match[0]:match[1]]), `'"`)
			}
			s.note(signature.kind, lineAt(text, match[0]), signature.what)
		}
	}
}

// Classes of byte.
const (
	other = iota
	blank
	base64
)

var classes = func() (table [256]byte) {
	table[' '], table['\t'] = blank, blank
	for _, b := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") {
		table[b] = base64
	}
	return table
}()

// inspectRuns finds the first long run of base64 or hex, and the first code that blanks push off the screen.
func (s *inspector) inspectRuns(text []byte) {
	const long = 150 // a SHA-512 in hex has 128
	var seen [3]bool
	// It is enough to sample one byte in every `long`, since any run of that length covers a sample.
	for at := long - 1; at < len(text); at += long {
		class := classes[text[at]]
		start, end := at, at
		if class == other || seen[class] {
			continue
		}
		for start > 0 && classes[text[start-1]] == class {
			start--
		}
		for end < len(text) && classes[text[end]] == class {
			end++
		}
		at = end - 1
		switch {
		case end-start < long:
		case class == blank && end < len(text) && text[end] != '\n' && text[end] != '\r':
			seen[class] = true
			s.note(encoded, lineAt(text, start), fmt.Sprintf("text after %d blanks, off the screen", end-start))
		case class == base64 && !isPicture(text[max(0, start-40):start]):
			seen[class] = true
			s.note(encoded, lineAt(text, start), fmt.Sprintf("%d characters of base64 or hex", end-start))
		}
	}
}

func isPicture(before []byte) bool {
	return bytes.HasSuffix(before, []byte(";base64,")) && (bytes.Contains(before, []byte("image/")) || bytes.Contains(before, []byte("font")))
}

// findInvisible returns the offset and a description of the first invisible character, or -1. It passes over the characters
// that emoji and non-Latin scripts need.
func findInvisible(text []byte) (at int, what string) {
	const blackFlag = 0x1F3F4
	var previous rune
	flagTags, count := 0, 0
	at = -1
	for i := 0; i < len(text); i++ {
		if text[i] < utf8.RuneSelf {
			previous = ' '
			flagTags = 0
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r == blackFlag {
			flagTags = 7 // A regional flag is a black flag and up to this many tag characters.
		} else if isTagCharacter(r) {
			flagTags--
		}
		kind := invisibleKind(r, previous, flagTags >= 0)
		if kind != "" {
			count++
			if at < 0 {
				at = i
				what = fmt.Sprintf("%s (%U)", kind, r)
			}
		}
		previous = r
		i += size - 1
	}
	if count > 1 {
		what += fmt.Sprintf(", %d in all", count)
	}
	return at, what
}

func isTagCharacter(r rune) bool { return 0xE0000 <= r && r <= 0xE007F }

// invisibleKind describes an invisible character, and returns "" for any other. previous is the character before r, or a space
// if that is ASCII. inFlag is true if a tag character here would be part of a flag emoji.
func invisibleKind(r, previous rune, inFlag bool) string {
	switch {
	case isTagCharacter(r) && !inFlag:
		return "text in tag characters"
	case 0x202A <= r && r <= 0x202E || 0x2066 <= r && r <= 0x2069:
		return "a change of text direction"
	case unicode.Is(unicode.Variation_Selector, r) && (unicode.Is(unicode.Variation_Selector, previous) || previous == ' ' && r != 0xFE0F):
		return "data in variation selectors"
	case r == 0x200B || r == 0xFEFF || 0x2060 <= r && r <= 0x2064 || (r == 0x200C || r == 0x200D) && previous == ' ':
		return "a zero-width character"
	case r == 0x3164 || r == 0xFFA0 || r == 0x115F || r == 0x1160:
		return "a blank letter, which can be a name"
	}
	return ""
}
