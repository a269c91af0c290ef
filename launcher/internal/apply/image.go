package apply

import (
	"context"
	"errors"

	"agentbox/internal/image"
	"agentbox/internal/preset"
)

// BuildImage is the operation that makes the target's image ready. With Rebuild it builds afresh, without the backend's cache.
type BuildImage struct {
	Rebuild bool
	Backend string
}

func (b BuildImage) Describe() []string {
	if b.Rebuild {
		return []string{"build the image afresh"}
	}
	return []string{"build the image, unless " + b.Backend + " has it"}
}

func (b BuildImage) Apply(ctx context.Context, t *Target) (err error) {
	t.Image, err = t.Builder.Ensure(ctx, t.Image, b.Rebuild)
	return err
}

// PullToolchain is the operation that pulls the official image of a toolchain's version.
type PullToolchain struct{ Choice preset.Choice }

// ErrUnavailable means that a registry does not give out the image of a version that the user has not named.
var ErrUnavailable = errors.New("the toolchain's image is not available")

func (p PullToolchain) Describe() []string {
	ref, _ := p.Choice.Official()
	return []string{"pull " + ref + ", unless the engine has it"}
}

func (p PullToolchain) Apply(ctx context.Context, t *Target) error {
	ref, _ := p.Choice.Official()
	_, err := t.Builder.Pull(ctx, image.Source{Ref: ref, Origin: p.Choice.Origin})
	if err == nil || ctx.Err() != nil || p.Choice.Origin == preset.Flag {
		return err
	}
	if err := t.Box.Backend.Refresh(ctx); err != nil { // it was not the registry's fault
		return err
	}
	return ErrUnavailable
}
