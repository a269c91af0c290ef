package sshserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"agentbox/internal/proc"
)

// session is one shell, command or sftp server. The payloads of its requests are described in RFC 4254, section 6.
type session struct {
	channel ssh.Channel
	env     []string
	// master and terminal are the two ends of the pseudo-terminal, if the client has asked for one.
	master, terminal *os.File
	started          bool
	process          *proc.Process
}

func serveSession(request ssh.NewChannel) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	s := &session{channel: channel, env: os.Environ()}
	for request := range requests {
		run, err := s.handle(request)
		_ = request.Reply(err == nil, nil)
		if err == nil && run != nil {
			s.started = true
			go s.finish(run)
		}
	}
	if s.master != nil {
		if s.process != nil { // as with sshd, a command without a terminal is left to notice that its streams have closed
			s.process.Signal(syscall.SIGHUP)
		}
		_, _ = s.master.Close(), s.terminal.Close()
	}
}

// handle serves one request. If that starts something, it returns the function that waits for the exit status.
func (s *session) handle(request *ssh.Request) (run func() int, err error) {
	var one struct{ Text string }
	switch {
	case request.Type == "window-change" && s.master != nil:
		var size struct{ Columns, Rows, Width, Height uint32 }
		err = ssh.Unmarshal(request.Payload, &size)
		return nil, errors.Join(err, s.resize(size.Columns, size.Rows))
	case s.started:
	case request.Type == "pty-req" && s.master == nil:
		return nil, s.openTerminal(request.Payload)
	case request.Type == "env":
		var variable struct{ Name, Value string }
		if err = ssh.Unmarshal(request.Payload, &variable); err == nil && !isLocale(variable.Name) {
			s.env = append(s.env, variable.Name+"="+variable.Value)
		}
		return nil, err
	case request.Type == "shell":
		return s.start()
	case request.Type == "exec" && ssh.Unmarshal(request.Payload, &one) == nil:
		return s.start("-c", one.Text)
	case request.Type == "subsystem" && ssh.Unmarshal(request.Payload, &one) == nil && one.Text == "sftp":
		return s.serveFiles, nil
	}
	return nil, errors.ErrUnsupported
}

// isLocale is true for variables that ssh sends by default, and that name locales which an image seldom has.
func isLocale(name string) bool { return name == "LANG" || strings.HasPrefix(name, "LC_") }

func (s *session) openTerminal(payload []byte) (err error) {
	var wanted struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}
	if err := ssh.Unmarshal(payload, &wanted); err != nil {
		return err
	}
	if s.master, s.terminal, err = pty.Open(); err != nil {
		return err
	}
	s.env = append(s.env, "TERM="+wanted.Term, "SSH_TTY="+s.terminal.Name())
	return s.resize(wanted.Columns, wanted.Rows)
}

func (s *session) resize(columns, rows uint32) error {
	return pty.Setsize(s.master, &pty.Winsize{Cols: uint16(columns), Rows: uint16(rows)})
}

// start runs the user's shell. A command starts in the home folder, where editors and scp expect it; an interactive shell starts
// in the project.
func (s *session) start(args ...string) (run func() int, err error) {
	command := proc.Command{Name: cmp.Or(os.Getenv("SHELL"), "/bin/sh"), Args: args, Env: s.env, OwnSession: true}
	if len(args) > 0 {
		command.Dir = os.Getenv("HOME")
	}
	if s.master != nil {
		return s.startOnTerminal(command)
	}
	input, toInput, inErr := os.Pipe()
	fromOutput, output, outErr := os.Pipe()
	fromErrors, errorOutput, errErr := os.Pipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return nil, err
	}
	command.Stdin, command.Stdout, command.Stderr = input, output, errorOutput
	s.process, err = proc.Runner{}.Start(context.Background(), command)
	_, _, _ = input.Close(), output.Close(), errorOutput.Close()
	if err != nil {
		return nil, errors.Join(err, toInput.Close(), fromOutput.Close(), fromErrors.Close())
	}
	return func() int {
		go copyAndClose(toInput, s.channel, toInput)
		var outputs sync.WaitGroup
		outputs.Go(func() { copyAndClose(s.channel, fromOutput, fromOutput) })
		outputs.Go(func() { copyAndClose(s.channel.Stderr(), fromErrors, fromErrors) })
		outputs.Wait()
		status, _ := s.process.Wait()
		return status
	}, nil
}

func copyAndClose(to io.Writer, from io.Reader, pipe *os.File) {
	_, _ = io.Copy(to, from)
	_ = pipe.Close()
}

func (s *session) startOnTerminal(command proc.Command) (run func() int, err error) {
	command.Stdin, command.Stdout, command.Stderr, command.OwnTerminal = s.terminal, s.terminal, s.terminal, true
	s.process, err = proc.Runner{}.Start(context.Background(), command)
	_ = s.terminal.Close()
	return func() int {
		go func() { _, _ = io.Copy(s.master, s.channel) }()
		drained := make(chan struct{})
		go func() {
			_, _ = io.Copy(s.channel, s.master)
			close(drained)
		}()
		status, _ := s.process.Wait()
		select {
		case <-drained:
		case <-time.After(2 * time.Second): // a background job holds the terminal open
		}
		return status
	}, err
}

func (s *session) serveFiles() int {
	// The server closes its stream at the end, and the channel has yet to carry the exit status.
	server, err := sftp.NewServer(keptOpen{s.channel}, sftp.WithServerWorkingDirectory(os.Getenv("HOME")))
	if err == nil {
		err = server.Serve()
	}
	if err != nil {
		fmt.Fprintln(s.channel.Stderr(), err)
		return 1
	}
	return 0
}

type keptOpen struct{ io.ReadWriter }

func (keptOpen) Close() error { return nil }

func (s *session) finish(run func() int) {
	status := struct{ Status uint32 }{uint32(run())}
	_ = s.channel.CloseWrite()
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(status))
	_ = s.channel.Close()
}
