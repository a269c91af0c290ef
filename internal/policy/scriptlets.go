package policy

import (
	"path"
	"strings"
)

// upTo splits text at the first end that has no backslash before it.
func upTo(text string, end byte) (before, after string) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case end:
			return text[:i], text[i+1:]
		}
	}
	return text, ""
}

// afterPattern returns the text after a regular expression that ends at end. An end within brackets does not count.
func afterPattern(text string, end byte) string {
	const maxSet = 256
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case end:
			return text[i+1:]
		case '[':
			// A ] that comes first is a member.
			rest := strings.TrimPrefix(text[i+1:], "^")
			if at := strings.IndexByte(rest[min(1, len(rest)):min(maxSet, len(rest))], ']'); at >= 0 {
				i = len(text) - len(rest) + at + 1
			}
		}
	}
	return ""
}

// sedScript judges the commands of a sed script that read files, write files or run programs.
func (c call) sedScript(script string) {
	for script != "" {
		var line string
		command := script[0]
		script = script[1:]
		switch command {
		case '/':
			script = afterPattern(script, '/')
		case '\\', 's', 'y':
			if script == "" {
				return
			}
			mark := script[0]
			script = afterPattern(script[1:], mark)
			if command != '\\' {
				_, script = upTo(script, mark)
				script = strings.TrimLeft(script, "gpiImM0123456789") // e and w read as the commands do
			}
		case 'a', 'i', 'c', '#':
			_, script = upTo(script, '\n')
		case ':', 'b', 't', 'T':
			if end := strings.IndexAny(script, ";\n"); end >= 0 {
				script = script[end:]
			} else {
				return
			}
		case 'r', 'R':
			line, script, _ = strings.Cut(script, "\n")
			c.reads(strings.TrimSpace(line))
		case 'w', 'W':
			line, script, _ = strings.Cut(script, "\n")
			c.writes(strings.TrimSpace(line))
		case 'e':
			line, script, _ = strings.Cut(script, "\n")
			if strings.HasPrefix(line, " ") {
				c.script(line, nil)
			}
			c.askUnsure("what this sed script runs")
		}
	}
}

// awkProgram judges the files that an awk program reads and writes, and the programs that it runs.
func (c call) awkProgram(program string) {
	var code strings.Builder
	printing := false
	for program != "" {
		var text string
		before, next := code.String(), program[0]
		printing = strings.HasPrefix(program, "print") || printing && !strings.ContainsRune(";}\n", rune(next))
		program = program[1:]
		switch {
		case next == '"':
			text, program = upTo(program, '"')
			if printing && strings.HasSuffix(before, ">") {
				c.writes(text)
			} else if strings.HasSuffix(before, "<") {
				c.reads(text)
			}
			code.WriteByte(next)
		case next == '/' && (before == "" || strings.ContainsRune("(,~!&|{};\n", rune(before[len(before)-1]))):
			program = afterPattern(program, '/')
			code.WriteByte('"')
		case next == '#':
			_, program, _ = strings.Cut(program, "\n")
			code.WriteByte('\n')
		case next != ' ' && next != '\t':
			code.WriteByte(next)
		}
	}
	if containsAny(strings.ReplaceAll(code.String(), "||", ""), "system( |") != "" {
		c.askUnsure("what this awk program runs")
	}
}

// writingCode are the marks of a one-liner that changes files.
const writingCode = `'w' "w" 'a' "a" 'wb' "wb" 'w+' writeFile appendFile write_text write_bytes File.write file_put_contents rename shutil.
	copyFile chmod`

// codePaths judges the paths in a one-liner's strings. If the code writes at all, it is assumed to write to each of them.
func (c call) codePaths(code string) {
	if containsAny(code, writingCode) == "" {
		return
	}
	for _, quote := range []string{"'", `"`} {
		parts := strings.Split(code, quote)
		for i := 1; i < len(parts); i += 2 {
			if text := parts[i]; c.isOutsidePath(text) {
				c.askUnsure("what this code does with %s", text)
			}
		}
	}
}

// isOutsidePath is true for a string that looks like a path outside the workspace, the temporary folders and /dev.
func (c call) isOutsidePath(text string) bool {
	if len(text) <= 1 || strings.ContainsAny(text, " \n") {
		return false
	}
	isPath := strings.HasPrefix(text, "../") || strings.HasPrefix(text, "~/") || text[0] == '/' && c.isDir(path.Dir(text)) && path.Dir(text) != "/"
	return isPath && !within(c.Workspace, c.realPath(text)) && c.temporary(c.realPath(text)) == "" && !within("/dev", text)
}
