package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/image"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
)

// checkArchitecture refuses an agent in an emulated image, since the agent is installed for the backend's own architecture.
func (p *planner) checkArchitecture() error {
	o, of := p.observed, p.spec.Agent
	if o.Image.Facts.ForeignArch == "" || of.Binary == "" {
		return nil
	}
	return ui.Fail("the image %s is for %s, and %s is installed for %s, which is what %s runs on",
		o.Source.Name(), o.Image.Facts.ForeignArch, of.Name, o.Capabilities.Platform, o.BackendName).
		Hint("choose an image for %s, or add --agent none to use this one under emulation", o.Capabilities.Platform)
}

func (p *planner) planCommand() {
	command, of := p.spec.Command, p.spec.Agent
	serverArgs, arguments := p.giveServers(), command.Args
	if command.StartsAgent && command.Task == nil { // in a task, the guest adds the agent's flags
		arguments = of.Arguments(command.SkipPermissions, command.Args)
	}
	if command.StartsAgent && of.NeedsNode {
		p.plan.interpreter = image.Node
	}
	p.plan.Command = p.commandWith(serverArgs, arguments)
	p.plan.FullCommand = p.plan.Command
	if command.StartsAgent {
		p.plan.FullCommand = p.commandWith(serverArgs, p.giveGitNote(arguments))
	}
	if command.Task != nil { // the driver has taken it over
		p.plan.interpreter = ""
	}
}

// commandWith returns the session's command for the agent's arguments or, without an agent, for the user's words.
func (p *planner) commandWith(serverArgs, arguments []string) []string {
	command, of := p.spec.Command, p.spec.Agent
	words := arguments
	switch {
	case command.StartsAgent:
		words = slices.Concat([]string{cmp.Or(p.observed.Install.Program, of.Binary)}, serverArgs, arguments)
		if command.Resume {
			words = append(words, of.ResumeArgs...)
		}
	case len(words) == 0:
		words = []string{"bash"}
	}
	if command.Task == nil {
		return words
	}
	driver := []string{"task", path.Join(mailbox.Inbox, mailbox.TaskFile), mailbox.Outbox, p.plan.interpreter}
	return slices.Concat(p.observed.Guest.Command(mailbox.Guest), driver, words)
}

// noteReturn says in one line that the box starts as it did before.
func (p *planner) noteReturn() {
	last := p.observed.Record
	if !p.spec.Remembered.Returning || last == nil {
		return
	}
	settings, conversation := "its last settings", ""
	if last.LastLaunch != nil && len(last.LastLaunch.Flags) > 0 {
		settings = ui.Quote(last.LastLaunch.Flags...)
	}
	if p.spec.Command.Resume {
		conversation = ", and continuing its conversation"
	}
	p.messages.Note("starting box %s again with %s%s; --fresh starts anew", last.Name, settings, conversation)
}

// pollingEnv makes the usual file watchers poll: those of Vite and nodemon, webpack and Next.js, tsc, and uvicorn.
var pollingEnv = []string{
	"CHOKIDAR_USEPOLLING=1", "WATCHPACK_POLLING=true", "TSC_WATCHFILE=DynamicPriorityPolling", "WATCHFILES_FORCE_POLLING=true",
}

// planEnv sets the variables that are no secret. They belong to the container, so the engine's own exec has them too.
func (p *planner) planEnv() {
	s := p.spec
	env := []string{"HOME=" + p.devFacts.Home}
	if !s.Policy.NoHostDetails {
		env = append(env, "TZ="+s.Host.TimeZone)
	}
	for _, entry := range s.Agent.Env {
		name, value, _ := strings.Cut(entry, "=")
		env = append(env, name+"="+p.layout.Place(value))
	}
	if s.Policy.Folders != nil && p.dev == nil { // the usual prefix holds the agent, and is read-only
		env = append(env, "NPM_CONFIG_PREFIX="+config.BoxHome+"/.local")
	}
	if p.observed.User.UID == 0 {
		env = append(env, s.Agent.RootEnv...)
	}
	if s.Host.NPMRegistry != "" {
		env = append(env, npmConfigVariable)
	}
	env = append(env, s.Container.Env...)
	if s.Command.WatchesFiles && isFalse(p.observed.Findings.FileEvents) {
		env = append(env, pollingEnv...)
		p.messages.Note("%s passes no file events to a box, so Vite, webpack, nodemon, tsc and uvicorn are told to poll; "+
			"any other watcher needs its own option for that", p.observed.BackendName)
	}
	p.plan.Spec.Env = env
}

// npmConfigVariable makes agentbox's file the lowest layer of npm's settings, so that a project's .npmrc still wins.
const npmConfigVariable = "NPM_CONFIG_GLOBALCONFIG=" + mailbox.Inbox + "/" + mailbox.NPMConfigFile

func isFalse(finding *bool) bool { return finding != nil && !*finding }
