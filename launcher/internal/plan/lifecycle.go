package plan

import (
	"fmt"
	"path/filepath"
	"slices"

	"agentbox/devcontainer"
	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/mailbox"
)

// planLifecycle writes the devcontainer's settings for lifecycle.sh, which explains them.
func (p *planner) planLifecycle(lateEnv []devcontainer.Variable) {
	d, facts, user, flag := p.dev, p.devFacts, p.observed.User, mailbox.Flag
	if d == nil {
		return
	}
	script := &devsetup.Script{}
	script.Line("agentbox_uid=%d agentbox_gid=%d agentbox_rooted=%s agentbox_kept=%s agentbox_odd_runtime=%s agentbox_init=%s",
		user.UID, user.GID, flag(facts.Root), flag(p.plan.Keep), flag(p.plan.OCIRuntime != ""), flag(d.Init))
	script.Line("agentbox_starter_uid=%d agentbox_starter_gid=%d agentbox_starter_home=%s",
		facts.Starter.UID, facts.Starter.GID, ui.Quote(facts.StarterHome))
	script.Line("agentbox_rights=(%s)", ui.Quote(rootRights...))
	script.Line("agentbox_folder=%s agentbox_shell=%s agentbox_probe=%s", ui.Quote(d.WorkspaceFolder), ui.Quote(facts.Shell), d.ProbeFlags)
	script.Line("agentbox_writable=(%s) agentbox_in_group_0=%s", ui.Quote(p.writableFolders()...), flag(slices.Contains(p.plan.Groups, 0)))
	script.Line("agentbox_container_env() { agentbox_list=(%s); }", script.Assignments(lateEnv))
	script.Line("agentbox_remote_env() { agentbox_list=(%s); }", script.Assignments(d.RemoteEnv))
	script.Line("agentbox_entrypoints() { agentbox_list=(%s) agentbox_own_command=(%s); }",
		script.Words(d.Entrypoints), script.Words(p.ownCommandTexts()))
	script.Line("agentbox_steps() {\n\t:")
	for i, key := range d.StepKeys() {
		p.addStep(script, key, d.Lifecycle[i])
	}
	script.Line("}")
	// With any of these, the shell's start-up files could change without the image changing.
	if !p.plan.Keep && len(p.spec.Container.Mounts)+len(d.Mounts)+len(d.Lifecycle)+len(d.Entrypoints) == 0 {
		key := append([]string{p.observed.Image.Tag, p.observed.Image.Facts.SourceID, script.String()}, p.plan.Spec.Env...)
		script.Line("agentbox_plain=%s", mailbox.Outbox+"/"+mailbox.PlainPrefix+disk.HashName(key...))
	}
	if n := p.spec.Network; n != nil {
		for i, value := range script.Secrets {
			script.Secrets[i] = n.HideSecrets(value)
		}
	}
	p.plan.devScript = script
}

// writableFolders lists the box's own folders that its user must be able to write.
func (p *planner) writableFolders() (targets []string) {
	for _, mount := range p.layout.Mounts {
		if mount.Type == "" && !mount.ReadOnly && !p.isUsersMount(mount) && mount.Target != mailbox.Outbox && mount.Target != backend.UsualSocket {
			targets = append(targets, mount.Target)
		}
	}
	return append(targets, p.devFacts.Home)
}

// ownCommandTexts treats the words as secrets if compose may have put the host's variables in them.
func (p *planner) ownCommandTexts() (texts []devcontainer.Text) {
	for _, word := range p.ownCommand() {
		piece := devcontainer.Piece{Value: word}
		if p.dev.Compose != nil && len(p.dev.Compose.Env) > 0 {
			piece.Secret = "(from the compose file)"
		}
		texts = append(texts, devcontainer.Text{piece})
	}
	return texts
}

func (p *planner) addStep(script *devsetup.Script, key string, step devcontainer.Step) {
	name, commands := step.Stage, ""
	if step.From != p.dev.File.Name {
		name += " of " + step.From
	}
	for _, command := range step.Commands {
		commands += fmt.Sprintf(" %s %d %s", ui.Quote(ui.EscapeLine(command.Title)), len(command.Words), script.Words(command.Words))
	}
	when := "start"
	if step.Once {
		when = "create"
	} else if step.Stage == "postAttachCommand" {
		when = "attach"
	}
	script.Line("\t\"$1\" %s %s %s%s || return", key, when, ui.Quote(mailbox.Flag(step.Awaited), ui.EscapeLine(name)), commands)
}

// dueSteps returns the lifecycle steps that the entry script is going to run.
func dueSteps(o Observed) (due []devcontainer.Step) {
	d := o.Devcontainer
	if d == nil || d.Options.SkipLifecycle {
		return nil
	}
	keepsMarks := o.Decision.Reuses() && !o.Snapshot.New
	for i, key := range d.StepKeys() {
		if !keepsMarks || !d.Lifecycle[i].Once || !o.Files.Exists(filepath.Join(o.Folder.Outbox(), mailbox.DonePrefix+key)) {
			due = append(due, d.Lifecycle[i])
		}
	}
	return due
}
