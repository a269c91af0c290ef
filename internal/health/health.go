// Package health holds the results of `agentbox doctor`.
package health

import (
	"errors"
	"fmt"

	"agentbox/internal/ui"
)

// Check is the result of checking one thing.
type Check struct {
	Name string `json:"name"`
	// Status is "ok", "warn", or "fail" if a session could not start.
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Report collects checks in the order in which they are shown.
type Report []Check

// OK adds a check that has passed.
func (r *Report) OK(name, format string, args ...any) {
	*r = append(*r, Check{Name: name, Status: "ok", Detail: fmt.Sprintf(format, args...)})
}

// Warn adds a fault that does not stop a session.
func (r *Report) Warn(name, detail, fix string) {
	*r = append(*r, Check{Name: name, Status: "warn", Detail: detail, Fix: fix})
}

// Fail adds a fault that stops a session. The fix is the error's hint.
func (r *Report) Fail(name string, err error) {
	check := Check{Name: name, Status: "fail", Detail: err.Error(), Fix: "run this again with -v to see the command that failed"}
	if problem, ok := errors.AsType[*ui.Problem](err); ok && problem.Fix != "" {
		check.Fix = problem.Fix
	}
	*r = append(*r, check)
}
