// Package recall finds out how a box was last launched, so that the command line can return to it.
package recall

import (
	"context"
	"path/filepath"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/state"
	"agentbox/launcher/internal/session"
)

// Memory is how to launch a box again as it was.
type Memory struct {
	state.LastLaunch
	state.Identity
	// Live is true if the box has a session to join.
	Live bool
	// Task is true if only tasks have run in the box.
	Task bool
}

// Branch returns the memory of a branch's box in the current project, or nil if there is no such box.
func Branch(ctx context.Context, boxes session.Boxes, name string) (*Memory, error) {
	project, err := boxes.FindProject(ctx)
	if err != nil || project.Repo == nil {
		return nil, err
	}
	record, err := boxes.Store().Box(boxes.LocateID(ctx, project.Repo, state.WorktreeID(project.Repo.CommonDir, name))).Load()
	if err != nil || record == nil || record.Image == "" { // a box without an image has never started
		return nil, err
	}
	memory := Of(record)
	if record.Session == nil {
		return memory, nil
	}
	b, err := boxes.OpenExisting(ctx, record)
	if err != nil {
		return nil, err
	}
	defer b.Unlock()
	memory.Live = b.Live()
	return memory, nil
}

// Of returns a box's memory, with Dir as a whole path. It returns nil for a staged or imported box, which have their own commands.
func Of(record *state.Record) *Memory {
	if record.Kind != state.Worktree && record.Kind != state.InPlace {
		return nil
	}
	memory := &Memory{Identity: record.Identity, LastLaunch: state.LastLaunch{Flags: recordedFlags(record)}}
	if record.LastLaunch != nil {
		memory.LastLaunch = *record.LastLaunch
	}
	memory.Task = record.LastLaunch == nil && record.Job != nil
	dir := memory.Dir
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(record.Project, dir)
	}
	switch {
	case record.Kind == state.InPlace:
		memory.Dir = record.Workspace
	case disk.IsDir(dir):
		memory.Dir = dir
	default:
		memory.Dir = record.Project
	}
	return memory
}

// recordedFlags serves a box that a task or an earlier release has launched. Its record has all that protects the user.
func recordedFlags(record *state.Record) []string {
	flags := append([]string{"--agent=" + record.Agent}, record.Flags...)
	if record.Safe {
		flags = append(flags, "--safe")
	}
	if record.Net != "" && record.Net != gateway.ModeHost {
		flags = append(flags, "--net="+record.Net)
	}
	if record.Kind == state.InPlace {
		flags = append(flags, "--no-git-worktree")
	}
	return flags
}
