package devcontainer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// tree is a YAML value without aliases. Compose has too many properties, each in too many forms, for
// a struct, and most of them only pass through. A nil tree reads as empty.
type tree struct {
	kind yaml.Kind
	// tag and text are the YAML tag and the value of a scalar.
	tag, text string
	// keys name the items of a mapping.
	keys  []string
	items []*tree
}

const maxYAMLValues = 100_000

var plainTags = strings.Fields("!!map !!seq !!str !!int !!float !!bool !!null !!timestamp !!merge !reset !override")

func parseYAML(text string) (*tree, error) {
	var document, next yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for err := decoder.Decode(&next); !errors.Is(err, io.EOF); err = decoder.Decode(&next) {
		if err != nil {
			return nil, err
		}
		if len(next.Content) > 0 && next.Content[0].ShortTag() != "!!null" {
			return nil, fmt.Errorf("line %d: a second document is not supported; make it a file of its own", next.Line)
		}
	}
	if len(document.Content) == 0 {
		return mapping(), nil
	}
	budget := maxYAMLValues
	root, err := flatten(document.Content[0], &budget, 0)
	if err == nil && root.kind != yaml.MappingNode {
		err = errors.New("it must be a mapping")
	}
	return root, err
}

// flatten copies a YAML node with its aliases and merge keys expanded. Each value uses up one unit of budget.
func flatten(n *yaml.Node, budget *int, depth int) (*tree, error) {
	*budget--
	if *budget < 0 || depth > maxDepth {
		return nil, fmt.Errorf("line %d: the file exceeds the limit of %d values or of %d levels of nesting", n.Line, maxYAMLValues, maxDepth)
	}
	if n.Kind == yaml.AliasNode {
		return flatten(n.Alias, budget, depth+1)
	}
	// With another tag, such as !!binary, compose would read something else than we do.
	if !slices.Contains(plainTags, n.ShortTag()) {
		return nil, fmt.Errorf("line %d: the tag %s is not supported", n.Line, n.ShortTag())
	}
	if len(n.Content) > 2*maxItems {
		return nil, fmt.Errorf("line %d: more entries than the limit of %d", n.Line, maxItems)
	}
	t := &tree{kind: n.Kind, tag: n.ShortTag(), text: n.Value}
	var inherited []*tree
	for i, child := range n.Content {
		value, err := flatten(child, budget, depth+1)
		switch {
		case err != nil:
			return nil, err
		case n.Kind != yaml.MappingNode:
			t.items = append(t.items, value)
		case i%2 == 0:
		case n.Content[i-1].ShortTag() == "!!merge":
			inherited = append(inherited, value.list()...)
		case n.Content[i-1].Kind == yaml.AliasNode:
			t.set(n.Content[i-1].Alias.Value, value)
		default:
			t.set(n.Content[i-1].Value, value)
		}
	}
	for _, base := range inherited {
		for key, value := range base.all {
			if t.get(key) == nil {
				t.set(key, value)
			}
		}
	}
	return t, nil
}

func mapping() *tree { return &tree{kind: yaml.MappingNode} }

func word(text string) *tree { return &tree{kind: yaml.ScalarNode, tag: "!!str", text: text} }

func boolNode(value bool) *tree {
	return &tree{kind: yaml.ScalarNode, tag: "!!bool", text: strconv.FormatBool(value)}
}

func sequence(texts ...string) *tree {
	t := &tree{kind: yaml.SequenceNode}
	for _, text := range texts {
		t.items = append(t.items, word(text))
	}
	return t
}

func (t *tree) isMapping() bool { return t != nil && t.kind == yaml.MappingNode }

func (t *tree) isNull() bool { return t == nil || t.tag == "!!null" }

// isOff is true for a value that asks for nothing.
func (t *tree) isOff() bool {
	return t.string() == "false" || t.string() == "" && (t == nil || len(t.items) == 0)
}

func (t *tree) string() string {
	if t.isNull() {
		return ""
	}
	return t.text
}

// list takes a single value as a list of one.
func (t *tree) list() []*tree {
	switch {
	case t.isNull():
		return nil
	case t.kind == yaml.SequenceNode:
		return t.items
	}
	return []*tree{t}
}

