// Package apply runs the operations of a plan, and undoes them if the session does not begin.
// An operation holds all that it needs. Nothing here can see the request or the spec.
package apply

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"agentbox/internal/agent"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/launcher/internal/box"
)

// Operation is one step of a launch.
type Operation interface {
	// Describe returns the lines that --dry-run prints for the operation.
	Describe() []string
	// Apply carries the operation out. It registers its undo with Target.OnFailure.
	Apply(ctx context.Context, t *Target) error
}

// HostOnly is embedded by an operation whose failure cannot be the backend's fault.
// After any other failure, the launch checks whether the backend still works.
type HostOnly struct{}

func (HostOnly) hostOnly() {}

// Target is what operations work on, and where they leave their results.
type Target struct {
	Box     *box.Box
	Builder *image.Builder
	// Image and Install are the container's image and the agent's installation. Operations provide them if they are missing.
	Image   image.Image
	Install agent.Install
	// NewFolder is true if this attempt has made the box's folder, and NewGitDir if it has made a private git dir.
	NewFolder, NewGitDir bool
	// Begun is true once the box may hold new work. That rules out the undo.
	Begun bool
	// Status is the session's exit status.
	Status int
	// Steps describe the operations that a dry run has passed over.
	Steps []string

	overlaps   bool
	unfinished []func(context.Context) error

	mu      sync.Mutex
	undo    []func(context.Context) error
	onBegin []func(context.Context)
	onEnd   []func()
}

// Run applies operations in their order, until one fails. In a dry run it only notes their descriptions.
func (t *Target) Run(ctx context.Context, operations ...Operation) error {
	for _, operation := range operations {
		if t.Box.Host.DryRun {
			t.Steps = append(t.Steps, operation.Describe()...)
			continue
		}
		err := operation.Apply(ctx, t)
		if _, hostOnly := operation.(interface{ hostOnly() }); hostOnly {
			err = box.Refuse(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Helper runs throwaway containers of the session's image.
func (t *Target) Helper() box.Helper {
	return box.Helper{Backend: t.Box.Backend, Image: t.Image.Tag, User: t.Builder.User}
}

// OnFailure registers what takes an operation back.
func (t *Target) OnFailure(undo func(context.Context) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.undo = append(t.undo, undo)
}

// Overlap is the operation after which the work of WhileStarting is put off until the container starts.
type Overlap struct{}

func (Overlap) Describe() []string { return nil }

func (Overlap) Apply(_ context.Context, t *Target) error {
	t.overlaps = true
	return nil
}

// WhileStarting takes work on this machine that the session needs, but that the backend does not need to start the container.
// After Overlap, the work is left to FinishPreparing. Otherwise it is done at once.
func (t *Target) WhileStarting(ctx context.Context, work func(context.Context) error) error {
	if !t.overlaps {
		return work(ctx)
	}
	t.unfinished = append(t.unfinished, work)
	return nil
}

// FinishPreparing does the work that WhileStarting has put off, in its order.
func (t *Target) FinishPreparing(ctx context.Context) error {
	unfinished := t.unfinished
	t.unfinished = nil
	for _, work := range unfinished {
		if err := work(ctx); err != nil {
			return box.Refuse(err)
		}
	}
	return nil
}

// OnBegin registers what completes an operation once it can no longer be taken back.
func (t *Target) OnBegin(complete func(context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.onBegin = append(t.onBegin, complete)
}

// OnEnd registers what ends an operation's work in the background, whether the session has begun or not.
func (t *Target) OnEnd(end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.onEnd = append(t.onEnd, end)
}

// End comes when agentbox no longer follows the session, and before any undo.
func (t *Target) End() {
	for _, end := range slices.Backward(t.onEnd) {
		end()
	}
	t.onEnd = nil
}

// Begin is the point of no return. It lets the box's lock go.
func (t *Target) Begin(ctx context.Context) {
	t.Begun, t.Box.Launched = true, true
	for _, complete := range t.onBegin {
		complete(context.WithoutCancel(ctx))
	}
	t.Box.Unlock()
}

// Keep makes the operations so far permanent, so that no later failure undoes them.
func (t *Target) Keep() { t.undo, t.NewFolder = nil, false }

// ErrKeep is returned by an undo that has found work of the user's. The earlier operations then stay as well.
var ErrKeep = errors.New("the operations are kept")

// Undo takes the operations back, the last one first. An interrupt does not stop it.
func (t *Target) Undo(ctx context.Context) {
	defer proc.Protect()()
	for _, undo := range slices.Backward(t.undo) {
		err := undo(context.WithoutCancel(ctx))
		if err != nil && !errors.Is(err, ErrKeep) {
			t.Box.Streams.Report(err)
		}
		if err != nil { // what was done earlier may now be the only place where some work is
			break
		}
	}
	t.Keep()
	t.overlaps, t.unfinished, t.onBegin = false, nil, nil
}

// Together runs lists of operations at the same time. The first failure cancels the others.
type Together [][]Operation

// Describe lists the operations of one list after the other.
func (lists Together) Describe() (lines []string) {
	for _, operation := range slices.Concat(lists...) {
		lines = append(lines, operation.Describe()...)
	}
	return lines
}

// Apply waits for all lists.
func (lists Together) Apply(ctx context.Context, t *Target) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, operations := range lists {
		if len(operations) > 0 {
			group.Go(func() error { return t.Run(ctx, operations...) })
		}
	}
	return group.Wait()
}
