package launcher

import (
	"context"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/state"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// open lists the asks that have no answer yet in this launch.
func (d *dev) open() (asks []devcontainer.Ask, ids []string) {
	for _, ask := range d.Asks {
		if _, answered := d.answers[ask.ID()]; !answered {
			asks, ids = append(asks, ask), append(ids, ask.ID())
		}
	}
	return asks, ids
}

// answerAll resolves the configuration until nothing in it is open: a yes can bring more to light.
func (d *dev) answerAll(answer func(asks []devcontainer.Ask, ids []string) (bool, error)) error {
	for {
		if err := d.resolve(); err != nil {
			return err
		}
		asks, ids := d.open()
		if len(asks) == 0 {
			return nil
		}
		yes, err := answer(asks, ids)
		if err != nil {
			return err
		}
		for _, id := range ids {
			d.answers[id] = yes
		}
	}
}

func (s *launch) obtainConsent(ctx context.Context) error {
	d := s.in.dev
	return d.answerAll(func(asks []devcontainer.Ask, ids []string) (bool, error) {
		yes, known := d.consent.Answer(ids)
		switch {
		case s.in.Safe:
			return false, nil
		case yes || known && !s.in.TrustDevcontainer:
			return yes, nil
		case s.DryRun || !s.in.TrustDevcontainer && !s.Streams.CanAsk():
			return s.in.TrustDevcontainer, nil
		case s.in.TrustDevcontainer:
			s.Streams.Say("as --trust-devcontainer is given, the devcontainer may:")
			s.listAsks(asks)
			return true, d.remember(ids, true)
		}
		s.Streams.Say("the devcontainer asks to reach beyond its box. It wants to:")
		s.listAsks(asks)
		answer, err := s.Streams.Choose(ctx, "allow this? Without it the box still starts.", "no", "yes", "never")
		if err != nil || answer == "no" {
			return false, err
		}
		return answer == "yes", d.remember(ids, answer == "yes")
	})
}

// remember stores an answer. It drops the answers to what this launch has not been asked.
func (d *dev) remember(ids []string, yes bool) error {
	stale := func(id string) bool { _, asked := d.answers[id]; return !asked }
	d.consent.Granted, d.consent.Refused = slices.DeleteFunc(d.consent.Granted, stale), slices.DeleteFunc(d.consent.Refused, stale)
	if yes {
		d.consent.Granted = append(d.consent.Granted, ids...)
	} else {
		d.consent.Refused = append(d.consent.Refused, ids...)
	}
	return d.consent.Save()
}

// listAsks is never shortened: the user agrees to all of it.
func (l *Launcher) listAsks(asks []devcontainer.Ask) {
	for _, ask := range asks {
		l.Streams.Detail("- %s", describeAsk(ask))
	}
}

func describeAsk(ask devcontainer.Ask) string {
	if strings.HasSuffix(ask.From, ".json") {
		return ask.Text + " (" + ask.Property + ")"
	}
	return ask.Text + " (" + ask.From + ", " + ask.Property + ")"
}

func (d *dev) leftOut() []devcontainer.Ask {
	return filter(d.Asks, func(ask devcontainer.Ask) bool { return !d.answers[ask.ID()] })
}

// lastingGrants are the ids of what a container made now would have by consent.
func (d *dev) lastingGrants() (ids []string) {
	for _, ask := range d.Asks {
		if ask.Lasting && d.answers[ask.ID()] {
			ids = append(ids, ask.ID())
		}
	}
	return ids
}

func (s *launch) sayLeftOut() {
	if asks := s.in.dev.leftOut(); len(asks) > 0 && s.in.Safe {
		s.Streams.Warn("left out under --safe, the devcontainer may not:")
		s.listAsks(asks)
	} else if len(asks) > 0 {
		s.Streams.Warn("left out for lack of consent (--trust-devcontainer gives it), the devcontainer may not:")
		s.listAsks(asks)
	}
}

// checkKeptConsent refuses to start a container that has more than the user now allows.
func (l *Launcher) checkKeptConsent(record *state.Record, d *dev) error {
	made := record.Container
	if len(made.Granted) == 0 {
		return nil
	}
	consent, err := trust.LoadConsent(l.Dirs.State, made.Devcontainer)
	if err != nil {
		return err
	}
	denied := func(id string) bool { yes, asked := d.answers[id]; return asked && !yes }
	if stands, _ := consent.Answer(made.Granted); stands && (d == nil || !slices.ContainsFunc(made.Granted, denied)) {
		return nil
	}
	return ui.Fail("box %s has a kept container with access to this machine that no longer has your consent", record.Name).
		Hint("launch it with --trust-devcontainer, or " + rebuildHint)
}
