package devcontainer

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

const (
	maxDepth = 100
	skipHint = "fix the file, or pass --no-devcontainer"
)

// source is a JSONC file turned into plain JSON, with every value still at its offset.
type source struct {
	path, text string
	plain      []byte
}

func readSource(path string) (source, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return source{}, err
	}
	file := source{path: path, text: text}
	if offset := tooDeepAt(text); offset >= 0 {
		return file, file.errorAt(offset, fmt.Sprintf("nested deeper than the limit of %d", maxDepth))
	}
	// The final newline ends a last line that is a comment.
	if file.plain, err = hujson.Standardize([]byte(text + "\n")); err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		offset := column - 1
		for _, before := range strings.SplitAfterN(text+"\n", "\n", max(line, 1))[:max(line, 1)-1] {
			offset += len(before)
		}
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		return file, file.errorAt(offset, err.Error())
	}
	return file, nil
}

// tooDeepAt runs before the parser, which recurses.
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
			if depth++; depth > maxDepth {
				return i
			}
		case rest[0] == '}' || rest[0] == ']':
			depth--
		}
	}
	return -1
}

func decode[T any](file source) (T, error) {
	var value T
	err := json.Unmarshal(file.plain, &value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name, wanted := wrong.Field, "an object"
		if name == "" {
			name = "the file"
		}
		if wrong.Type.Kind() == reflect.String {
			wanted = "a string"
		}
		return value, file.errorAt(int(wrong.Offset)-1, fmt.Sprintf("%s must be %s, not this %s", name, wanted, wrong.Value))
	}
	return value, err
}

func (s source) errorAt(offset int, message string) error {
	before := s.text[:min(max(offset, 0), len(s.text))]
	line := strings.Count(before, "\n") + 1
	column := utf8.RuneCountInString(before[strings.LastIndex(before, "\n")+1:]) + 1
	return ui.Fail("%s:%d:%d: %s", s.path, line, column, message).Hint(skipHint)
}
