package agent

import (
	"errors"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

const (
	fileVersion = 1
	maxFileSize = 64 << 10
)

// agentFile is a user's file for an agent.
type agentFile struct {
	path, text string
	// tables and texts are those of the file, in its order.
	tables, texts []entry
}

// entry is a table or a string in a file.
type entry struct {
	// key is dotted, and has no positions in lists.
	key, text string
	offset    int
}

// applyFile changes the agent as a user's file says. A key replaces the earlier value, except that folders and APIs are added.
func (a *Agent) applyFile(path string) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	if len(text) > maxFileSize {
		return ui.Usage("%s is larger than the limit of 64 KiB", path).Hint("check that it is the file you meant")
	}
	file := &agentFile{path: path, text: text}
	earlierFolders, earlierAPIs := a.Folders, a.APIs
	a.Folders, a.APIs = nil, nil
	if err := file.decode(a); err != nil {
		return err
	}
	file.findEntries()
	if err := file.check(*a); err != nil {
		return err
	}
	a.Folders = addOrReplace(earlierFolders, a.Folders, func(old, given Folder) bool { return old.Path == given.Path })
	a.APIs = addOrReplace(earlierAPIs, a.APIs, func(old, given API) bool {
		return old.When == given.When && slices.Contains(old.Keys, given.Keys[0])
	})
	return nil
}

func addOrReplace[T any](items, given []T, same func(old, given T) bool) []T {
	for _, item := range given {
		if at := slices.IndexFunc(items, func(old T) bool { return same(old, item) }); at >= 0 {
			items[at] = item
		} else {
			items = append(items, item)
		}
	}
	return items
}

func (f *agentFile) problem(line int, format string, args ...any) *ui.Problem {
	return ui.Usage("%s:%d: "+format, append([]any{f.path, line}, args...)...).Hint("correct that line; docs/agent-files.md lists the keys")
}

func (f *agentFile) lineOf(e entry) int { return 1 + strings.Count(f.text[:e.offset], "\n") }

// decode looks at the version first, since a newer format may have keys that this one lacks.
func (f *agentFile) decode(into *Agent) error {
	var header struct{ Version int }
	err := toml.Unmarshal([]byte(f.text), &header)
	switch {
	case err != nil:
	case header.Version > fileVersion:
		return ui.Usage("%s has version %d, and this agentbox knows only version %d", f.path, header.Version, fileVersion).Hint("upgrade agentbox")
	case header.Version != fileVersion:
		return f.problem(1, "the file does not give its format's version").Hint("begin it with the line: version = %d", fileVersion)
	default:
		err = toml.NewDecoder(strings.NewReader(f.text)).DisallowUnknownFields().Decode(into)
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return f.problem(line, "unknown key %.80q", strings.Join(unknown.Errors[0].Key(), "."))
	}
	if wrong, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := wrong.Position()
		return f.problem(line, "%.200s", describeDecodeError(wrong))
	}
	if err != nil {
		return ui.Usage("%s: %w", f.path, err).Hint("correct the file")
	}
	return nil
}

// describeDecodeError leaves out the names of Go's types.
func describeDecodeError(err *toml.DecodeError) string {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	switch {
	case !strings.HasPrefix(message, "cannot "):
		return message
	case strings.HasSuffix(message, " []string"):
		return "this value must be a list of strings"
	case strings.HasSuffix(message, " string"):
		return "this value must be a string"
	case strings.HasSuffix(message, " bool"):
		return "this value must be true or false"
	}
	return "this value has the wrong type"
}

// findEntries notes where each table and string is, which the decoder does not tell.
func (f *agentFile) findEntries() {
	var parser unstable.Parser
	parser.Reset([]byte(f.text))
	table := ""
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			f.addEntries(table, node)
			continue
		}
		header := keyBelow("", node)
		table = header.key
		f.tables = append(f.tables, header)
	}
}

func (f *agentFile) addEntries(key string, node *unstable.Node) {
	found := entry{key: key, text: string(node.Data), offset: int(node.Raw.Offset)}
	switch node.Kind {
	case unstable.KeyValue:
		f.addEntries(keyBelow(key, node).key, node.Value())
		return
	case unstable.String:
		f.texts = append(f.texts, found)
	case unstable.InlineTable:
		f.tables = append(f.tables, found)
	}
	for children := node.Children(); children.Next(); {
		f.addEntries(key, children.Node())
	}
}

// keyBelow returns the full key of a node in a table. It is in lower case, since the decoder ignores case.
func keyBelow(table string, node *unstable.Node) entry {
	full := entry{key: table}
	for parts := node.Key(); parts.Next(); {
		full.key = strings.TrimPrefix(full.key+"."+strings.ToLower(string(parts.Node().Data)), ".")
		full.offset = int(parts.Node().Raw.Offset)
	}
	return full
}
