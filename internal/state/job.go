package state

import (
	"time"

	"agentbox/runtime"
)

// Job is one attempt at a task.
type Job struct {
	ID string `json:"id"`
	// Run and Began are set by the launch.
	Run   string    `json:"run"`
	Began time.Time `json:"began"`

	// Remote is true on another machine. StoppedByUser is true once a command of the user's has stopped such an attempt.
	Remote        bool `json:"remote,omitempty"`
	StoppedByUser bool `json:"stopped_by_user,omitempty"`

	// Timeout is how long the attempt may work.
	Timeout time.Duration `json:"-"`
	// Order is the encoded request for the task driver in the box. Dir is the task's folder, relative to the workspace's root.
	Order []byte `json:"-"`
	Dir   string `json:"-"`
	// Parent is the branch that a new branch starts from, where the request names only a commit.
	Parent string `json:"-"`
}

// LongestPause is how long a cluster keeps a task's container beyond the task's timeout, for a laptop that sleeps.
const LongestPause = 24 * time.Hour

// Remote describes a container on another machine's engine.
type Remote struct {
	Volumes []Volume     `json:"volumes"`
	User    runtime.User `json:"user"`
	Workdir string       `json:"workdir"`
	// Helper is the image that fills and reads the volumes. It is empty until they have been filled.
	Helper string `json:"helper"`
	// Tips maps each repository's path to the commit that the worktree's files come from.
	Tips map[string]string `json:"tips"`
	// Fetched is true once the volumes marked Returns have been copied back to this machine.
	Fetched bool `json:"fetched,omitempty"`
}

// Volume stands in for a folder.
type Volume struct {
	Name   string `json:"name"`
	Target string `json:"target"`
	// Source is the host folder that fills the volume, if any. Returns is true if the volume's files are copied back to Source
	// afterwards.
	Source  string `json:"source,omitempty"`
	Returns bool   `json:"returns,omitempty"`
}

// Names lists the volumes.
func (r *Remote) Names() (names []string) {
	for _, volume := range r.Volumes {
		names = append(names, volume.Name)
	}
	return names
}

// Targets lists the volumes' places in the container.
func (r *Remote) Targets() (targets []string) {
	for _, volume := range r.Volumes {
		targets = append(targets, volume.Target)
	}
	return targets
}

// Folders maps each volume's target to its source folder. With returning, it has only the volumes that are copied back.
func (r *Remote) Folders(returning bool) map[string]string {
	folders := map[string]string{}
	for _, volume := range r.Volumes {
		if volume.Source != "" && (volume.Returns || !returning) {
			folders[volume.Target] = volume.Source
		}
	}
	return folders
}
