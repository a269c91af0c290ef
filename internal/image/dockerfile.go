package image

import (
	"encoding/csv"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

var wordBeforeOperator = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(<<-?["']?\w+["']?)([<>|&;)])`) })

// parseDockerfile returns a Dockerfile's instructions, as BuildKit reads them. BuildKit rejects two
// things that other builders accept, so a rejected file is read again with those respelled. A
// respelling keeps every line's number, and never reaches the engine.
func parseDockerfile(text string) (instructions []*parser.Node, err error) {
	// A shell ends a here-document's word at an operator, as in <<EOF>/file.
	spaced := wordBeforeOperator().ReplaceAllString(text, "$1 $2")
	// A builder that has no here-documents accepts a shift, as in $(( 1 << 2 )).
	withoutHereDocuments := strings.ReplaceAll(text, " << ", " ")
	for _, spelling := range []string{text, spaced, withoutHereDocuments} {
		var result *parser.Result
		if result, err = parser.Parse(strings.NewReader(spelling)); err == nil {
			return result.AST.Children, nil
		}
	}
	return nil, err
}

func isInstruction(node *parser.Node, name string) bool { return strings.EqualFold(node.Value, name) }

func arguments(instruction *parser.Node) []string {
	var words []string
	for node := instruction.Next; node != nil; node = node.Next {
		words = append(words, node.Value)
	}
	return words
}

// copiedPatterns lists what the Dockerfile reads from its context. Where that cannot be told, it
// lists too much: the empty pattern is the whole context.
func copiedPatterns(text string) []string {
	if text == "" {
		return nil
	}
	instructions, err := parseDockerfile(text)
	if err != nil {
		return []string{""}
	}
	var patterns []string
	for _, instruction := range instructions {
		for _, source := range contextSources(instruction) {
			if at := strings.IndexAny(source, `$"'`); at >= 0 {
				source = path.Dir(source[:at] + "x")
			}
			patterns = append(patterns, strings.TrimPrefix(path.Clean("/"+source), "/"))
		}
	}
	return patterns
}

func contextSources(instruction *parser.Node) []string {
	if isInstruction(instruction, "ONBUILD") && instruction.Next != nil && len(instruction.Next.Children) > 0 {
		return contextSources(instruction.Next.Children[0])
	}
	var sources []string
	for _, flag := range instruction.Flags {
		if strings.HasPrefix(flag, "--from=") {
			return nil
		}
		if mount, found := strings.CutPrefix(flag, "--mount="); found {
			sources = append(sources, boundSource(mount)...)
		}
	}
	if !isInstruction(instruction, "COPY") && !isInstruction(instruction, "ADD") {
		return sources
	}
	words := arguments(instruction)
	return slices.DeleteFunc(words[:max(len(words)-1, 0)], func(word string) bool {
		return strings.HasPrefix(word, "<<") || strings.Contains(word, "://")
	})
}

// boundSource returns the context path of a RUN --mount, if it has one.
func boundSource(mount string) []string {
	source := "."
	fields, _ := csv.NewReader(strings.NewReader(mount)).Read()
	for _, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		key = strings.ToLower(key)
		switch {
		case key == "from", key == "type" && !strings.EqualFold(value, "bind"):
			return nil
		case key == "source", key == "src":
			source = value
		}
	}
	return []string{source}
}

// insertAfter returns the Dockerfile with the lines that addition gives for each instruction, and
// with no other change. A Dockerfile that cannot be parsed gets no lines, since they could land
// anywhere. The engine then says what is wrong with the file, or knows a syntax that this parser does not.
func insertAfter(text string, addition func(instruction *parser.Node) string) string {
	instructions, err := parseDockerfile(text)
	if err != nil {
		return text
	}
	lines := slices.Collect(strings.Lines(strings.TrimSuffix(text, "\n") + "\n"))
	for _, instruction := range instructions {
		lines[instruction.EndLine-1] += addition(instruction)
	}
	return strings.Join(lines, "")
}

// afterEachFrom inserts lines at the start of every stage.
func afterEachFrom(text, lines string) string {
	return insertAfter(text, func(instruction *parser.Node) string {
		if isInstruction(instruction, "FROM") {
			return lines
		}
		return ""
	})
}

// secretPrefix goes before the name of an argument that travels in the engine's environment, where
// a name such as PATH would change what the engine does.
const secretPrefix = "AGENTBOX_ARG_"

// withSecretArgs gives each of args, which are NAME=VALUE, its value wherever it is declared.
func withSecretArgs(text string, args []string) string {
	return insertAfter(text, func(instruction *parser.Node) string {
		var lines string
		for _, arg := range args {
			name, _, _ := strings.Cut(arg, "=")
			declares := func(word string) bool { return word == name || strings.HasPrefix(word, name+"=") }
			if isInstruction(instruction, "ARG") && slices.ContainsFunc(arguments(instruction), declares) {
				lines += "ARG " + secretPrefix + name + "\nARG " + name + "=${" + secretPrefix + name + "}\n"
			}
		}
		return lines
	})
}
