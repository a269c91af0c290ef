package proc

import "time"

// SeesContainers is false on macOS, where containers run in a VM.
const SeesContainers = false

// InitFinder finds nothing here.
type InitFinder struct{}

// NewInitFinder returns a finder that finds nothing.
func NewInitFinder(*Process, string, string) *InitFinder { return &InitFinder{} }

// Search does nothing.
func (*InitFinder) Search() {}

// EndsWithin is false.
func (*InitFinder) EndsWithin(time.Duration) bool { return false }
