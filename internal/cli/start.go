package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/kube"
	"agentbox/internal/lists"
	"agentbox/internal/staged"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type startCmd struct {
	Branch string       `arg:"" optional:"" complete:"branches" help:"the branch to create or reuse; agentbox-YYYY-MM-DD if left out"`
	Flags  sessionFlags `embed:""`
	FromPR *int         `group:"branch" name:"from-pr" placeholder:"N" help:"start a new branch from pull request N; its name is pr-N unless you give BRANCH"`
	JSON   bool         `group:"session" help:"with --dry-run, print the plan as JSON"`
}

func (startCmd) description() string {
	return "agentbox makes the branch and its worktree if they are missing, and starts the agent in a container. The three together are " +
		"called a box. The agent's commits appear on the branch in your repository. Arguments after -- go to the agent unchanged.\nTo " +
		"leave the agent running, close the terminal or press " + tty.DetachKeys + ". Run `agentbox BRANCH` again to return to it.\nTo set defaults for " +
		"these flags, run `agentbox config edit`. Every switch has an opposite that overrides such a default, as --no-ssh does for --ssh, " +
		"and --autostart for --no-autostart."
}

func (startCmd) Help() string {
	return `agentbox fix-login
agentbox fix-login --safe --dangerously-skip-permissions
agentbox fix-login --prompt "Fix the login test" --detach
agentbox fix-login --agent codex -- exec "make the tests pass"
agentbox fix-login --agent none -- npm test`
}

func (c *startCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	request, err := c.request(ctx, a, l)
	if err != nil {
		return err
	}
	isBare := a.Interactive() && a.isBare()
	hasOnlyPrompt := request.Prompt != "" && a.isBare("prompt", "prompt-file", "detach")
	if (isBare || hasOnlyPrompt) && c.Branch != "" && !c.Flags.Fresh && !c.Flags.Staged && !c.Flags.NoGitWorktree {
		memory, err := l.Recall(ctx, c.Branch)
		if err != nil {
			return err
		}
		if memory != nil {
			return a.returnTo(ctx, l, memory, request)
		}
		if isBare && !l.DryRun {
			if err := a.confirmBranch(ctx, c.Branch); err != nil {
				return err
			}
		}
	}
	switch {
	case l.DryRun:
		return a.showPlan(ctx, l, request, c.JSON)
	case c.JSON:
		return ui.Usage("--json needs --dry-run").Hint("to get JSON from the agent, give it its own flag after --")
	case request.Staging != nil:
		a.status, err = staged.Session(ctx, l, request)
	default:
		if a.Interactive() && !request.InPlace {
			a.suggestProjectFiles(ctx, l)
		}
		a.status, err = l.Launch(ctx, request)
	}
	return err
}

func (c *startCmd) request(ctx context.Context, a *app, l *launcher.Launcher) (request launcher.Request, err error) {
	if c.Flags.PromptFile != "" || c.Flags.Prompt != "" && !c.Flags.Staged {
		if c.Flags.Prompt, err = a.readPrompt(c.Flags.Prompt, c.Flags.PromptFile); err != nil {
			return request, err
		}
		a.returnToTerminal()
		l.Streams = a.Streams
	}
	request = c.Flags.request()
	request.Name = c.Branch
	request.Args = a.tail
	if request.Staging == nil {
		request.LastLaunch, request.Prompt = a.lastLaunch(), c.Flags.Prompt
	}
	if c.FromPR != nil {
		return c.fromPullRequest(ctx, a, l, request)
	}
	return request, nil
}

func (c *startCmd) fromPullRequest(ctx context.Context, a *app, l *launcher.Launcher, request launcher.Request) (launcher.Request, error) {
	switch {
	case *c.FromPR <= 0:
		return request, ui.Usage("--from-pr takes the number of a pull request").Hint("the number is at the end of the pull request's URL")
	case a.given("from") != "":
		return request, ui.Usage("--from and --from-pr both say where the branch starts").Hint("give one of them")
	case request.InPlace || request.Staging != nil:
		return request, ui.Usage("--from-pr needs a worktree of its own").Hint("leave out --no-git-worktree and --staged")
	}
	return l.FromPullRequest(ctx, *c.FromPR, request)
}

// returnToTerminal makes the terminal the session's input, after a prompt has been read from a pipe.
func (a *app) returnToTerminal() {
	if a.ToTerminal() && !a.FromTerminal() {
		// macOS cannot poll a descriptor for /dev/tty. Standard output is the same terminal, and is also open for reading.
		a.In = a.Out
	}
}

func (a *app) showPlan(ctx context.Context, l *launcher.Launcher, request launcher.Request, asJSON bool) error {
	plan, err := l.Plan(ctx, request)
	if err != nil {
		return err
	}
	return a.presentPlan(plan, asJSON)
}

func (a *app) presentPlan(plan launcher.Plan, asJSON bool) error {
	if asJSON {
		return ui.JSON(a.Streams, plan)
	}
	var rows labelled
	add := rows.add
	var mounts, variables []string
	for _, mount := range plan.Mounts {
		text := fmt.Sprintf("%s <- %s", mount.Target, strings.TrimSpace(mount.Type+" "+mount.Source))
		if mount.ReadOnly {
			text += " (read-only)"
		}
		mounts = append(mounts, text)
	}
	for _, variable := range plan.Env {
		variables = append(variables, variable.Name)
	}
	add("box", plan.Box.Name)
	add("workspace", plan.Box.Workspace)
	add("container", plan.Name+" on "+kube.Readable(plan.Engine))
	add("image", plan.Image+" from "+plan.ImageSource.Name())
	add("network", plan.Net)
	add("command", ui.Quote(plan.Command...))
	if len(variables) > 0 {
		add("variables", strings.Join(slices.Compact(slices.Sorted(slices.Values(variables))), " "))
	}
	add("mounts", mounts...)
	add("masked", plan.Masked...)
	add("services", lists.Map(plan.Services, func(s launcher.Service) string { return s.Name + " in " + s.Container })...)
	add("would", plan.Steps...)
	add("notes", plan.Notes...)
	add("warnings", plan.Warnings...)
	add("engine call", ui.Quote(plan.EngineCommand...))
	return a.Table(rows)
}
