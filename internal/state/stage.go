package state

import (
	"encoding/json"
	"time"
)

// Purposes of a staged box. Each is also the box's name, unless the user gives one.
const (
	Try   = "try"
	Serve = "serve"
	// StagedSession is an agent's session that was started with --staged.
	StagedSession = "staged"
)

// Staging is what a launch asks of a throwaway layer.
type Staging struct {
	Purpose string
	// Observe opens the network if the project has no allowlist yet.
	Observe bool
	// Copy rules out an overlay mount.
	Copy          bool
	MinReleaseAge time.Duration
	// Prompt makes an agent answer it and end.
	Prompt string
	// Again is stored with the layer, for a caller that may want to repeat the run.
	Again json.RawMessage
	// The launch sets BoxID. It also sets Run, unless it joins a run that is under way.
	BoxID, Run string
}

// Stage describes a box's layer, and the run that last wrote it.
type Stage struct {
	Purpose string    `json:"purpose"`
	Overlay bool      `json:"overlay"`
	Masked  []string  `json:"masked"`
	Began   time.Time `json:"began"`

	Run     string   `json:"run"`
	Command []string `json:"command"`
	// Dir is the folder in which the run was started.
	Dir       string `json:"dir"`
	Toolchain string `json:"toolchain,omitempty"`
	// Cache is the folder of the run's downloads.
	Cache string `json:"cache"`
	// Observed is true if the run's network was open.
	Observed bool `json:"observed,omitempty"`
	// Again is copied from Staging.Again.
	Again json.RawMessage `json:"again,omitempty"`
	// Closed says why the layer is not to be applied, in a box that stays for its kept container.
	Closed string `json:"closed,omitempty"`
}

// Reasons for which a layer is closed.
const (
	Applied   = "it has been applied"
	Discarded = "it has been discarded"
	Failed    = "its command failed"
)

// Pending reports whether the box, which may be nil, has a layer that awaits the user's decision.
func (r *Record) Pending() bool { return r != nil && r.Stage != nil && r.Stage.Closed == "" }
