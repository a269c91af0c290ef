package devcontainer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"agentbox/internal/ui"
)

const (
	maxDepth = 100
	// maxItems bounds the lists and objects that are used.
	maxItems = 1000
	skipHint = "fix the file, or pass --no-devcontainer"
)

// source is a JSONC text being read. Reading continues after a mistake, and err keeps the first mistake.
type source struct {
	name, text string
	err        error
	// ignored describes values that have the right type but make no sense. Other tools skip such values too.
	ignored []string
}

// node is a value in a source. An absent or null node reads as empty.
type node struct {
	*source
	// path names the value in messages.
	path  string
	value *hujson.Value
}

type member struct {
	key string
	node
}

func parse(name, text string) (node, error) {
	file := &source{name: name, text: text}
	if offset := tooDeepAt(text); offset >= 0 {
		return node{}, file.errorAt(offset, fmt.Sprintf("nested deeper than the limit of %d", maxDepth))
	}
	// The final newline ends a last line that is a comment.
	value, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		offset := column - 1
		for _, before := range strings.SplitAfterN(text+"\n", "\n", max(line, 1))[:max(line, 1)-1] {
			offset += len(before)
		}
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		return node{}, file.errorAt(offset, err.Error())
	}
	return node{source: file, path: "the file", value: &value}, nil
}

// tooDeepAt returns the offset at which text nests deeper than maxDepth, or -1. It runs before the parser, which recurses
// without a limit.
func tooDeepAt(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case rest[0] == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case strings.HasPrefix(rest, "//"):
			i += strings.Index(rest+"\n", "\n")
		case strings.HasPrefix(rest, "/*"):
			comment, _, _ := strings.Cut(rest[2:], "*/")
			i += len(comment) + 3
		case rest[0] == '{' || rest[0] == '[':
			depth++
			if depth > maxDepth {
				return i
			}
		case rest[0] == '}' || rest[0] == ']':
			depth--
		}
	}
	return -1
}

// The kinds of node, by their first character.
const (
	kindNull   = 'n'
	kindString = '"'
	kindNumber = '0'
	kindArray  = '['
	kindObject = '{'
)

func (n node) kind() hujson.Kind {
	if n.value == nil {
		return kindNull
	}
	return n.value.Value.Kind()
}

func (n node) fail(format string, args ...any) {
	if n.err == nil {
		n.err = n.errorAt(n.value.StartOffset, n.path+" "+fmt.Sprintf(format, args...))
	}
}

func (n node) ignore(reason string) {
	n.ignored = append(n.ignored, n.path+" "+reason)
}

var kindNames = map[hujson.Kind]string{
	kindString: "string", kindNumber: "number", kindArray: "array", kindObject: "object", 't': "boolean", 'f': "boolean",
}

// mustBe records that the node has the wrong type, unless the node is absent or null.
func (n node) mustBe(wanted string) {
	if kind := n.kind(); kind != kindNull {
		n.fail("must be %s, not this %s", wanted, kindNames[kind])
	}
}

func (n node) string() string {
	if n.kind() != kindString {
		n.mustBe("a string")
		return ""
	}
	text := n.value.Value.(hujson.Literal).String()
	if strings.ContainsRune(text, 0) {
		n.fail("must not hold a NUL character")
	}
	return text
}

// scalar returns a string's value, or a number or boolean as it is written.
func (n node) scalar() string {
	if kind := n.kind(); kind == kindNumber || kind == 't' || kind == 'f' {
		return string(n.value.Value.(hujson.Literal))
	}
	return n.string()
}

func (n node) boolean() bool {
	if kind := n.kind(); kind != 't' && kind != 'f' {
		n.mustBe("true or false")
	}
	return n.kind() == 't'
}

func (n node) oneOf(words ...string) string {
	word := n.string()
	if word != "" && !slices.Contains(words, word) {
		n.ignore("is none of " + strings.Join(words, ", "))
		return ""
	}
	return word
}

func (n node) items() (items []node) {
	if n.kind() != kindArray {
		n.mustBe("an array")
		return nil
	}
	elements := n.value.Value.(*hujson.Array).Elements
	if len(elements) > maxItems {
		n.fail("has more entries than the limit of %d", maxItems)
		return nil
	}
	for i := range elements {
		items = append(items, node{n.source, fmt.Sprintf("%s[%d]", n.path, i), &elements[i]})
	}
	return items
}

// itemsOrSelf reads a property that may be one value or a list.
func (n node) itemsOrSelf() []node {
	if n.kind() == kindArray || n.kind() == kindNull {
		return n.items()
	}
	return []node{n}
}

// members are in the file's order. A repeated key has its last value.
func (n node) members() (members []member) {
	if n.kind() != kindObject {
		if n.kind() != kindArray || len(n.items()) > 0 || n.path == "the file" {
			n.mustBe("an object")
		}
		return nil
	}
	written := n.value.Value.(*hujson.Object).Members
	places := map[string]int{}
	if len(written) > maxItems {
		n.fail("has more entries than the limit of %d", maxItems)
		return nil
	}
	for i := range written {
		key := node{n.source, "a key of " + n.path, &written[i].Name}.string()
		found := member{key, node{n.source, strings.TrimPrefix(n.path+"."+key, "the file."), &written[i].Value}}
		if at, repeated := places[key]; repeated {
			members[at] = found
		} else {
			places[key] = len(members)
			members = append(members, found)
		}
	}
	return members
}

// fields is an object's members by name.
type fields map[string]node

func (n node) fields() fields {
	all := fields{}
	for _, member := range n.members() {
		all[member.key] = member.node
	}
	return all
}

func (n node) isEmpty() bool {
	switch n.kind() {
	case kindArray:
		return len(n.items()) == 0
	case kindObject:
		return len(n.members()) == 0
	}
	return n.scalar() == ""
}

func (s *source) errorAt(offset int, message string) error {
	before := s.text[:min(max(offset, 0), len(s.text))]
	line := strings.Count(before, "\n") + 1
	column := utf8.RuneCountInString(before[strings.LastIndex(before, "\n")+1:]) + 1
	return ui.Fail("%s:%d:%d: %s", s.name, line, column, message).Hint(skipHint)
}
