package staged

import (
	"context"
	"errors"
	"path"
	"runtime"
	"slices"
	"strings"

	"agentbox/internal/changes"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// ApplyOptions shape an Apply.
type ApplyOptions struct {
	// Without are paths to leave out, from the project's root.
	Without []string
	// Force overwrites what the user has changed since. Branch commits the change on a new branch instead.
	Force, Branch bool
}

// Outcome is what an Apply did, or would.
type Outcome struct {
	// Applied counts the paths that changed in the project.
	Applied int             `json:"applied"`
	Branch  string          `json:"branch,omitempty"`
	Clashes []changes.Clash `json:"clashes"`
	// Refused are the paths that are never applied.
	Refused []string `json:"refused"`
}

// Apply brings a pending change into the project.
func Apply(ctx context.Context, l *launcher.Launcher, name string, options ApplyOptions) (Outcome, error) {
	nothing := Outcome{Clashes: []changes.Clash{}, Refused: []string{}}
	c, err := open(ctx, l, name)
	if err != nil {
		return nothing, err
	}
	defer c.Close()
	if c.stage().Closed == state.Applied && !c.Kept {
		return nothing, c.Finish(ctx, state.Applied, true)
	}
	if !l.DryRun {
		err = c.Freeze(ctx)
	}
	if err = errors.Join(err, c.read(ctx)); err != nil {
		return nothing, err
	}
	if hosts := c.untrusted(); len(hosts) > 0 {
		return nothing, ui.Fail("this run reached hosts that you have not trusted: %s", strings.Join(ui.Shorten(hosts, 5), ", ")).
			Hint("run `agentbox review %s`, where you can trust them or run the command again without them", c.name())
	}
	for _, name := range options.Without {
		one := changes.NewPathSet([]string{name})
		if !slices.ContainsFunc(c.list, func(change changes.Change) bool { return one.Covering(change.Path) != "" }) {
			return nothing, ui.Usage("--without: %s is not part of the change", path.Clean(name)).
				Hint("`agentbox review %s --list` lists the paths, relative to the project's root", c.name())
		}
	}
	return c.apply(ctx, options)
}

// apply brings the change into the project, or onto a branch. If the change clashes with the user's edits, apply asks what to do.
func (c *change) apply(ctx context.Context, options ApplyOptions) (outcome Outcome, err error) {
	outcome = Outcome{Clashes: []changes.Clash{}, Refused: []string{}}
	chosen := changes.Select(c.list, changes.NewPathSet(options.Without))
	linuxOnly := c.Layer.LinuxOnly(chosen, runtime.GOOS)
	if len(linuxOnly) > 0 {
		chosen = changes.Select(c.list, changes.NewPathSet(slices.Concat(options.Without, linuxOnly)))
		c.l.Streams.Warn("left out %s: the box has put programs for Linux there, which would break yours; "+
			"install the packages on this machine, from the lock file", strings.Join(linuxOnly, ", "))
	}
	// The project may share files only with a layer that no box writes again. An agent's layer may be, if part of this fails.
	how := changes.Options{Overwrite: options.Force, Share: !c.Kept && !c.isSession()}
	if !options.Branch {
		outcome.Applied, outcome.Clashes = c.Layer.Check(chosen, how)
		if c.isSession() && !options.Force {
			outcome.Clashes = append(outcome.Clashes, c.uncommitted(ctx, chosen, outcome.Clashes)...)
		}
	}
	if len(outcome.Clashes) > 0 {
		answer, err := c.askAbout(ctx, outcome.Clashes)
		if err != nil {
			outcome.Applied = 0
			return outcome, err
		}
		how.Overwrite = answer == overwrite
		options.Branch = answer == branch
	}
	outcome.Clashes = append([]changes.Clash{}, outcome.Clashes...)
	switch {
	case options.Branch:
		outcome.Applied = 0
		outcome.Branch, err = c.toBranch(ctx, chosen)
		return outcome, err
	case c.l.DryRun:
		c.l.Streams.Say("would change %s in %s", ui.Count(outcome.Applied, "path"), c.Layer.Project)
		return outcome, nil
	}
	done := c.l.Streams.SayIfSlow("applying the change")
	outcome.Applied, err = c.Layer.Apply(ctx, chosen, how)
	done()
	if clashed, ok := errors.AsType[*changes.ClashError](err); ok {
		outcome.Clashes = clashed.Clashes
		return outcome, c.explainClashes(clashed)
	}
	if err != nil {
		return outcome, ui.Fail("%w", err).Hint("remove the cause, and run `agentbox apply %s`", c.name())
	}
	outcome.Refused = append(c.sayApplied(outcome.Applied, chosen), linuxOnly...)
	return outcome, c.Finish(ctx, state.Applied, true)
}

func (c *change) sayApplied(count int, chosen []changes.Change) (refused []string) {
	streams := c.l.Streams
	if count == 0 {
		streams.Say("nothing to apply")
	} else {
		streams.Say("applied the changes to %s in %s", ui.Count(count, "path"), c.Layer.Project)
	}
	refused = []string{}
	var lines []string
	for _, change := range c.list {
		if change.Refused != "" {
			refused = append(refused, change.Path)
			lines = append(lines, change.Path+": never applied, because "+change.Refused)
		}
	}
	if c.isSession() { // An agent's work is applied without a review, so its findings are shown here.
		_, findings := c.Layer.Sort(chosen)
		for _, finding := range findings {
			if finding.Note != "" {
				lines = append(lines, finding.Path+": "+finding.Note)
			}
		}
	}
	if len(lines) > 0 {
		streams.Warn("check these files:")
		streams.List(lines, 15)
	}
	return refused
}

// The answers to a clash.
const (
	overwrite = "overwrite"
	branch    = "branch"
	pending   = "pending"
)

var errLeftPending = errors.New("the change is still pending")

func clashLines(clashes []changes.Clash) (lines []string) {
	for _, clash := range clashes {
		lines = append(lines, clash.Path+": "+clash.Reason)
	}
	return ui.Shorten(lines, 20)
}

func isFirm(clash changes.Clash) bool { return clash.Firm }

// askAbout returns what to do about clashes, or an error if the change is to stay pending. If the user cannot be asked, an
// agent's work goes onto a branch and a command's change stays pending.
func (c *change) askAbout(ctx context.Context, clashes []changes.Clash) (answer string, err error) {
	streams, answers := c.l.Streams, []string{pending}
	if c.Record.Repository != "" {
		answers = append(answers, branch)
	}
	unasked := !streams.CanAsk() || c.l.DryRun
	if unasked && (!c.isSession() || len(answers) == 1) {
		return "", c.explainClashes(&changes.ClashError{Clashes: clashes})
	}
	if !slices.ContainsFunc(clashes, isFirm) {
		answers = append(answers, overwrite)
	}
	streams.Say("the change clashes with your own edits:")
	streams.List(clashLines(clashes), 21)
	if unasked {
		return branch, nil
	}
	offers := map[string]string{pending: "leave it pending", branch: "put it on a new branch", overwrite: "overwrite your edits"}
	for _, answer := range answers {
		streams.Detail("%-10s %s", answer+":", offers[answer])
	}
	if answer, err = streams.Choose(ctx, "what now?", answers...); err != nil || answer == pending {
		return "", ui.Fail("%w", errLeftPending).Hint("`agentbox apply %[1]s` asks again, and `agentbox discard %[1]s` drops it", c.name())
	}
	return answer, nil
}

func (c *change) explainClashes(clashed *changes.ClashError) error {
	what, fix := "nothing was applied, as the change clashes with the project", "add --force to overwrite, --without PATH to keep yours,"
	if clashed.Partly {
		what = "the change was applied, except for these paths"
	}
	if slices.ContainsFunc(clashed.Clashes, isFirm) {
		fix = "move what is in the way, add --without PATH,"
	}
	return ui.Fail("%s:\n%s", what, strings.Join(clashLines(clashed.Clashes), "\n")).
		Hint("it is still pending: run `agentbox apply %s` and %s or drop it with `agentbox discard %[1]s`", c.name(), fix)
}

// Discard drops a pending change, with its box.
func Discard(ctx context.Context, l *launcher.Launcher, name string) error {
	c, err := open(ctx, l, name)
	if err != nil {
		return err
	}
	defer c.Close()
	what := "the change made by " + ui.Quote(c.stage().Command...)
	if c.isSession() {
		what = "the work of box " + c.Record.Name
	}
	switch {
	case c.stage().Closed == state.Applied:
		l.Streams.Warn("%s had been applied already", what)
	case l.DryRun:
		l.Streams.Say("would discard %s", what)
	default:
		defer l.Streams.Say("discarded %s", what)
	}
	return c.drop(ctx, state.Discarded, false)
}
