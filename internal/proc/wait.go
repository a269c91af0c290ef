package proc

import (
	"context"
	"time"
)

// Sleep waits for duration and returns true, or returns false as soon as ctx ends.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// Poll calls isDone at once, and again after each interval. It returns true as soon as isDone does, and false
// once limit has passed or ctx has ended.
func Poll(ctx context.Context, interval, limit time.Duration, isDone func() bool) bool {
	deadline := time.Now().Add(limit)
	for !isDone() {
		if !time.Now().Before(deadline) || !Sleep(ctx, interval) {
			return false
		}
	}
	return true
}
