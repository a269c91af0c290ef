package plan

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/keeper"
	"agentbox/internal/link"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
)

// planKeeper puts an agent on a terminal, and any detached command but a shell, under a keeper. It comes after the command and the link.
func (p *planner) planKeeper() error {
	s, o := p.spec, p.observed
	command := s.Command
	isWanted := command.StartsAgent || command.Detach && !isShell(p.plan.Command) && command.Purpose != state.Idle
	hasKeeper := isWanted && o.Decision.Terminal && linkVersion(o) >= link.KeeperVersion
	if command.Prompt != "" && !hasKeeper && o.Decision.Action != Join {
		return p.refusePrompt()
	}
	if !hasKeeper {
		return nil
	}
	request := keeper.Session{Box: s.Box.Name, Prompt: command.Prompt, Detached: command.Detach, Task: command.Task != nil}
	if command.StartsAgent {
		request.Agent, request.ArgCount = &s.Agent.Agent, len(p.plan.FullCommand)-1
	}
	content, err := json.Marshal(request)
	// A VM's file sharing may serve the old content of a name.
	p.plan.keeperFile = session.InboxFile{Name: path.Join(mailbox.KeeperFolder, disk.HashName(string(content))), Content: content}
	p.plan.link.Keeper = &supervisor.Keeper{
		Box: p.plan.Box, Agent: command.StartsAgent, Task: request.Task, Prompted: command.Prompt != "", Notify: s.Notify,
		Silent: command.StartsAgent && s.Agent.Hooks == "" && s.Agent.Screen.Input == "",
	}
	return err
}

func (p *planner) refusePrompt() error {
	switch o := p.observed; {
	case !o.Decision.Terminal && !o.Decision.Reuses():
		return ui.Usage("--prompt starts the agent on its own screen, and there is no terminal").Hint("add --detach")
	case o.Decision.Reuses():
		return ui.Fail("the kept container cannot take --prompt").Hint(box.RebuildHint)
	default:
		return o.GuestErr
	}
}

// isShell is true for a shell that reads commands from its terminal. Such a shell ignores the signal by which a keeper would stop it.
func isShell(command []string) bool {
	hasScript := slices.ContainsFunc(command[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "fish"}, path.Base(command[0])) && !hasScript
}

// keeperCommand goes before the session's command. It is nil without a keeper.
func (p Plan) keeperCommand() []string {
	if p.link.Keeper == nil {
		return nil
	}
	return slices.Concat(p.link.Guest, []string{"keep", path.Join(mailbox.Inbox, p.keeperFile.Name)})
}
