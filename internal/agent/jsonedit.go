package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"

	"agentbox/internal/disk"
)

// edit returns a changed JSON document.
type edit func(document json.RawMessage) json.RawMessage

// setTo sets the value at a path of keys.
func setTo(value string, keys ...string) edit {
	return func(document json.RawMessage) json.RawMessage {
		return withValue(document, json.RawMessage(value), keys)
	}
}

// addOnce adds a string to the list at a path of keys, unless it is there.
func addOnce(item string, keys ...string) edit {
	return func(document json.RawMessage) json.RawMessage {
		if listHas(document, item, keys...) {
			return document
		}
		return withItem(document, json.RawMessage(jsonString(item)), keys...)
	}
}

func listHas(document json.RawMessage, item string, keys ...string) bool {
	var list []string
	_ = json.Unmarshal(valueAt(document, keys...), &list)
	return slices.Contains(list, item)
}

// editSettings changes a file that may be the user's. It writes through a link, and not at all if nothing changes or the file is broken.
func editSettings(file string, edits ...edit) error {
	file = disk.Real(file)
	// Boxes that start together take turns. The lock is on the folder, as the file is replaced.
	if folder, err := os.Open(filepath.Dir(file)); err == nil {
		defer folder.Close()
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
	}
	before, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := decodeSettings(file, before, &struct{}{}); err != nil {
		return fmt.Errorf("cannot change %s: %w", file, err)
	}
	after := json.RawMessage(before)
	for _, change := range edits {
		after = change(after)
	}
	if bytes.Equal(before, after) {
		return nil
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(file); err == nil {
		mode = info.Mode().Perm()
	}
	return disk.Write(file, after, mode)
}

// parseObject takes JSON with comments. Anything but an object counts as an empty one.
func parseObject(document json.RawMessage) hujson.Value {
	tree, err := hujson.Parse(bytes.TrimPrefix(bytes.Clone(document), []byte("\ufeff")))
	if err != nil || tree.Value.Kind() != '{' {
		return hujson.Value{Value: &hujson.Object{}}
	}
	return tree
}

// pointer returns the JSON pointer for a path of keys.
func pointer(keys []string) string {
	var path strings.Builder
	for _, key := range keys {
		path.WriteString("/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key))
	}
	return path.String()
}

// valueAt returns the value at a path of keys as plain JSON, or nil.
func valueAt(document json.RawMessage, keys ...string) json.RawMessage {
	tree := parseObject(document)
	found := tree.Find(pointer(keys))
	if found == nil {
		return nil
	}
	found.Minimize()
	return found.Pack()
}

// withValue returns the document with the value at the path of keys, and with its comments, order and layout as they were.
// Anything on that path that is not an object is replaced by one.
func withValue(document, value json.RawMessage, keys []string) json.RawMessage {
	tree := parseObject(document)
	for depth := len(keys) - 1; depth > 0; depth-- {
		if parent := tree.Find(pointer(keys[:depth])); parent != nil && parent.Value.Kind() == '{' {
			break
		}
		value = json.RawMessage("{" + jsonString(keys[depth]) + ":" + string(value) + "}")
		keys = keys[:depth]
	}
	if bytes.Equal(valueAt(document, keys...), value) {
		return document
	}
	return withAddition(tree, pointer(keys), value)
}

// withItem adds an item to the end of the list at the path of keys, which it makes if need be.
func withItem(document, item json.RawMessage, keys ...string) json.RawMessage {
	if !bytes.HasPrefix(valueAt(document, keys...), []byte("[")) {
		document = withValue(document, json.RawMessage("[]"), keys)
	}
	return withAddition(parseObject(document), pointer(keys)+"/-", item)
}

// withAddition cannot fail, since its callers have made sure of the value's parent.
func withAddition(tree hujson.Value, path string, value json.RawMessage) json.RawMessage {
	_ = tree.Patch(fmt.Appendf(nil, `[{"op": "add", "path": %s, "value":%s}]`, jsonString(path), value))
	return tree.Pack()
}

func jsonString(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}
