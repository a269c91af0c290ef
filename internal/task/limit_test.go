package task

import (
	"testing"

	"agentbox/internal/driver"
)

func TestWhatCountsAsALimit(t *testing.T) {
	for _, test := range []struct {
		prompt, detail, shown string
		want                  bool
	}{
		{"Fix it", "Quota exceeded for this model", "", true},
		{"Fix it", "write: Disk quota exceeded", "", false},
		{"Fix it", "idle", "Fix it ■ You've hit your usage limit", true},
		{"Add rate limiting", "idle: Add rate limiting", "Add rate limiting ■ no such model", false},
		{"Add rate limiting", "rate_limit: API Error", "", true},
	} {
		if got := mentionsLimit(failureText(driver.Result{Detail: test.detail, Shown: test.shown}, test.prompt)); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
