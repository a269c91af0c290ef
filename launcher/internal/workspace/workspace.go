// Package workspace has the kinds of folder that a box can work in: a worktree, the user's own folder, a staged
// project under a throwaway layer, and an imported repository. Each kind is one implementation of Workspace.
package workspace

import (
	"context"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/spec"
)

// Workspace is all that differs between the kinds. A new kind embeds checkout, and overrides what it does differently.
type Workspace interface {
	spec.Workspace
	Observer
	Planner
	Runs
	Results
}

// For returns the workspace that a request asks for.
func For(request spec.Request) Workspace {
	switch {
	case request.Visit != nil:
		return ofKind(state.Imported)
	case request.Staging != nil:
		return ofKind(state.Staged)
	case request.InPlace:
		return ofKind(state.InPlace)
	}
	return ofKind(state.Worktree)
}

// Of returns the workspace of a box that exists. Only its Runs and Results are of use.
func Of(b *box.Box) Workspace { return ofKind(b.Record.Kind) }

func ofKind(kind string) Workspace {
	switch kind {
	case state.Imported:
		return &imported{}
	case state.Staged:
		return &staged{}
	case state.InPlace:
		return &inPlace{}
	}
	return &branch{}
}

// Observer looks at the workspace's files for a launch that has the box's lock.
type Observer interface {
	// Observe finds the workspace's folder and its repositories. It first mends what an accident has left.
	Observe(ctx context.Context, b *box.Box, s *spec.Spec) error
	// Admit comes once the box's container is known. It fails if the launch must not go ahead.
	Admit(ctx context.Context, b *box.Box, s *spec.Spec) (Admission, error)
	// Snapshot returns what is known now. The box has its backend.
	Snapshot(b *box.Box, s *spec.Spec) Snapshot
	// FallBack reports whether there is another way to mount the files, after the container has not started. It chooses that way.
	FallBack(b *box.Box, s *spec.Spec) bool
}

// Admission says what a launch may do away with.
type Admission struct {
	// EndSession is true if the running session has to make way. ReplaceContainer is true if a kept container has to.
	EndSession, ReplaceContainer bool
}

// Snapshot is a workspace as a plan sees it.
type Snapshot struct {
	// Path is the workspace's folder. Tree has its files, and differs from Path until a worktree is made.
	Path, Tree string
	// Worktree is nil for the other kinds.
	Worktree *worktree.Plan
	// Places are the repositories in the workspace, and Foreign the submodules for which a box can have no git.
	Places  []boxgit.Place
	Foreign []string
	// HiddenDirs are folders that the box must not see if they lie in the workspace.
	HiddenDirs []string
	// New is true if this launch makes the files, or has made them. Carried is true if it has moved the user's changes in.
	New, Carried bool
	// Untouched is true if they are still exactly those of the branch.
	Untouched bool
	// Direct is true if the box works on the files of a checkout of the user's, so that its commits and files can be followed.
	Direct bool
	// ErasesBox is true if the launch erases all that the box had before.
	ErasesBox bool
	// Overlay is true if the files are mounted as an overlay. TryOverlay is true if that has yet to be probed.
	Overlay, TryOverlay bool
}

// Planner contributes to a plan. Its methods read nothing but their arguments, and change nothing but the layout.
type Planner interface {
	// Hide covers what the box must not see. It comes after the user's mounts.
	Hide(in Input, l *layout.Layout)
	// Mount adds the workspace's own mounts. It comes after --block-folder.
	Mount(in Input, l *layout.Layout)
	// Provision makes the files, while the image is built.
	Provision(in Input) []apply.Operation
	// Arrange comes once all slow steps have succeeded. Uses lists the host's files that the launch mounts or builds from.
	Arrange(in Input, uses []string) []apply.Operation
	// Prepare readies the box's folder, once the record is open and the container is planned.
	Prepare(in Input, container Planned) []apply.Operation
}

// Input is what a Planner goes by.
type Input struct {
	*spec.Spec
	Snapshot
}

// Planned is the planned container, as far as a workspace needs to know it.
type Planned struct {
	Layout  *layout.Layout
	Command []string
	// Toolchain and Devcontainer name those in use, if any.
	Toolchain, Devcontainer string
	// Pushes is true if the box may ask to push.
	Pushes bool
}

// Runs looks after the workspace of a box in which commands run.
type Runs interface {
	// Repair mends what a killed agentbox has left. The box may have no record.
	Repair(ctx context.Context, b *box.Box) error
	// Guard takes out of the workspace what must not be there, and tells the user.
	Guard(ctx context.Context, b *box.Box) error
	// PrepareExec completes the request for a command beside the session. It returns further values of --env.
	PrepareExec(ctx context.Context, b *box.Box, gateway supervisor.Config, request *mailbox.Request) (env []string, err error)
	// WatchExec watches the workspace until stop is called.
	WatchExec(ctx context.Context, b *box.Box, runID string) (stop func(), err error)
	// EndWatches ends all watches of a box whose session has ended.
	EndWatches(ctx context.Context, b *box.Box)
	// ReportChanges warns of what a run has written that could harm the user. Ended is zero if it is not known.
	ReportChanges(ctx context.Context, b *box.Box, began, ended time.Time)
	// LaunchCommand is the command line that starts the box again, no less protected, and with more flags.
	LaunchCommand(b *box.Box, more ...string) string
	// Ending says what to tell the user when a session has ended.
	Ending(b *box.Box) Ending
}

// Ending is a workspace's part in the summary of a session.
type Ending struct {
	// NextSteps are formats, each with a %s for the box's name, that say how to take the box's work.
	NextSteps []string
	// HideContacts leaves out the network's summary. HideOffer leaves out the question about hosts that no list has.
	HideContacts, HideOffer bool
}

// Results deals with the work in a box.
type Results interface {
	// AdoptGit makes the git state of a box that has none, as after a kill during its first launch,
	// so that its work is not overlooked.
	AdoptGit(ctx context.Context, b *box.Box) error
	// Unsaved lists the work that would be lost with the box. The git state must be open.
	Unsaved(ctx context.Context, b *box.Box) ([]string, error)
	// ExplainUnsaved is the error with which rm refuses a box, for those reasons.
	ExplainUnsaved(ctx context.Context, b *box.Box, reasons []string) error
	// Remove removes the workspace's files, if they are the box's. It keeps every commit, and can be repeated.
	Remove(ctx context.Context, b *box.Box) error
}
