package proc

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestPoll(t *testing.T) {
	const never = time.Hour
	for _, c := range []struct {
		name                   string
		doneAfter, cancelAfter time.Duration
		want                   bool
		wantAfter              time.Duration
	}{
		{"done at once", 0, never, true, 0},
		{"done later", 2500 * time.Millisecond, never, true, 3 * time.Second},
		{"done at the limit", 5 * time.Second, never, true, 5 * time.Second},
		{"never done", never, never, false, 5 * time.Second},
		{"cancelled", never, 1500 * time.Millisecond, false, 1500 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.cancelAfter)
			defer cancel()
			began := time.Now()
			got := Poll(ctx, time.Second, 5*time.Second, func() bool { return time.Since(began) >= c.doneAfter })
			if took := time.Since(began); got != c.want || took != c.wantAfter {
				t.Errorf("%s: got %v after %v, want %v after %v", c.name, got, took, c.want, c.wantAfter)
			}
		})
	}
}
