package gate

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"agentbox/internal/audit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/policy"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// A shim's own exit statuses, which are a shell's for a program that cannot be run or found.
const (
	statusDenied  = 126
	statusMissing = 127
)

// These tell a later shim that its command has been judged. The first holds the marks of the command and of its program, and the script that was started; the second a mark.
const (
	wrappedVariable = "AGENTBOX_GATE_WRAPPED"
	coveredVariable = "AGENTBOX_GATE_COVERED"
)

// mark is good for this process and its children.
func mark(words ...string) string { return markOf(os.Getpid(), words) }

func markOf(pid int, words []string) string {
	return disk.HashName(append([]string{strconv.Itoa(pid)}, words...)...)
}

func isMark(text string, words ...string) bool {
	return text != "" && (text == mark(words...) || text == markOf(os.Getppid(), words))
}

// Shim is agentbox under the name of another program.
type Shim struct {
	shims
	name string
	argv []string
}

// AsShim is false if agentbox has been started as itself, whatever it is called.
func AsShim(argv []string) (Shim, bool) {
	s := Shim{name: filepath.Base(argv[0]), argv: argv}
	if strings.HasPrefix(s.name, "agentbox") {
		return s, false
	}
	places := searchPath()
	if dir, err := filepath.Abs(filepath.Dir(argv[0])); err == nil && strings.Contains(argv[0], "/") {
		places = slices.Insert(places, 0, dir)
	}
	for _, dir := range places {
		if isShimDir(dir) && disk.Exists(filepath.Join(dir, s.name)) {
			s.shims, _ = readShims(dir)
			return s, true
		}
	}
	// The caller may have found it by another PATH than the one that it passes on.
	return s, slices.Contains(policy.Shimmed(nil), s.name)
}

// next finds the program that would have run without shims, looking behind these ones first. If after is not empty, it looks behind that program.
func (s Shim) next(after string) string {
	dirs := searchPath()
	if len(dirs) == 0 {
		dirs = []string{"/usr/local/bin", "/usr/bin", "/bin"}
	}
	at := slices.Index(dirs, s.dir) + 1
	own, _ := os.Executable()
	self, _ := os.Stat(own)
	var found []string
	for _, dir := range slices.DeleteFunc(slices.Concat(dirs[at:], dirs[:at]), isShimDir) {
		path := filepath.Clean(dir) + "/" + s.name
		info, err := os.Stat(path)
		const executable = 1
		if err != nil || info.IsDir() || os.SameFile(info, self) || syscall.Access(path, executable) != nil || slices.Contains(found, path) {
			continue
		} else if after == "" || slices.Contains(found, after) {
			return path
		}
		found = append(found, path)
	}
	if len(found) > 0 && !slices.Contains(found, after) { // it has taken itself off PATH
		return found[0]
	}
	return ""
}

// passed is true if a wrapper such as pyenv's has come back to the shim, or an approved command starts its own ssh.
// A wrapper that has become the shim with other arguments is judged again, but not started again.
func (s Shim) passed() (after string, ok bool) {
	if wrapped := strings.SplitN(os.Getenv(wrappedVariable), " ", 3); len(wrapped) == 3 {
		if isMark(wrapped[0], s.words()...) {
			return wrapped[2], true
		} else if wrapped[1] == mark(s.name) && s.next(wrapped[2]) != "" {
			after = wrapped[2]
		}
	}
	return after, isMark(os.Getenv(coveredVariable), s.name)
}

// Main replaces this process with the real program, or returns a status.
func (s Shim) Main(streams ui.Streams) int {
	after, passed := s.passed()
	path := s.next(after)
	if path == "" {
		streams.Say("%s: command not found", s.name)
		return statusMissing
	}
	if !passed && !s.Off {
		approved, err := s.judge(streams)
		if err != nil {
			streams.Say("denied %s: %v", s.name, err)
			return statusDenied
		} else if approved && slices.Contains([]string{"git", "scp", "sftp", "rsync"}, s.name) {
			_ = os.Setenv(coveredVariable, mark("ssh"))
		}
	}
	if isScript(path) {
		_ = os.Setenv(wrappedVariable, mark(s.words()...)+" "+mark(s.name)+" "+path)
	}
	command := proc.Command{Name: path, As: s.argv[0], Args: s.argv[1:], Env: os.Environ()}
	if strings.Contains(command.As, "/") { // some programs find their files by it
		command.As = path
	}
	err := proc.Runner{}.Become(command)
	if errors.Is(err, syscall.ENOEXEC) { // a script without #!
		err = proc.Runner{}.Become(proc.Command{Name: "/bin/sh", Args: append([]string{path}, command.Args...), Env: command.Env})
	}
	streams.Say("%v", err)
	return statusDenied
}

// judge has no handler for signals, so one ends the wait as it would have ended the program.
func (s Shim) judge(streams ui.Streams) (approved bool, err error) {
	dirs := s.Dirs
	if s.Version > shimsVersion {
		return false, ui.NewerFormat(filepath.Join(s.dir, shimsFile), s.Version)
	} else if s.Home == "" {
		if dirs, err = config.FindDirs(); err != nil {
			return false, err
		}
	}
	g, words := s.gate(dirs, streams), s.words()
	v := g.judge(audit.Command, commandLine(g.masker.Words(words)), func() policy.Decision { return orAsk(g.Check(words)) })
	return v.Bucket == policy.Approve, v.settle(context.Background())
}

func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [2]byte
	_, _ = io.ReadFull(file, start[:])
	return string(start[:]) == "#!"
}

func (s Shim) words() []string { return append([]string{s.name}, s.argv[1:]...) }
