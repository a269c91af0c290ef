package launcher

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// argument is how a command that is pasted in the current folder names the box: by its name if that is enough,
// and otherwise by its id.
func (b *box) argument() string {
	own := b.record
	records, _ := b.store().Records()
	hasNamesake := slices.ContainsFunc(records, func(other *state.Record) bool {
		bothStaged := other.Stage != nil && own.Stage != nil // each checkout finds its own
		return other.ID != own.ID && other.Name == own.Name && other.Repository == own.Repository && !bothStaged
	})
	if own.Import == nil && (hasNamesake || !b.isNear()) {
		return own.ID
	}
	return ui.Quote(own.Name)
}

// isNear reports whether the current folder lies in the box's project or workspace.
func (b *box) isNear() bool {
	_, inProject := disk.Within(b.record.Project, b.Dir)
	_, inWorkspace := disk.Within(b.record.Workspace, b.Dir)
	return inProject || inWorkspace
}

// launchCommand is the command line that starts the box again, no less protected, and with more flags.
func (b *box) launchCommand(more ...string) string {
	record := b.record
	if record.Import != nil {
		return ui.Quote(slices.Concat([]string{"agentbox", record.Name, "--agent", record.Agent}, more)...)
	}
	words, dir := []string{"agentbox", "start", record.Name, "--agent", record.Agent}, record.Workspace
	var command []string
	switch stage := record.Stage; {
	case stage != nil && stage.Purpose != state.StagedSession:
		words, dir = []string{"agentbox", stage.Purpose, "--keep-container"}, stage.Dir
		if record.Name != stage.Purpose {
			words = append(words, "--name", record.Name)
		}
		command = append([]string{"--"}, stage.Command...)
	case stage != nil:
		words, dir = append(words, "--staged"), stage.Dir
	case record.Kind == state.InPlace:
		words = append(words, "--no-git-worktree")
	case b.isNear():
		dir = b.Dir
	default:
		dir = record.Project
	}
	if record.Stage == nil && record.Safe {
		words = append(words, "--safe")
	}
	if record.Stage == nil && record.Net != "" && record.Net != gateway.ModeHost {
		words = append(words, "--net", record.Net)
	}
	line := ui.Quote(slices.Concat(words, b.recordedFlags(), more, command)...)
	if dir != b.Dir {
		return ui.Quote("cd", dir) + " && " + line
	}
	return line
}

// recordedFlags falls back on the paths that git hides, for a record from before the flags were recorded.
func (b *box) recordedFlags() (flags []string) {
	if len(b.record.Flags) > 0 {
		return b.record.Flags
	}
	if g, err := b.openGit(); err == nil && g.Main() != nil && g.Main().Private != nil {
		for _, name := range g.Main().Private.Hidden {
			flags = append(flags, "--block-folder="+name)
		}
	}
	return flags
}

// flagsToRepeat are the flags that shape the box's container or protect the user. They hold no secret's value.
func (s *launch) flagsToRepeat() (flags []string) {
	in := s.in
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				flags = append(flags, flag+"="+value)
			}
		}
	}
	// A path is made absolute, as the hint may be pasted in another folder.
	absolute := func(text string) string {
		if path := filepath.Join(s.Dir, text); text != "" && !filepath.IsAbs(text) && disk.Exists(path) {
			return path
		}
		return text
	}
	limit := func(number float64) string {
		if number == 0 {
			return ""
		}
		return strconv.FormatFloat(max(number, 0), 'f', -1, 64)
	}
	add("--block-folder", in.Blocked...)
	add("--image", absolute(in.Image))
	add("--preset", in.Preset)
	add("--memory", limit(float64(in.Memory>>20)))
	add("--cpus", limit(in.CPUs))
	add("--oci-runtime", in.OCIRuntime)
	add("--allow", in.Allow...)
	add("--allow-local", in.AllowLocal...)
	add("--secret", in.Secrets...)
	add("--port", in.Ports...)
	add("--with", in.With...)
	if in.Staging != nil && in.Staging.Purpose != state.StagedSession {
		return append(flags, chosenFlags(map[string]bool{"--strict": in.Strict, "--composer-auth": in.ComposerAuth, "--npm-auth": in.NPMAuth})...)
	}
	add("--devcontainer", absolute(in.Devcontainer))
	if in.History != 0 {
		add("--history", in.History.String())
	}
	for _, mount := range in.Mounts {
		if !strings.ContainsAny(mount[:1], "/~$") {
			mount = s.Dir + "/" + mount
		}
		add("--mount", mount)
	}
	return append(flags, chosenFlags(map[string]bool{
		"--keep-container": in.Keep, "--strict": in.Strict, "--gate": in.Gate != nil && *in.Gate, "--no-devcontainer": in.NoDevcontainer, "--ssh": in.SSH && !in.Safe,
		"--composer-auth": in.ComposerAuth, "--npm-auth": in.NPMAuth, "--privileged": in.Privileged, "--mount-docker-socket": in.DockerSocket,
	})...)
}
