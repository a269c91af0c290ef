package proc

import "time"

// SeesContainers is false, as they run in a VM.
const SeesContainers = false

// InitFinder finds nothing here.
type InitFinder struct{}

// NewInitFinder returns one that finds nothing.
func NewInitFinder(*Process, string, string) *InitFinder { return &InitFinder{} }

// Look does nothing.
func (*InitFinder) Look() {}

// EndsWithin is false.
func (*InitFinder) EndsWithin(time.Duration) bool { return false }
