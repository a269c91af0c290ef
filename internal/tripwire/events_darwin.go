package tripwire

import (
	"context"
	"errors"
)

// events has no implementation here: kqueue needs an open file for each one that it watches.
type events struct{ err error }

func openEvents(context.Context, chan<- struct{}) (*events, error) {
	return nil, errors.New("this system has no file events for a whole tree")
}

func (*events) close()          {}
func (*events) add(string, int) {}
func (*events) drain() []string { return nil }
