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

// These variables tell a later shim that its command has already been judged. wrappedVariable holds the mark of the command, the mark of
// its program, and the path of the script that was started. coveredVariable holds the mark of a program that may run unjudged.
const (
	wrappedVariable = "AGENTBOX_GATE_WRAPPED"
	coveredVariable = "AGENTBOX_GATE_COVERED"
)

// mark returns a token for these words that isMark accepts only in this process and its direct children.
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

// next finds the program that would have run without shims. It searches the folders that follow this shim's folder on PATH first. If
// after is not empty, it returns the next match after that path.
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
		}
		if after == "" || slices.Contains(found, after) {
			return path
		}
		found = append(found, path)
	}
	if len(found) > 0 && !slices.Contains(found, after) { // the wrapper has taken itself off PATH
		return found[0]
	}
	return ""
}

// alreadyJudged is true if a wrapper such as pyenv's has come back to the shim, or an approved command starts its own ssh.
// If a wrapper has replaced itself with the shim and other arguments, the command is judged again. In both cases after is the wrapper's
// path, so that the wrapper is not started again.
func (s Shim) alreadyJudged() (after string, ok bool) {
	if wrapped := strings.SplitN(os.Getenv(wrappedVariable), " ", 3); len(wrapped) == 3 {
		if isMark(wrapped[0], s.words()...) {
			return wrapped[2], true
		}
		if wrapped[1] == mark(s.name) && s.next(wrapped[2]) != "" {
			after = wrapped[2]
		}
	}
	return after, isMark(os.Getenv(coveredVariable), s.name)
}

// Main replaces this process with the real program, or returns a status.
func (s Shim) Main(streams ui.Streams) int {
	after, judged := s.alreadyJudged()
	path := s.next(after)
	if path == "" {
		streams.Say("%s: command not found", s.name)
		return statusMissing
	}
	if !judged && !s.Off {
		approved, err := s.judge(streams)
		if err != nil {
			streams.Say("denied %s: %v", s.name, err)
			return statusDenied
		}
		if approved && slices.Contains([]string{"git", "scp", "sftp", "rsync"}, s.name) {
			_ = os.Setenv(coveredVariable, mark("ssh"))
		}
	}
	if isScript(path) {
		_ = os.Setenv(wrappedVariable, mark(s.words()...)+" "+mark(s.name)+" "+path)
	}
	command := proc.Command{Name: path, As: s.argv[0], Args: s.argv[1:], Env: os.Environ()}
	if strings.Contains(command.As, "/") { // some programs find their files by argv[0]
		command.As = path
	}
	err := proc.Runner{}.Become(command)
	if errors.Is(err, syscall.ENOEXEC) { // a script without #!
		err = proc.Runner{}.Become(proc.Command{Name: "/bin/sh", Args: append([]string{path}, command.Args...), Env: command.Env})
	}
	streams.Say("%v", err)
	return statusDenied
}

// judge returns an error unless the command may run. It installs no signal handler, so a signal ends the wait for approval as it would
// have ended the program.
func (s Shim) judge(streams ui.Streams) (approved bool, err error) {
	dirs := s.Dirs
	if s.Version > shimsVersion {
		return false, ui.NewerFormat(filepath.Join(s.dir, shimsFile), s.Version)
	}
	if s.Home == "" {
		if dirs, err = config.FindDirs(); err != nil {
			return false, err
		}
	}
	g := s.gate(dirs, streams)
	words := s.words()
	v := g.judge(audit.Command, commandLine(g.masker.Words(words)), func() policy.Decision { return orAsk(g.Check(words)) })
	return v.Bucket == policy.Approve, v.authorize(context.Background())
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
