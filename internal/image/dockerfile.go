package image

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// instruction is one instruction of a Dockerfile, or a comment or blank line between two.
type instruction struct {
	// name is in upper case, and empty for a comment or blank line.
	name string
	args string
	// raw is its text as written, with any here-documents.
	raw string
}

func parseDockerfile(text string) []instruction {
	lines := slices.Collect(strings.Lines(strings.TrimSuffix(text, "\n") + "\n"))
	var instructions []instruction
	for len(lines) > 0 {
		var raw, joined string
		take := func() string {
			line := lines[0]
			raw, lines = raw+line, lines[1:]
			return strings.TrimSpace(line)
		}
		for continues := true; continues && len(lines) > 0; {
			line := take()
			if line == "" || line[0] == '#' {
				continues = joined != ""
				continue
			}
			line, continues = strings.CutSuffix(line, `\`)
			joined += line + " "
		}
		words := strings.Fields(joined)
		if len(words) == 0 {
			instructions = append(instructions, instruction{raw: raw})
			continue
		}
		for _, word := range words {
			_, marker, heredoc := strings.Cut(word, "<<")
			marker = strings.Trim(marker, `-"'`)
			ends := func(line string) bool { return strings.TrimSpace(line) == marker }
			if heredoc && marker != "" {
				for range slices.IndexFunc(lines, ends) + 1 {
					take()
				}
			}
		}
		instructions = append(instructions, instruction{name: strings.ToUpper(words[0]), args: strings.TrimSpace(joined[len(words[0]):]), raw: raw})
	}
	return instructions
}

// copiedPatterns lists what the Dockerfile reads from its context. Where that cannot be told, it
// lists too much.
func copiedPatterns(text string) []string {
	var patterns []string
	for _, instruction := range parseDockerfile(text) {
		for _, source := range instruction.contextSources() {
			if at := strings.IndexAny(source, `$"'`); at >= 0 {
				source = path.Dir(source[:at] + "x")
			}
			patterns = append(patterns, strings.TrimPrefix(path.Clean("/"+source), "/"))
		}
	}
	return patterns
}

func (i instruction) contextSources() []string {
	var sources []string
	rest := i.args
	for strings.HasPrefix(rest, "--") {
		flag := strings.Fields(rest)[0]
		rest = strings.TrimSpace(rest[len(flag):])
		if strings.HasPrefix(flag, "--from=") {
			return nil
		}
		if mount, ok := strings.CutPrefix(flag, "--mount="); ok {
			sources = append(sources, boundSource(mount)...)
		}
	}
	if i.name == "ONBUILD" {
		return parseDockerfile(rest)[0].contextSources()
	}
	if i.name != "COPY" && i.name != "ADD" {
		return sources
	}
	var words []string
	if json.Unmarshal([]byte(rest), &words) != nil {
		words = strings.Fields(rest)
	}
	return slices.DeleteFunc(words[:max(len(words)-1, 0)], func(word string) bool {
		return strings.HasPrefix(word, "<<") || strings.Contains(word, "://")
	})
}

// boundSource returns the context path of a RUN --mount, if it has one.
func boundSource(mount string) []string {
	source := "."
	for field := range strings.SplitSeq(mount, ",") {
		switch key, value, _ := strings.Cut(field, "="); {
		case key == "from", key == "type" && value != "bind":
			return nil
		case key == "source", key == "src":
			source = value
		}
	}
	return []string{source}
}

// afterEachFrom inserts lines at the start of every stage.
func afterEachFrom(text, lines string) string {
	var out strings.Builder
	for _, instruction := range parseDockerfile(text) {
		out.WriteString(instruction.raw)
		if instruction.name == "FROM" {
			out.WriteString(lines)
		}
	}
	return out.String()
}

// secretPrefix goes before the name of an argument that travels in the engine's environment, where
// a name such as PATH would change what the engine does.
const secretPrefix = "AGENTBOX_ARG_"

// withSecretArgs gives each of args, which are NAME=VALUE, its value wherever it is declared.
func withSecretArgs(text string, args []string) string {
	var out strings.Builder
	for _, instruction := range parseDockerfile(text) {
		out.WriteString(instruction.raw)
		for _, arg := range args {
			name, _, _ := strings.Cut(arg, "=")
			declares := func(word string) bool { return word == name || strings.HasPrefix(word, name+"=") }
			if instruction.name == "ARG" && slices.ContainsFunc(strings.Fields(instruction.args), declares) {
				out.WriteString("ARG " + secretPrefix + name + "\nARG " + name + "=${" + secretPrefix + name + "}\n")
			}
		}
	}
	return out.String()
}
