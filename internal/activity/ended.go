package activity

import (
	"fmt"
	"syscall"
	"time"
)

// AfterExit returns the activity of a session that has ended, given its last one. Status is nil if the container was killed.
// A session that is stopped in the middle of a turn is neither done nor failed.
func (a Activity) AfterExit(status *int, when time.Time) Activity {
	turnWasOver := a.State == Done || a.State == Failed
	ended := func(state State, message string) Activity {
		return Activity{State: state, Since: when, Message: message}
	}
	switch {
	case turnWasOver && (status == nil || *status == 0 || isStop(*status)):
		return a
	case status == nil:
		return ended(Failed, "its container was killed")
	case *status == 0 && a.State != Working && a.State != Waiting:
		return ended(Done, a.Message)
	case *status == 0 || isStop(*status):
		return ended(Unknown, "stopped")
	case a.State == Failed:
		return a
	}
	return ended(Failed, fmt.Sprint("it has ended with status ", *status))
}

func isStop(status int) bool {
	signal := syscall.Signal(status - 128)
	return signal == syscall.SIGTERM || signal == syscall.SIGINT || signal == syscall.SIGHUP
}
