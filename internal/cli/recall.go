package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// forOneLaunch are the flags that a box does not remember.
var forOneLaunch = strings.Fields(`rebuild refresh-cache use-stash from detach fresh no-setup learn json dry-run verbose prompt prompt-file
	trust-devcontainer trust-allowlist trust-project trust-mcp from-pr`)

// lastLaunch returns the flags that the box will remember from this command. It leaves out the default-flags files, which every
// launch reads again.
func (a *app) lastLaunch() *state.LastLaunch {
	last := &state.LastLaunch{Variables: storable(a.layers.environment)}
	own := effective(slices.Concat(a.layers.environment, a.layers.given))
	last.Flags = storable(own)
	for _, given := range lists.Filter(own, hasEnvValue) {
		name, _, _ := strings.Cut(given.value, "=")
		last.Unstored = append(last.Unstored, name)
	}
	return last
}

// hasEnvValue is true for --env NAME=VALUE, whose value may be a secret.
func hasEnvValue(given assignment) bool {
	return given.flag.Name == "env" && strings.Contains(given.value, "=")
}

// storable returns the assignments that a box may remember, written as flags.
func storable(assignments []assignment) []string {
	return lists.Map(lists.Filter(assignments, func(given assignment) bool {
		return !slices.Contains(forOneLaunch, given.flag.Name) && !hasEnvValue(given)
	}), assignment.spelling)
}

// newVariables returns the flags from variables that were not set at a box's last launch. They override the flags that the box remembers.
func (a *app) newVariables(memory *launcher.Memory) ([]string, error) {
	start := child(newParser(&grammar{}, []string{"start"}).Model.Node, "start")
	now, err := flagsOf(start).layered().fromEnvironment()
	if memory.Task {
		now = harmlessOf(now, harmlessDefaults[stagedAgent])
	}
	return lists.Without(storable(now), memory.Variables), err
}

// isBare reports whether the command line names nothing but a branch, and perhaps these flags.
func (a *app) isBare(apartFrom ...string) bool {
	apartFrom = append(apartFrom, "verbose", "dry-run")
	return len(a.tail) == 0 && !slices.ContainsFunc(a.assignments, func(given assignment) bool {
		return given.origin == commandLine && !slices.Contains(apartFrom, given.flag.Name)
	})
}

// requestAsBefore returns the request that launches a box with the settings that it remembers.
// It sets l.Dir to the folder of that launch.
func (a *app) requestAsBefore(ctx context.Context, l *launcher.Launcher, memory *launcher.Memory, more ...string) (launcher.Request, error) {
	parser := newParser(&grammar{}, []string{"start"})
	again := &app{Streams: a.Streams, dirs: a.dirs, model: parser.Model.Node, dir: memory.Dir, consentHandled: a.consentHandled}
	if memory.Task { // a task ran without the user's defaults, so its box does not get them now
		again.rule = taskRule
	}
	variables, err := a.newVariables(memory)
	if err != nil {
		return launcher.Request{}, err
	}
	words, err := again.withDefaults(ctx, child(again.model, "start"), slices.Concat(memory.Flags, variables, []string{"--no-staged"}, more))
	if err != nil {
		return launcher.Request{}, err
	}
	parsed, err := parser.Parse(append([]string{"start"}, words...))
	if err != nil {
		return launcher.Request{}, ui.Fail("box %s remembers flags that cannot be read: %w", memory.Name, err).
			Hint("launch it without them: `agentbox start %s --fresh`", ui.Quote(memory.Name))
	}
	command, _ := parsed.Selected().Target.Addr().Interface().(*startCmd)
	request := command.Flags.request()
	request.Name, request.NoUserSettings, l.Dir = memory.Name, memory.Task, memory.Dir
	if len(memory.Unstored) > 0 {
		a.Warn("the last launch set %s with --env NAME=VALUE; agentbox does not store such values, so this launch lacks them",
			strings.Join(memory.Unstored, ", "))
	}
	return request, nil
}

// returnTo joins a box's session, or starts the box again as it was. From the new request it takes only the prompt and, if there
// is a prompt, --detach.
func (a *app) returnTo(ctx context.Context, l *launcher.Launcher, memory *launcher.Memory, now launcher.Request) error {
	variables, err := a.newVariables(memory)
	if err != nil {
		return err
	}
	// A new variable may ask for other settings than the running session has. Launch compares the two, so it handles that case.
	if memory.Live && !l.DryRun && len(variables) == 0 {
		if now.Prompt != "" {
			if err := l.Send(ctx, memory.ID, now.Prompt, false); err != nil || now.Detach {
				return err
			}
		}
		a.Say("joining the running session of box %s", memory.Name)
		a.status, err = l.Attach(ctx, memory.ID)
		return err
	}
	request, err := a.requestAsBefore(ctx, l, memory)
	if err != nil {
		return err
	}
	request.Returning = true
	if now.Prompt != "" {
		request.Prompt, request.Detach, request.NoAutostart = now.Prompt, now.Detach, false
	}
	if l.DryRun {
		return a.showPlan(ctx, l, request, false)
	}
	a.status, err = l.Launch(ctx, request)
	return err
}

// These flags override the user's defaults when a command other than start has to start a box.
var (
	withoutSideEffects = []string{"--no-use-stash", "--no-rebuild", "--no-refresh-cache"}
	forOneCommand      = append([]string{"--no-autostart", "--no-detach"}, withoutSideEffects...)
	forPrompt          = append([]string{"--autostart", "--detach"}, withoutSideEffects...)
)

// relauncher implements launcher.CommandLine. It works on copies of the launcher, since requestAsBefore changes a launcher's folder.
type relauncher struct {
	app      *app
	launcher launcher.Launcher
}

func (a *app) relauncher(l *launcher.Launcher) relauncher { return relauncher{app: a, launcher: *l} }

func (r relauncher) Request(ctx context.Context, memory *launcher.Memory) (launcher.Request, error) {
	return r.app.requestAsBefore(ctx, &r.launcher, memory, forOneCommand...)
}

func (r relauncher) Send(ctx context.Context, name, prompt string) error {
	return r.app.send(ctx, &r.launcher, name, prompt, false)
}

// execute runs a command in a box. It starts a box whose session has ended, for that command alone.
func (a *app) execute(ctx context.Context, l *launcher.Launcher, name string, execution launcher.Execution) (err error) {
	a.status, err = l.Execute(ctx, name, execution)
	memory := launcher.EndedBox(err)
	if memory == nil {
		return err
	}
	request, err := a.requestAsBefore(ctx, l, memory, forOneCommand...)
	if err != nil {
		return err
	}
	request.Args, request.StartIn, request.Env = execution.Command, execution.Dir, append(request.Env, execution.Env...)
	if relative, inside := disk.Within(memory.Workspace, disk.Real(execution.Dir)); inside && filepath.IsAbs(execution.Dir) {
		request.StartIn = relative
	}
	if len(request.Args) == 0 {
		request.Args = []string{"bash", "-c", execution.Script}
	}
	if l.DryRun {
		a.Say("would start box %s, and run in it: %s", memory.Name, ui.Quote(request.Args...))
		return nil
	}
	a.status, err = l.Launch(ctx, request)
	return err
}
