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

// afterPattern is like upTo for a regular expression, which does not end within brackets.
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

// sedScript finds the commands that read, write and run.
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
			c.doubt("what this sed script runs")
		}
	}
}

// awkProgram finds where it writes and runs, outside strings and patterns.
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
		c.doubt("what this awk program runs")
	}
}

// writingCode are the marks of a one-liner that changes files.
const writingCode = `'w' "w" 'a' "a" 'wb' "wb" 'w+' writeFile appendFile write_text write_bytes File.write file_put_contents rename shutil. copyFile chmod`

// codePaths takes the paths that a one-liner opens for ones that it writes, if it writes at all.
func (c call) codePaths(code string) {
	if containsAny(code, writingCode) == "" {
		return
	}
	for _, quote := range []string{"'", `"`} {
		parts := strings.Split(code, quote)
		for i := 1; i < len(parts); i += 2 {
			if text := parts[i]; len(text) > 1 && !strings.ContainsAny(text, " \n") && (strings.HasPrefix(text, "../") || strings.HasPrefix(text, "~/") ||
				text[0] == '/' && c.isDir(path.Dir(text)) && path.Dir(text) != "/") && !within(c.Workspace, c.folder(text)) && c.temporary(c.folder(text)) == "" && !within("/dev", text) {
				c.doubt("what this code does with %s", text)
			}
		}
	}
}
