// Package terminals lets agentbox's background processes reach those that have one of the user's terminals, and with it their desktop.
package terminals

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/link"
)

// Request has either a Link or a Notice.
type Request struct {
	// Link is to be opened or, with Ask, only approved.
	Link string
	Ask  bool
	// CallBackPort is published for a while along with the link, unless it is 0.
	CallBackPort int
	// Notice is escape sequences that draw nothing, such as the bell.
	Notice string
}

type reply struct{ Error string }

// Registry has a socket for each terminal, named by the time at which that began and by the box that it shows.
type Registry struct{ dir string }

// In returns the registry of a state folder.
func In(stateDir string) Registry { return Registry{dir: filepath.Join(stateDir, "tty")} }

// Serve announces a terminal that shows a box, or none if boxID is empty. It has handle serve each request, until stop is called.
func (r Registry) Serve(boxID string, handle func(Request) error) (stop func(), err error) {
	path := filepath.Join(r.dir, strconv.FormatInt(time.Now().UnixMicro(), 36)+"."+boxID)
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	listener, err := link.ListenAt(path)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go answer(caller, handle)
		}
	}()
	return func() { _, _ = listener.Close(), os.Remove(path) }, nil
}

func answer(caller net.Conn, handle func(Request) error) {
	defer caller.Close()
	var request Request
	var result reply
	err := json.NewDecoder(caller).Decode(&request)
	if err == nil {
		err = handle(request)
	}
	if err != nil {
		result.Error = err.Error()
	}
	_ = json.NewEncoder(caller).Encode(result)
}

// Call sends a request to the terminal that has joined a box last. With an empty boxID it takes the last of all terminals.
func (r Registry) Call(boxID string, request Request, patience time.Duration) error {
	for _, path := range slices.Backward(disk.List(r.dir)) {
		if boxID != "" && !strings.HasSuffix(path, "."+boxID) {
			continue
		}
		terminal, err := link.DialAt(path)
		if err == nil {
			return ask(terminal, request, patience)
		}
		if errors.Is(err, syscall.ECONNREFUSED) { // its process was killed
			_ = os.Remove(path)
		}
	}
	return errors.New("no terminal is attached to the box")
}

func ask(terminal net.Conn, request Request, patience time.Duration) error {
	defer terminal.Close()
	_ = terminal.SetDeadline(time.Now().Add(patience))
	var result reply
	if json.NewEncoder(terminal).Encode(request) != nil || json.NewDecoder(terminal).Decode(&result) != nil {
		return errors.New("the user's terminal is no longer attached")
	}
	if result.Error != "" {
		return errors.New(result.Error)
	}
	return nil
}
