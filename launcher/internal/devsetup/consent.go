package devsetup

import (
	"context"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/lists"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// answerAll resolves the configuration until it has no unanswered request. A yes can bring more requests to light.
func (d *Devcontainer) answerAll(answer func(asks []devcontainer.Ask, ids []string) (bool, error)) error {
	for {
		if err := d.resolve(); err != nil {
			return err
		}
		asks := lists.Filter(d.Asks, func(ask devcontainer.Ask) bool {
			_, answered := d.answers[ask.ID()]
			return !answered
		})
		if len(asks) == 0 {
			return nil
		}
		ids := lists.Map(asks, devcontainer.Ask.ID)
		yes, err := answer(asks, ids)
		if err != nil {
			return err
		}
		for _, id := range ids {
			d.answers[id] = yes
		}
	}
}

// AskForWorkspace gets consent for what the configuration asks of the host, before anything is known of its image.
func (d *Devcontainer) AskForWorkspace(ctx context.Context, workspace string) error {
	d.inputs.Workspace, d.inputs.Label = workspace, ""
	return d.obtainConsent(ctx)
}

// AskForImage merges in the settings from the image's label, and gets consent for them.
func (d *Devcontainer) AskForImage(ctx context.Context, label string) error {
	d.inputs.Label = label
	return d.obtainConsent(ctx)
}

func (d *Devcontainer) obtainConsent(ctx context.Context) error {
	streams, trusted := d.host.Streams, d.Options.Trust
	return d.answerAll(func(asks []devcontainer.Ask, ids []string) (bool, error) {
		yes, known := d.consent.Answer(ids)
		switch {
		case d.Options.NoHostAccess:
			return false, nil
		case yes || known && !trusted:
			return yes, nil
		case d.host.DryRun || !trusted && !streams.CanAsk():
			return trusted, nil
		case trusted:
			streams.Say("as --trust-devcontainer is given, the devcontainer may:")
			d.listAsks(asks)
			return true, d.remember(ids, true)
		}
		streams.Say("the devcontainer asks for access outside its box. It wants to:")
		d.listAsks(asks)
		answer, err := streams.Choose(ctx, "allow this? Without it the box still starts.", "no", "yes", "never")
		if err != nil || answer == "no" {
			return false, err
		}
		return answer == "yes", d.remember(ids, answer == "yes")
	})
}

// UseStoredAnswers resolves the configuration with the consent that the user has given before, and asks nothing.
func (d *Devcontainer) UseStoredAnswers() error {
	return d.answerAll(func(_ []devcontainer.Ask, ids []string) (bool, error) {
		yes, _ := d.consent.Answer(ids)
		return yes, nil
	})
}

// ForgetAnswers withdraws all that the user has answered for this configuration.
func (d *Devcontainer) ForgetAnswers() error { return d.consent.Forget() }

// remember stores an answer. It drops the stored answers to requests that this launch has not met.
func (d *Devcontainer) remember(ids []string, yes bool) error {
	stale := func(id string) bool {
		_, asked := d.answers[id]
		return !asked
	}
	d.consent.Granted, d.consent.Refused = slices.DeleteFunc(d.consent.Granted, stale), slices.DeleteFunc(d.consent.Refused, stale)
	if yes {
		d.consent.Granted = append(d.consent.Granted, ids...)
	} else {
		d.consent.Refused = append(d.consent.Refused, ids...)
	}
	return d.consent.Save()
}

// listAsks never shortens the list, since the user agrees to all of it.
func (d *Devcontainer) listAsks(asks []devcontainer.Ask) {
	for _, ask := range asks {
		d.host.Streams.Detail("- %s", DescribeAsk(ask))
	}
}

// DescribeAsk says what is asked for, and where.
func DescribeAsk(ask devcontainer.Ask) string {
	if strings.HasSuffix(ask.From, ".json") {
		return ask.Text + " (" + ask.Property + ")"
	}
	return ask.Text + " (" + ask.From + ", " + ask.Property + ")"
}

// Granted reports whether a request has consent in this launch.
func (d *Devcontainer) Granted(ask devcontainer.Ask) bool { return d.answers[ask.ID()] }

// LeftOut returns the requests that have no consent. D may be nil.
func (d *Devcontainer) LeftOut() []devcontainer.Ask {
	if d == nil {
		return nil
	}
	return lists.Filter(d.Asks, func(ask devcontainer.Ask) bool { return !d.Granted(ask) })
}

// LastingGrants are the ids of the requests that a container made now would keep. D may be nil.
func (d *Devcontainer) LastingGrants() []string {
	if d == nil {
		return nil
	}
	return lists.Map(lists.Filter(d.Asks, func(ask devcontainer.Ask) bool { return ask.Lasting && d.Granted(ask) }), devcontainer.Ask.ID)
}

// SayLeftOut warns of the requests that have no consent. D may be nil.
func (d *Devcontainer) SayLeftOut() {
	asks := d.LeftOut()
	if len(asks) == 0 {
		return
	}
	if d.Options.NoHostAccess {
		d.host.Streams.Warn("some settings are left out under --safe, so the devcontainer may not:")
	} else {
		d.host.Streams.Warn("some settings are left out for lack of consent (--trust-devcontainer gives it), so the devcontainer may not:")
	}
	d.listAsks(asks)
}

// CheckKeptConsent refuses to start a kept container that has more than the user now allows.
// Current is the devcontainer of the launch, or nil.
func CheckKeptConsent(b *box.Box, current *Devcontainer) error {
	kept := b.Record.Container
	if len(kept.Granted) == 0 {
		return nil
	}
	consent, err := trust.LoadConsent(b.Host.Dirs.State, kept.Devcontainer)
	if err != nil {
		return err
	}
	deniedNow := current != nil && slices.ContainsFunc(kept.Granted, func(id string) bool {
		yes, asked := current.answers[id]
		return asked && !yes
	})
	if stands, _ := consent.Answer(kept.Granted); stands && !deniedNow {
		return nil
	}
	return ui.Fail("box %s has a kept container with access to this machine that no longer has your consent", b.Record.Name).
		Hint("launch it with --trust-devcontainer, or " + box.RebuildHint)
}
