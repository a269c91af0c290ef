// Package push checks a push that a running box asks for, before the user is asked to approve it.
package push

import (
	"context"
	"errors"

	"agentbox/internal/boxgit"
	"agentbox/internal/link"
	"agentbox/launcher/internal/box"
)

// Prepare collects the box's commits, and returns the push that the host would make for it.
func Prepare(ctx context.Context, host *box.Host, boxID string, request link.Push) (boxgit.Push, error) {
	b, err := host.Open(ctx, boxID)
	if err != nil {
		return boxgit.Push{}, err
	}
	defer b.Unlock()
	if b.Record == nil || b.Record.Container == nil || b.IsRemote() {
		return boxgit.Push{}, errors.New("this box cannot push")
	}
	g, err := b.OpenGit()
	if err == nil {
		err = g.MayPush(ctx, request)
	}
	if err == nil {
		err = b.FindContainer(ctx)
	}
	if err != nil {
		return boxgit.Push{}, err
	}
	b.CollectCommits(ctx, box.Collection{})
	if b.CollectErr != nil {
		return boxgit.Push{}, errors.New("the box's commits did not reach the repository on the host; `agentbox diff` on the host says why")
	}
	return g.PlanPush(ctx, request)
}
