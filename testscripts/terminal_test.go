package testscripts

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

type terminalsKey struct{}

// terminal is a program on a real pseudo-terminal of 50 rows and 200 columns.
type terminal struct {
	cmd           *exec.Cmd
	master, slave *os.File
	before        term.State
	exited        chan struct{}

	mu     sync.Mutex
	unread []byte
	// all is the whole output, from which shows draws the screen.
	all []byte
}

// term NAME start PROGRAM ARGS…
// term NAME send TEXT         with Go's escapes
// term NAME expect PATTERN    waits for output and moves past it; its group goes to $MATCH
// term NAME shows PATTERN     waits until the screen has that, for a program that redraws only what changes
// term NAME resize ROWS COLUMNS
// term NAME signal INT|TERM|KILL|STOP|CONT
// term NAME close             as closing the window does
// term NAME exit STATUS       waits for the end, and checks that the terminal is as it was
func cmdTerm(ts *testscript.TestScript, args []string) {
	terminals, _ := ts.Value(terminalsKey{}).(map[string]*terminal)
	name, verb, args := args[0], args[1], args[2:]
	t := terminals[name]
	switch verb {
	case "start":
		terminals[name] = startTerminal(ts, args)
	case "send":
		text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[0], `"`, `\"`) + `"`)
		ts.Check(err)
		_, err = t.master.WriteString(text)
		ts.Check(err)
	case "expect":
		t.expect(ts, regexp.MustCompile(args[0]))
	case "shows":
		t.shows(ts, regexp.MustCompile("(?m)"+args[0]))
	case "resize":
		rows, _ := strconv.Atoi(args[0])
		columns, _ := strconv.Atoi(args[1])
		ts.Check(pty.Setsize(t.slave, &pty.Winsize{Rows: uint16(rows), Cols: uint16(columns)}))
	case "signal":
		ts.Check(t.cmd.Process.Signal(unix.SignalNum("SIG" + args[0])))
	case "close":
		ts.Check(t.master.Close())
		t.wait(ts)
	case "exit":
		t.checkExit(ts, args[0])
	default:
		ts.Fatalf("unknown verb %q", verb)
	}
}

func startTerminal(ts *testscript.TestScript, args []string) *terminal {
	t := &terminal{exited: make(chan struct{})}
	master, slave, err := pty.Open()
	ts.Check(err)
	// A copy in non-blocking mode, so that closing it does not wait for the read below.
	fd, err := syscall.Dup(int(master.Fd()))
	ts.Check(err)
	syscall.CloseOnExec(fd)
	ts.Check(syscall.SetNonblock(fd, true))
	ts.Check(master.Close())
	t.master, t.slave = os.NewFile(uintptr(fd), "terminal"), slave
	ts.Check(pty.Setsize(slave, &pty.Winsize{Rows: 50, Cols: 200}))
	before, err := term.GetState(int(slave.Fd()))
	ts.Check(err)
	t.before = *before

	t.cmd = commandIn(ts, args...)
	t.cmd.Stdin, t.cmd.Stdout, t.cmd.Stderr = slave, slave, slave
	t.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	ts.Check(t.cmd.Start())
	go func() {
		_ = t.cmd.Wait()
		close(t.exited)
	}()
	go t.read()
	ts.Defer(func() {
		_ = t.cmd.Process.Kill()
		_, _ = t.master.Close(), t.slave.Close()
	})
	return t
}

func (t *terminal) read() {
	buffer := make([]byte, 32<<10)
	for {
		n, err := t.master.Read(buffer)
		t.mu.Lock()
		t.unread, t.all = append(t.unread, buffer[:n]...), append(t.all, buffer[:n]...)
		t.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (t *terminal) expect(ts *testscript.TestScript, pattern *regexp.Regexp) {
	deadline := time.Now().Add(patience)
	for ; time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		t.mu.Lock()
		match := pattern.FindSubmatchIndex(t.unread)
		if match != nil {
			ts.Setenv("MATCH", string(t.unread[match[len(match)-2]:match[len(match)-1]]))
			t.unread = t.unread[match[1]:]
		}
		t.mu.Unlock()
		if match != nil {
			return
		}
		select {
		case <-t.exited:
			if soon := time.Now().Add(3 * time.Second); soon.Before(deadline) {
				deadline = soon
			}
		default:
		}
	}
	t.fail(ts, "no match for "+pattern.String())
}

func (t *terminal) shows(ts *testscript.TestScript, pattern *regexp.Regexp) {
	screen, drawn := vt.NewEmulator(200, 50), 0
	defer screen.Close()
	go func() { _, _ = io.Copy(io.Discard, screen) }() // its answers to queries
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		t.mu.Lock()
		_, _ = screen.Write(t.all[drawn:])
		drawn = len(t.all)
		t.mu.Unlock()
		if pattern.MatchString(screen.String()) {
			return
		}
	}
	ts.Fatalf("no match for %s on this screen:\n%s", pattern, screen.String())
}

func (t *terminal) wait(ts *testscript.TestScript) {
	select {
	case <-t.exited:
	case <-time.After(patience):
		t.fail(ts, "the program did not end")
	}
}

func (t *terminal) checkExit(ts *testscript.TestScript, want string) {
	t.wait(ts)
	if status := strconv.Itoa(t.cmd.ProcessState.ExitCode()); status != want {
		t.fail(ts, "exit status "+status+", want "+want)
	}
	after, err := term.GetState(int(t.slave.Fd()))
	ts.Check(err)
	if *after != t.before {
		t.fail(ts, "the terminal was not restored")
	}
}

func (t *terminal) fail(ts *testscript.TestScript, problem string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ts.Fatalf("%s; unread output:\n%q", problem, t.unread[max(0, len(t.unread)-4000):])
}
