package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// leaf is one value of a settings file.
type leaf struct {
	path  []string
	value string
	// afterSecretFlag is true for the list item after one like "--api-key".
	afterSecretFlag bool
}

// diffSettings lists the watched values that differ between two versions of a JSON or TOML file.
// Understood is false for any other file, and for one that does not parse.
func diffSettings(name string, keys []string, before, after []byte) (lines []string, understood bool) {
	old, oldOK := leaves(name, keys, before)
	current, currentOK := leaves(name, keys, after)
	if !oldOK || !currentOK {
		return nil, false
	}
	return append(onlyIn("- ", old, current), onlyIn("+ ", current, old)...), true
}

func onlyIn(sign string, these, others map[string]leaf) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(these)) {
		if setting := these[key]; others[key].value != setting.value {
			lines = append(lines, sign+setting.String())
		}
	}
	return lines
}

// String hides what tends to be a credential: by its key, its flag, or its place in a URL.
func (l leaf) String() string {
	name := strings.Join(l.path, ".")
	if l.afterSecretFlag || slices.ContainsFunc(l.path, namesSecret) {
		return name + " = (hidden)"
	}
	inText := regexp.MustCompile(`(?i)(://[^/@\s:]*:)[^/@\s]+|((?:token|secret|password|key|auth)\w*[= ]|bearer )[^\s&"]+`)
	return name + " = " + inText.ReplaceAllStringFunc(l.value, func(match string) string {
		if strings.HasPrefix(match, "://") && !strings.Contains(l.value, match+"@") {
			return match // a port
		}
		return inText.ReplaceAllString(match, "$1$2(hidden)")
	})
}

func namesSecret(key string) bool {
	key = strings.ToLower(key)
	return key == "env" || key == "environment" || slices.ContainsFunc([]string{"headers", "token", "secret", "password", "key"},
		func(word string) bool { return strings.HasSuffix(key, word) })
}

// leaves flattens a file, whose shape is the agent's to choose.
func leaves(name string, keys []string, content []byte) (map[string]leaf, bool) {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	var document any
	var err error
	switch extension := filepath.Ext(name); {
	case extension != ".json" && extension != ".jsonc" && extension != ".toml":
		return nil, false
	case len(bytes.TrimSpace(content)) == 0:
	case extension == ".toml":
		err = toml.Unmarshal(content, &document)
	default:
		if content, err = hujson.Standardize(append(bytes.Clone(content), '\n')); err == nil {
			err = json.Unmarshal(content, &document)
		}
	}
	found := map[string]leaf{}
	flatten(document, nil, func(setting leaf) {
		if len(keys) == 0 || slices.ContainsFunc(keys, setting.under) {
			found[fmt.Sprintf("%q", setting.path)] = setting
		}
	})
	return found, err == nil
}

func flatten(node any, path []string, visit func(leaf)) {
	switch node := node.(type) {
	case nil:
	case map[string]any:
		for key, child := range node {
			flatten(child, append(slices.Clip(path), key), visit)
		}
	case []any:
		previous := ""
		for i, child := range node {
			flatten(child, append(slices.Clip(path), strconv.Itoa(i)), func(item leaf) {
				item.afterSecretFlag = item.afterSecretFlag || strings.HasPrefix(previous, "-") && namesSecret(previous)
				visit(item)
			})
			previous, _ = child.(string)
		}
	case string:
		visit(leaf{path: path, value: strconv.Quote(node)})
	default:
		visit(leaf{path: path, value: fmt.Sprint(node)})
	}
}

func (l leaf) under(pattern string) bool {
	keys := strings.Split(pattern, ".")
	return len(l.path) >= len(keys) &&
		slices.EqualFunc(keys, l.path[:len(keys)], func(want, got string) bool { return want == "*" || want == got })
}
