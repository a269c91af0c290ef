package apply

import (
	"context"
	"errors"
	"slices"
	"testing"

	"agentbox/launcher/internal/box"
)

// step notes its run and its undo in a log.
type step struct {
	name        string
	log         *[]string
	err, undone error
}

func (s step) Describe() []string { return []string{"do " + s.name} }

func (s step) Apply(_ context.Context, t *Target) error {
	*s.log = append(*s.log, s.name)
	t.OnFailure(func(context.Context) error {
		*s.log = append(*s.log, "undo "+s.name)
		return s.undone
	})
	return s.err
}

type hostStep struct {
	HostOnly
	step
}

func newTarget(dryRun bool) *Target { return &Target{Box: (&box.Host{DryRun: dryRun}).Peek("id", nil)} }

func TestAFailureStopsTheRestAndIsUndoneInReverse(t *testing.T) {
	var log []string
	failure, target := errors.New("failed"), newTarget(false)
	err := target.Run(t.Context(), step{name: "a", log: &log}, step{name: "b", log: &log, err: failure}, step{name: "c", log: &log})
	target.Undo(t.Context())
	target.Undo(t.Context())
	if want := []string{"a", "b", "undo b", "undo a"}; !errors.Is(err, failure) || box.IsRefusal(err) || !slices.Equal(log, want) {
		t.Errorf("got %v and %q", err, log)
	}
}

func TestAnUndoThatFindsWorkKeepsTheEarlierOperations(t *testing.T) {
	var log []string
	target := newTarget(false)
	err := target.Run(t.Context(), step{name: "a", log: &log}, step{name: "b", log: &log, undone: ErrKeep})
	target.Undo(t.Context())
	if err != nil || !slices.Equal(log, []string{"a", "b", "undo b"}) {
		t.Errorf("got %v and %q", err, log)
	}
}

func TestAFailureOnTheHostIsARefusalAlsoBesideOthers(t *testing.T) {
	var log []string
	err := newTarget(false).Run(t.Context(), Together{nil, {hostStep{step: step{log: &log, err: errors.New("failed")}}}})
	if !box.IsRefusal(err) {
		t.Errorf("got %v", err)
	}
}

func TestADryRunOnlyDescribes(t *testing.T) {
	var log []string
	target := newTarget(true)
	err := target.Run(t.Context(), Together{{step{name: "a", log: &log}}, {step{name: "b", log: &log}}}, step{name: "c", log: &log})
	if err != nil || len(log) > 0 || !slices.Equal(target.Steps, []string{"do a", "do b", "do c"}) {
		t.Errorf("got %v, %q and the steps %q", err, log, target.Steps)
	}
}
