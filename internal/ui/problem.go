package ui

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Exit statuses of agentbox's own failures.
const (
	StatusFailure       = 1
	StatusNotRepository = 2
	StatusUsage         = 22
)

// Problem is an error that knows its exit status and, often, its fix.
type Problem struct {
	Cause  error
	Fix    string
	Status int
}

// Fail describes an ordinary failure.
func Fail(format string, args ...any) *Problem {
	return &Problem{Cause: fmt.Errorf(format, args...), Status: StatusFailure}
}

// Usage describes a mistake in the command line or a settings file.
func Usage(format string, args ...any) *Problem {
	return &Problem{Cause: fmt.Errorf(format, args...), Status: StatusUsage}
}

// ErrNewerFormat is in what NewerFormat returns.
var ErrNewerFormat = errors.New("written by a newer agentbox")

// NewerFormat refuses a stored file whose version this agentbox does not know.
func NewerFormat(path string, version int) *Problem {
	return Fail("%s was %w (format %d)", path, ErrNewerFormat, version).Hint("upgrade agentbox")
}

// Hint adds the fix.
func (p *Problem) Hint(format string, args ...any) *Problem {
	p.Fix = fmt.Sprintf(format, args...)
	return p
}

func (p *Problem) Error() string { return p.Cause.Error() }
func (p *Problem) Unwrap() error { return p.Cause }

// DiskFull reports whether err means that a disk is full. It goes by the text, because the error may be another program's.
func DiskFull(err error) bool {
	signs := []string{
		"no space left on device", "disk quota exceeded",
		"disk is full", "disk i/o error (4874)", // SQLite
		"out of diskspace", "couldn't write '", "unknown write failure", // git
	}
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}

// fixFor returns the hint for an error. If the disk is full, a hint that ignores this is replaced, because following it (with
// --force, say) could do harm.
func fixFor(err error) (fix string) {
	if problem, ok := errors.AsType[*Problem](err); ok {
		fix = problem.Fix
	}
	if DiskFull(err) && !strings.Contains(fix, " room") {
		return "the disk is full: make room on it, and try again"
	}
	return fix
}
