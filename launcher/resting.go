package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// A container with a devcontainer's create-time commands rests between sessions: it is kept, stopped.

// errGone means that a resting container was taken on trust, and does not exist.
var errGone = errors.New("the kept container is gone")

// idleMark exists once the container has been started for anything but a session.
func (b *box) idleMark() string { return filepath.Join(b.folder.Outbox(), "idle") }

func (b *box) rests() bool {
	return b.record != nil && b.record.Container != nil && b.record.Container.Rests
}

// assumeResting takes the place of look where the record leaves no doubt, so that a warm launch is one engine call.
func (s *launch) assumeResting(ctx context.Context) bool {
	if !s.rests() || s.record.Session != nil || len(s.record.Container.Services) > 0 || s.in.Rebuild || s.DryRun ||
		s.record.Container.Terminal != s.wantsTerminal() || disk.Exists(s.idleMark()) || !proc.Installed(s.record.Engine) {
		return false
	}
	s.container = &runtime.Container{Name: s.record.Container.Name}
	engine, err := s.chooseEngine(ctx, s.record.Engine)
	if s.engine = engine; err != nil || s.checkSettings() != nil {
		return false
	}
	s.bringHome(ctx, "", true) // only if that failed last time
	s.assumed = true
	return true
}

// lookAgain ends the assumption, and chooses the engine if a new container is needed.
func (s *launch) lookAgain(ctx context.Context) (err error) {
	if s.assumed {
		s.assumed = false
		if err := s.look(ctx); err != nil {
			return err
		}
	}
	if !s.live() && !s.reusing() {
		s.formerEngine = s.engine
		s.engine, err = s.chooseEngine(ctx, s.in.Engine)
	}
	return err
}

// offerReplacement asks whether to replace a resting container that does not fit. The user did not
// ask to keep it, and --rebuild would also throw the image's layers away.
func (s *launch) offerReplacement(ctx context.Context, misfit error) error {
	if misfit == nil || !s.reusing() || !s.rests() || s.live() || s.DryRun || !s.Streams.CanAsk() {
		return misfit
	}
	s.Streams.Say("%v", misfit)
	answer, err := s.Streams.Choose(ctx, "replace the container? Its files outside the project are lost, and the create-time commands run again.", "no", "yes")
	if s.replacing = answer == "yes"; s.replacing || err != nil {
		return err
	}
	return misfit
}

// reviewKept compares a kept container with the devcontainer as it is now. Again is true if a new
// container is needed after all.
func (s *launch) reviewKept(ctx context.Context) (again bool, err error) {
	if !s.reusing() || s.live() || s.record.Container.Devcontainer == "" {
		return false, nil
	}
	misfit, changed := errors.Join(s.checkKeptConsent(s.record, s.in.dev), s.checkKeptLinks()), ui.Fail("the devcontainer has changed since this box's container was made")
	if s.in.dev == nil {
		misfit = ui.Fail("box %s has a kept container that was made from %s", s.record.Name, s.record.Container.Devcontainer).Hint(rebuildHint)
	} else if s.outdated = s.in.dev.fingerprint(s.wanted) != s.record.Container.Fingerprint; misfit == nil && !s.outdated {
		return false, nil
	}
	if err := s.lookAgain(ctx); err != nil || !s.reusing() {
		return err == nil, err
	}
	if misfit == nil {
		misfit = changed
	}
	switch err := s.offerReplacement(ctx, misfit); {
	case err == nil:
		return true, s.lookAgain(ctx)
	case errors.Is(err, changed):
		s.in.note("%v, and the box goes on with that container; --rebuild replaces it", changed)
		return false, nil
	default:
		return false, err
	}
}

// checkKeptLinks is isDirect for a container that exists: each start follows its mounts' paths anew.
func (b *box) checkKeptLinks() error {
	if err := b.checkKeptPlace(); err != nil {
		return err
	}
	links := filter(b.record.Container.Direct, func(name string) bool { return hasLink(b.record.Workspace, name) })
	if len(links) == 0 {
		return nil
	}
	return ui.Fail("box %s mounts %s, and there is a link in its place now", b.record.Name, strings.Join(slices.Compact(links), ", ")).
		Hint("remove the link, or " + rebuildHint)
}

// keptImage describes the image that the kept container was made from.
func (s *launch) keptImage() image.Image {
	kept := image.Image{Tag: s.record.Container.Image, Ready: true}
	_ = json.Unmarshal(s.record.Container.Facts, &kept.Facts)
	return kept
}

// putToRest stops a resting container unless the session's end has done that.
func (b *box) putToRest(ctx context.Context, c client) {
	if !c.run.main || c.rejoin || c.wake {
		if err := b.engine.Stop(ctx, c.container, stopGrace); err != nil {
			b.Streams.Warn("cannot stop the container: %v", err)
			b.container.Running = true
		}
	}
}
