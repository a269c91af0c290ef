package launcher

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

//go:embed lifecycle.sh
var lifecycleScript []byte

// Marks in the outbox: a step has succeeded, a step has been found to run on, and the user's shell
// sets no variable in a new container. The last two outlast the container.
const (
	donePrefix    = "done."
	lingersPrefix = "lingers."
	plainPrefix   = "plain."
)

// script is shell text that holds no secret. It refers to them by variables.
type script struct {
	text    strings.Builder
	secrets []string
}

func secretName(index int) string { return "agentbox_secret_" + strconv.Itoa(index) }

func (s *script) line(format string, args ...any) { fmt.Fprintf(&s.text, format+"\n", args...) }

func (s *script) word(text devcontainer.Text) string {
	word := ""
	for _, piece := range text {
		switch {
		case piece.Secret != "":
			word += `"${` + secretName(len(s.secrets)) + `}"`
			s.secrets = append(s.secrets, piece.Value)
		case config.IsVariableName(piece.Variable):
			word += `"${` + piece.Variable + `-"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(piece.Value) + `"}"`
		case piece.Value != "":
			word += ui.Quote(piece.Value)
		}
	}
	if word == "" {
		return "''"
	}
	return word
}

func (s *script) words(texts []devcontainer.Text) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = s.word(text)
	}
	return strings.Join(words, " ")
}

// assignments are NAME=VALUE, or a bare NAME to unset.
func (s *script) assignments(variables []devcontainer.Variable) string {
	var words []string
	for _, variable := range variables {
		switch {
		case !config.IsVariableName(variable.Name):
		case variable.Unset:
			words = append(words, variable.Name)
		default:
			words = append(words, variable.Name+"="+s.word(variable.Value))
		}
	}
	return strings.Join(words, " ")
}

// planScript writes the devcontainer's settings for lifecycle.sh, which explains them.
func (p *planner) planScript(lateEnv []devcontainer.Variable) {
	d, facts, s := p.dev, p.devFacts(), &script{}
	hostMounts := p.hostMounts()
	var writable []string
	for _, mount := range p.plan.Mounts {
		usersOwn := slices.ContainsFunc(hostMounts, func(m config.Mount) bool { return m.Source == mount.Source })
		if mount.Type == "" && !mount.ReadOnly && !usersOwn && mount.Target != boxOutbox && mount.Target != usualSocket {
			writable = append(writable, mount.Target)
		}
	}
	s.line("agentbox_uid=%d agentbox_gid=%d agentbox_rooted=%s agentbox_kept=%s agentbox_odd_runtime=%s agentbox_init=%s",
		p.user.UID, p.user.GID, onOff(facts.Root), onOff(p.plan.Keep), onOff(p.OCIRuntime != ""), onOff(d.Init))
	s.line("agentbox_starter_uid=%d agentbox_starter_gid=%d agentbox_starter_home=%s", facts.Starter.UID, facts.Starter.GID, ui.Quote(facts.StarterHome))
	s.line("agentbox_rights=(%s)", ui.Quote(rootRights...))
	s.line("agentbox_folder=%s agentbox_shell=%s agentbox_probe=%s", ui.Quote(d.WorkspaceFolder), ui.Quote(facts.Shell), d.ProbeFlags)
	s.line("agentbox_writable=(%s) agentbox_in_group_0=%s", ui.Quote(append(writable, facts.Home)...), onOff(slices.Contains(p.plan.Groups, 0)))
	s.line("agentbox_container_env() { agentbox_list=(%s); }", s.assignments(lateEnv))
	s.line("agentbox_remote_env() { agentbox_list=(%s); }", s.assignments(d.RemoteEnv))
	var own []devcontainer.Text
	for _, word := range p.ownCommand() {
		piece := devcontainer.Piece{Value: word}
		if d.Compose != nil && len(d.Compose.Env) > 0 {
			piece.Secret = "(from the compose file)"
		}
		own = append(own, devcontainer.Text{piece})
	}
	s.line("agentbox_entrypoints() { agentbox_list=(%s) agentbox_own_command=(%s); }", s.words(d.Entrypoints), s.words(own))
	s.line("agentbox_steps() {\n\t:")
	for i, key := range d.stepKeys() {
		step := d.Lifecycle[i]
		name, commands := step.Stage, ""
		if step.From != d.file.Name {
			name += " of " + step.From
		}
		for _, command := range step.Commands {
			commands += fmt.Sprintf(" %s %d %s", ui.Quote(ui.EscapeLine(command.Title)), len(command.Words), s.words(command.Words))
		}
		when := "start"
		if step.Once {
			when = "create"
		} else if step.Stage == "postAttachCommand" {
			when = "attach"
		}
		s.line("\t\"$1\" %s %s %s%s || return", key, when, ui.Quote(onOff(step.Awaited), ui.EscapeLine(name)), commands)
	}
	s.line("}")
	if !p.plan.Keep && len(hostMounts)+len(d.Mounts)+len(d.Lifecycle)+len(d.Entrypoints) == 0 { // else the shell's files can change
		s.line("agentbox_plain=%s", boxOutbox+"/"+plainPrefix+disk.HashName(append([]string{p.image.Tag, p.image.Facts.SourceID, s.text.String()}, p.plan.Spec.Env...)...))
	}
	if p.net != nil {
		for i, value := range s.secrets {
			s.secrets[i] = p.net.hide(value)
		}
	}
	p.plan.devScript, p.plan.devSecrets = s.text.String(), s.secrets
}

// stepKeys names the marks of each lifecycle step. An edited step has a new key.
func (d *dev) stepKeys() (keys []string) {
	seen := map[string]int{}
	for _, step := range d.Lifecycle {
		parts := []string{step.Stage, step.From}
		for _, command := range step.Commands {
			parts = append(parts, command.Title)
		}
		id := disk.HashName(parts...)
		seen[id]++
		keys = append(keys, id+"-"+strconv.Itoa(seen[id]))
	}
	return keys
}

// ownCommand is what the container would run if agentbox did not start it.
func (p *planner) ownCommand() []string {
	if !p.dev.KeepsCommand {
		return nil
	}
	entrypoint, command := p.devFacts().Entrypoint, p.devFacts().Cmd
	if service := p.dev.Compose; service != nil && service.Entrypoint != nil {
		entrypoint, command = service.Entrypoint, service.Command
	} else if service != nil && service.Command != nil {
		command = service.Command
	}
	return slices.Concat(entrypoint, command)
}

// furnishDevcontainer leaves the scripts in the inbox, or takes away those of an earlier launch.
func (b *box) furnishDevcontainer(plan Plan) error {
	settings := filepath.Join(b.folder.Inbox(), "devcontainer.sh")
	if plan.devScript != "" {
		return errors.Join(disk.WriteIfChanged(filepath.Join(b.folder.Inbox(), "lifecycle.sh"), lifecycleScript), disk.WriteIfChanged(settings, []byte(plan.devScript)))
	}
	if err := os.Remove(settings); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// clearOutbox removes the outbox's files whose names doomed selects.
func (b *box) clearOutbox(doomed func(name string) bool) error {
	var errs []error
	for _, path := range disk.List(b.folder.Outbox()) {
		if doomed(filepath.Base(path)) {
			errs = append(errs, disk.RemoveAll(path))
		}
	}
	return errors.Join(errs...)
}
