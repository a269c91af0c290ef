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

	// Order is for the driver in the box. Dir is its folder, from the workspace's root.
	Order []byte `json:"-"`
	Dir           string `json:"-"`
	// Parent is the branch that a new one starts from, where the request names just a commit.
	Parent string `json:"-"`
}

// Remote describes a container on another machine's engine.
type Remote struct {
	Volumes []Volume     `json:"volumes"`
	User    runtime.User `json:"user"`
	Workdir string       `json:"workdir"`
	// Helper is the image that fills and reads the volumes.
	Helper string `json:"helper"`
	// Tips are the commits that the worktree's files are of, by each repository's path.
	Tips map[string]string `json:"tips"`
	// Fetched is true once what Returns is here.
	Fetched bool `json:"fetched,omitempty"`
}

// Volume stands in for a folder.
type Volume struct {
	Name   string `json:"name"`
	Target string `json:"target"`
	// Source is the folder that fills it, if any. Returns is true if that gets its files afterwards.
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

// Folders maps targets to sources: all that go, or those that return.
func (r *Remote) Folders(returning bool) map[string]string {
	folders := map[string]string{}
	for _, volume := range r.Volumes {
		if volume.Source != "" && (volume.Returns || !returning) {
			folders[volume.Target] = volume.Source
		}
	}
	return folders
}
