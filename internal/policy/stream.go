package policy

import (
	"path"
	"strings"
)

// stream is what one command passes to the next. A nil stream is one of which nothing is known.
type stream struct {
	text string
	// files are the files whose text the stream carries.
	files []string
	// names is set if the stream is a list of paths. Each name stands for all the paths below one folder.
	names []string
	// inherited is true for the first command's standard input.
	inherited bool
}

// someFile stands for the name of any file that a search finds.
const someFile = "…"

// processMark is put before a process's name, to stand for the ids of the processes with that name.
const processMark = unknown + "pid:"

// words returns the stream as part of a command line.
func (s *stream) words() string {
	switch {
	case s != nil && len(s.names) > 0:
		return strings.Join(s.names, " ")
	case s == nil || s.inherited || len(s.files) > 0:
		return unknown
	}
	return s.text
}

func (c call) inputText() (text string, known bool) {
	switch {
	case c.input == nil || len(c.input.names) > 0 || c.input.inherited && c.Input == nil:
		return "", false
	case c.input.inherited:
		text, known = c.Input()
		c.Read = append(c.Read, text)
		return text, known && c.spend(len(text))
	}
	for _, file := range c.input.files {
		more, known := c.fileText(file)
		text += more
		if !known && file != "/dev/null" {
			return "", false
		}
	}
	return text + c.input.text, c.spend(len(c.input.text))
}

func (c call) below(dirs []string) *stream {
	if len(dirs) == 0 {
		dirs = []string{"."}
	}
	listed := &stream{}
	for _, dir := range dirs {
		if !strings.ContainsAny(dir, "*?[") {
			dir += "/" + someFile
		}
		listed.names = append(listed.names, dir)
	}
	return listed
}

// output returns what the command prints. It knows only the programs that often feed a dangerous command, and returns nil for others.
func (c call) output() *stream {
	a := parse(c.args(), "")
	switch name := c.name(); {
	case name == "echo":
		return &stream{text: strings.ReplaceAll(strings.Join(parseLeading(c.args(), "").operands, " "), `\n`, "\n")}
	case name == "printf" && (len(c.words) == 2 || among(a.operand(0), `%s %s\n %s\0`)):
		return &stream{text: strings.ReplaceAll(strings.Join(c.words[min(2, len(c.words)-1):], "\n"), `\n`, "\n")}
	case name == "cat" && len(a.operands) == 0:
		return c.input
	case name == "cat":
		read := &stream{}
		for _, file := range a.operands {
			read.files = append(read.files, c.absolute(file))
		}
		return read
	case name == "curl" || name == "wget":
		return &stream{text: unknown}
	case name == "pgrep" || name == "pidof":
		// The last word is the name, as far as it is one word.
		if process := last(a.operands); process != "" && !strings.ContainsAny(process, " \t\n") {
			return &stream{text: processMark + process}
		}
	case name == "pwd":
		return &stream{text: c.dir}
	case name == "dirname" && isKnown(a.operand(0)):
		return &stream{text: path.Dir(a.operand(0))}
	case among(name, "realpath readlink") && len(a.operands) == 1:
		return &stream{text: c.realPath(a.operand(0))}
	case among(name, "which command") && len(a.operands) == 1 && (name == "which" || a.has("-v")):
		return &stream{text: a.operand(0)}
	case name == "mktemp":
		return c.madeTemporary()
	case name == "date" && !strings.ContainsAny(strings.Join(c.args(), ""), "/."):
		return &stream{text: "date"}
	case among(name, "ssh-agent pyenv rbenv nodenv direnv fnm brew opam mise conda") &&
		(name == "ssh-agent" || anyAmong(a.operands, "init env shellenv hook activate export shell.bash")):
		return &stream{} // settings, for eval
	case name == "git" && a.has("--show-toplevel") && within(c.Workspace, c.dir):
		return &stream{text: c.Workspace}
	case name == "git" && (a.operand(0) == "ls-files" || a.has("--name-only")):
		return c.below(nil)
	case name == "ls":
		return c.below(a.operands)
	case name == "find" && !anyAmong(c.args(), "-printf -exec -execdir -L -follow"):
		return c.below(findRoots(c.args()))
	case among(name, "grep rg") && a.has("-l -L --files-with-matches"):
		return c.below(searched(c.args()))
	case among(name, "grep sort uniq head tail") && !a.has("-o") && c.input != nil && len(c.input.names) > 0 &&
		!strings.Contains(strings.Join(a.operands, ""), "/"):
		return c.input
	}
	return nil
}

func (c call) madeTemporary() *stream {
	a := parse(c.args(), "-p --suffix")
	dir := a.value("-p --tmpdir")
	if template := a.operand(0); dir == "" && (template == "" || a.has("-t --tmpdir")) {
		dir = "/tmp"
	} else {
		dir = path.Dir(path.Join(dir, template+"X"))
	}
	return &stream{text: dir + "/" + mktempName}
}
