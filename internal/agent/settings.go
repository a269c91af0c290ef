package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Setting is a string in one of an agent's settings files.
type Setting struct {
	// Key is dotted.
	Key, Text string
}

// Settings returns the values under some keys of a JSON or TOML file.
func Settings(name string, content []byte, keys []string) (settings []Setting, err error) {
	found, understood := leaves(name, keys, content)
	if !understood {
		return nil, fmt.Errorf("cannot read %s: %w", name, errSyntax)
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		text := found[key].value
		if unquoted, err := strconv.Unquote(text); err == nil {
			text = unquoted
		}
		settings = append(settings, Setting{Key: strings.Join(found[key].path, "."), Text: text})
	}
	return settings, nil
}

// SettingsDiffer reports whether two versions of a JSON or TOML file differ under some keys. So they do if one cannot be read.
func SettingsDiffer(name string, keys []string, before, after []byte) bool {
	lines, understood := diffSettings(name, keys, before, after)
	return len(lines) > 0 || !understood
}

// OnlyKeys returns a JSON document that has just some dotted keys of a settings file. It is nil if the file has none of them.
func OnlyKeys(name string, content []byte, keys []string) (document json.RawMessage, err error) {
	var whole json.RawMessage
	if err := decodeSettings(name, content, &whole); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	for _, key := range keys {
		parts := strings.Split(key, ".")
		value := whole
		for _, part := range parts {
			var object map[string]json.RawMessage
			_ = json.Unmarshal(value, &object)
			value = object[part]
		}
		if value != nil {
			document = withValue(document, value, parts)
		}
	}
	return document, nil
}
