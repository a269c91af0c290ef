package ui

import (
	"fmt"
	"time"
)

// Age says how long ago a time was, in its largest unit, such as 5m.
func Age(then time.Time) string {
	switch since := time.Since(then); {
	case since < time.Minute:
		return fmt.Sprintf("%ds", int(max(since, 0).Seconds()))
	case since < time.Hour:
		return fmt.Sprintf("%dm", int(since.Minutes()))
	case since < 48*time.Hour:
		return fmt.Sprintf("%dh", int(since.Hours()))
	default:
		return fmt.Sprintf("%dd", int(since.Hours()/24))
	}
}
