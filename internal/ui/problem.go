package ui

import "fmt"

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

// NewerFormat refuses a stored file whose version this agentbox does not know.
func NewerFormat(path string, version int) *Problem {
	return Fail("%s was written by a newer agentbox (format %d)", path, version).Hint("upgrade agentbox")
}

// Hint adds the fix.
func (p *Problem) Hint(format string, args ...any) *Problem {
	p.Fix = fmt.Sprintf(format, args...)
	return p
}

func (p *Problem) Error() string { return p.Cause.Error() }
func (p *Problem) Unwrap() error { return p.Cause }