// names are a mapping's keys, or a list's strings.
func (t *tree) names() (names []string) {
	if t.isMapping() {
		return slices.Clone(t.keys)
	}
	for _, item := range t.list() {
		names = append(names, item.string())
	}
	return names
}

// all iterates over a mapping. The caller may change the mapping during the iteration.
func (t *tree) all(yield func(string, *tree) bool) {
	if !t.isMapping() {
		return
	}
	for _, key := range t.names() {
		if !yield(key, t.get(key)) {
			return
		}
	}
}

func (t *tree) get(key string) *tree {
	if t.isMapping() {
		if at := slices.Index(t.keys, key); at >= 0 {
			return t.items[at]
		}
	}
	return nil
}

// field is the value at key or, for the short form of a property, the whole string.
func (t *tree) field(key string) string {
	if t.isMapping() {
		return t.get(key).string()
	}
	return t.string()
}

func (t *tree) set(key string, value *tree) *tree {
	if at := slices.Index(t.keys, key); at >= 0 {
		t.items[at] = value
	} else {
		t.keys = append(t.keys, key)
		t.items = append(t.items, value)
	}
	return t
}

// take removes a key and returns its value.
func (t *tree) take(key string) *tree {
	value := t.get(key)
	if value != nil {
		at := slices.Index(t.keys, key)
		t.keys = slices.Delete(t.keys, at, at+1)
		t.items = slices.Delete(t.items, at, at+1)
	}
	return value
}

// child returns the mapping at key. It first turns a list of names, or a missing value, into a mapping.
func (t *tree) child(key string) *tree {
	if old := t.get(key); !old.isMapping() {
		t.set(key, mapping())
		for _, name := range old.names() {
			t.get(key).set(name, mapping())
		}
	}
	return t.get(key)
}

func (t *tree) add(key string, item *tree) {
	t.set(key, &tree{kind: yaml.SequenceNode, items: append(t.get(key).list(), item)})
}

// settings reads a mapping, or a list of NAME=VALUE.
func (t *tree) settings() (settings []setting) {
	for _, text := range t.names() {
		name, value, assigned := strings.Cut(text, "=")
		if t.isMapping() {
			name = text
			value = t.get(text).string()
			assigned = !t.get(text).isNull()
		}
		settings = append(settings, setting{name: name, value: value, null: !assigned})
	}
	return settings
}

// overlay merges a later file into t: mappings by key, and lists by adding up.
func (t *tree) overlay(later *tree) {
	for key, value := range later.all {
		switch old := t.get(key); {
		case old.isMapping() && value.isMapping():
			old.overlay(value)
		case old != nil && old.kind == yaml.SequenceNode && value.tag == "!!seq":
			old.items = append(old.items, value.items...)
		default:
			t.set(key, value)
		}
	}
}

// rewrite replaces every scalar's text.
func (t *tree) rewrite(change func(string) string) {
	t.text = change(t.text)
	for _, item := range t.items {
		item.rewrite(change)
	}
}

// String formats the value for a message.
func (t *tree) String() string {
	if t.isNull() || t.kind == yaml.ScalarNode {
		return t.string()
	}
	var parts []string
	for i, item := range t.items {
		parts = append(parts, item.String())
		if t.isMapping() {
			parts[i] = t.keys[i] + ": " + parts[i]
		}
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func (t *tree) node(escape func(string) string) *yaml.Node {
	n := &yaml.Node{Kind: t.kind, Tag: t.tag, Value: escape(t.text)}
	if t.tag == "!!str" {
		n.Style = yaml.DoubleQuotedStyle // older parsers read `no` and `22:22` otherwise
	}
	for i, item := range t.items {
		if t.isMapping() {
			n.Content = append(n.Content, word(t.keys[i]).node(strings.Clone))
		}
		n.Content = append(n.Content, item.node(escape))
	}
	return n
}

func (t *tree) encode(escape func(string) string) (string, error) {
	text, err := yaml.Marshal(t.node(escape))
	return string(text), err
}
