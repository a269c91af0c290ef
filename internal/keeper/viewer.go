package keeper

import (
	"io"
	"time"
)

// stallTime is how long a terminal may refuse output before the program and the other terminals go on without it.
const stallTime = 500 * time.Millisecond

// viewer is a terminal that shows the screen. Its fields are guarded by the keeper's lock.
type viewer struct {
	output chan []byte
	// flushed is closed when all output has been written, or writing has failed.
	flushed chan struct{}
	// behind is true from when output has been dropped until the terminal has been given the whole screen.
	behind bool
	// present is false for the container's own terminal while nobody is known to be at it.
	present, unfocused bool
	rows, columns      int
}

// addViewer begins to write the program's output to a terminal, after first. The caller must hold the lock.
func (k *keeper) addViewer(terminal io.Writer, first []byte) *viewer {
	v := &viewer{output: make(chan []byte, 64), flushed: make(chan struct{})}
	v.output <- first
	k.viewers = append(k.viewers, v)
	go func() {
		defer close(v.flushed)
		for chunk := range v.output {
			if _, err := terminal.Write(chunk); err != nil {
				return
			}
			if len(v.output) == 0 {
				k.changed() // a viewer that has been behind can now catch up
			}
		}
	}()
	return v
}

// show waits for a slow terminal, as a program would, but not for one that has stopped reading.
func (v *viewer) show(output []byte) {
	if v.behind {
		return
	}
	select {
	case v.output <- output:
		return
	default:
	}
	select {
	case v.output <- output:
	case <-v.flushed:
	case <-time.After(stallTime):
		v.behind = true
	}
}

// catchUp gives a terminal that reads again the current screen, in place of all that it has missed.
func (v *viewer) catchUp(s *screen) {
	if v.behind && len(v.output) == 0 {
		v.behind = false
		v.output <- s.paint(false)
	}
}
