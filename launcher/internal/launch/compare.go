package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
)

// compareSettings refuses a launch that would silently lose a setting by using the box's session or kept container.
func (a *launch) compareSettings() error {
	b, decision := a.box, a.decide()
	if decision.MakesContainer() || a.spec.Command.Purpose == state.Idle {
		return nil
	}
	joins := decision.Action == plan.Join
	if err := session.CheckKeptPlace(b); err != nil && !joins {
		return err
	}
	lines, name := strings.Join(differences(a.settings(joins)), "\n"), ui.Quote(b.Record.Name)
	switch {
	case joins && !a.spec.Command.Detach && !b.Streams.Interactive() && !a.Host.DryRun:
		return ui.Fail("box %s is already running, and joining it needs a terminal%s", b.Record.Name, strings.TrimRight("\n"+lines, "\n")).
			Hint("run a command in it with `agentbox exec %s -- COMMAND`", name)
	case lines == "":
		return nil
	case joins:
		return ui.Fail("box %s is running with different settings:\n%s", b.Record.Name, lines).
			Hint("join it as it is with `agentbox attach %[1]s`, use `agentbox exec %[1]s -- COMMAND`, or end it with `agentbox stop %[1]s`", name)
	}
	return ui.Fail("box %s has a kept container with different settings:\n%s", b.Record.Name, lines).
		Hint("launch it with those settings, or " + box.RebuildHint)
}

// settings returns those of the box's container, and of its session if the launch joins that, and those that the launch wants.
func (a *launch) settings(joins bool) (has, wanted []state.Setting) {
	record, s := a.box.Record, a.spec
	has, wanted = slices.Clone(record.Container.Settings), s.Remembered.Container(a.source.Name())
	if path := record.Container.Devcontainer; path != "" && path == a.dev.Path() { // reviewKeptDevcontainer compares the images
		notImage := func(setting state.Setting) bool { return setting.Name != spec.ImageSetting }
		has, wanted = lists.Filter(has, notImage), lists.Filter(wanted, notImage)
	}
	if s.Container.Backend != "" {
		has = append(has, state.Setting{Name: "engine", Value: record.Engine})
		wanted = append(wanted, state.Setting{Name: "engine", Value: s.Container.Backend})
	}
	if !joins {
		return has, wanted
	}
	if s.Container.Keep && !record.Container.Keep {
		wanted = append(wanted, state.Setting{Name: "--keep-container", Value: mailbox.Flag(true)})
	}
	return append(has, record.Session.Settings...), append(wanted, s.Remembered.Session...)
}

// differences describes each setting that the box has and the launch lacks, or the reverse.
func differences(has, wanted []state.Setting) []string {
	value := func(settings []state.Setting, name string) string {
		if i := slices.IndexFunc(settings, func(setting state.Setting) bool { return setting.Name == name }); i >= 0 {
			return settings[i].Value
		}
		return ""
	}
	var lines []string
	for _, setting := range slices.Concat(has, wanted) {
		old, current := value(has, setting.Name), value(wanted, setting.Name)
		line := fmt.Sprintf("%s: the box has %s, this launch has %s", setting.Name, cmp.Or(old, "the default"), cmp.Or(current, "the default"))
		if old != current && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// offerReplacement asks whether to replace a container that does not fit, and that is kept only for its create-time commands.
// The user never asked to keep that container, and --rebuild would also throw the image's layers away.
// It returns misfit, which may be nil, unless the user agrees.
func (a *launch) offerReplacement(ctx context.Context, misfit error) error {
	streams := a.box.Streams
	if misfit == nil || !a.decide().Reuses() || !a.box.StaysStopped() || a.Host.DryRun || !streams.CanAsk() {
		return misfit
	}
	streams.Say("%v", misfit)
	const question = "replace the container? Its files outside the project are lost, and the create-time commands run again."
	answer, err := streams.Choose(ctx, question, "no", "yes")
	if err == nil && answer != "yes" {
		return misfit
	}
	a.admission.ReplaceContainer = answer == "yes"
	return err
}

// reviewKeptDevcontainer compares a kept container with the devcontainer as it is now.
// Replaced is true if the session gets a new container after all.
func (a *launch) reviewKeptDevcontainer(ctx context.Context) (replaced bool, err error) {
	b := a.box
	if !a.decide().Reuses() || b.Record.Container.Devcontainer == "" {
		return false, nil
	}
	misfit := errors.Join(devsetup.CheckKeptConsent(b, a.dev), session.CheckKeptPaths(b))
	if a.dev == nil {
		misfit = ui.Fail("box %s has a kept container that was made from %s", b.Record.Name, b.Record.Container.Devcontainer).Hint(box.RebuildHint)
	} else {
		a.outdated = a.dev.Fingerprint(a.wantedTag) != b.Record.Container.Fingerprint
	}
	if misfit == nil && !a.outdated {
		return false, nil
	}
	// The container may have been only assumed.
	if err := a.settleBackend(ctx); err != nil || !a.decide().Reuses() {
		return err == nil, err
	}
	changed := ui.Fail("the devcontainer has changed since this box's container was made")
	switch err := a.offerReplacement(ctx, cmp.Or[error](misfit, changed)); {
	case err == nil:
		return true, a.settleBackend(ctx)
	case errors.Is(err, changed):
		a.messages.Note("%v, and the box goes on with that container; --rebuild replaces it", changed)
		return false, nil
	default:
		return false, err
	}
}
