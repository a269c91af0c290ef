package spec

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
)

// Remembered is what the box's record keeps of the request. It holds no secret's value.
type Remembered struct {
	Safe bool
	// Flags are those that a hint has to repeat, because they shape the container or protect the user.
	Flags []string
	// Session are the choices that a second launch must share to join the running session.
	Session []state.Setting
	// OnlyAtStart is true if a flag is given that has no effect on a session that runs already.
	OnlyAtStart bool
	// LastLaunch is for returning to the box later, and may be nil. Returning is true if this launch is such a return.
	LastLaunch *state.LastLaunch
	Returning  bool
	// OneOff is true for a command, or one prompt, that should not change what a box remembers already.
	OneOff bool

	container []state.Setting
}

// ImageSetting is the name of the container's setting that names its image.
const ImageSetting = "image"

// Container returns the choices that a second launch must share to use the same container.
func (r Remembered) Container(imageName string) []state.Setting {
	return slices.Insert(slices.Clone(r.container), 1, state.Setting{Name: ImageSetting, Value: imageName})
}

func (r *Resolver) remembered() Remembered {
	return Remembered{
		Safe: r.Flags.Safe, Flags: r.flagsToRepeat(), Session: r.sessionSettings(), container: r.containerSettings(),
		OnlyAtStart: r.Flags.Rebuild || r.Flags.RefreshCache || r.Flags.UseStash,
		LastLaunch:  r.lastLaunch(), Returning: r.Flags.Returning,
		OneOff: len(r.ownCommand()) > 0 || r.Command.StartsAgent && r.Agent.AnswersOnce(r.Command.Args),
	}
}

// lastLaunch also names the agent, whose conversation the box has even after the user's default has changed.
func (r *Resolver) lastLaunch() *state.LastLaunch {
	if r.Flags.LastLaunch == nil {
		return nil
	}
	last := *r.Flags.LastLaunch
	last.Flags = lists.Union([]string{"--agent=" + r.Agent.Name}, last.Flags...)
	last.Dir = r.Boxes.Dir
	if dir, inside := disk.Within(r.Box.Project, last.Dir); inside {
		last.Dir = dir
	}
	return &last
}

// settings leaves out what is not set, so that a record from before a setting existed still matches.
type settings []state.Setting

func (s *settings) add(name, value string) {
	if value != "" {
		*s = append(*s, state.Setting{Name: name, Value: value})
	}
}

func (s *settings) addSwitch(name string, on bool) { s.add(name, mailbox.Flag(on)) }

func (s *settings) addList(name string, values []string) {
	s.add(name, ui.QuotePOSIX(slices.Compact(slices.Sorted(slices.Values(values)))...))
}

func (r *Resolver) containerSettings() (s settings) {
	flags := r.Flags
	s.add("--agent", r.Agent.Name)
	s.addList("mounts", lists.Map(r.Container.Mounts, config.Mount.String))
	s.addList("--block-folder", flags.Blocked)
	s.addSwitch("--history none", flags.History == boxgit.NoGit)
	s.addSwitch("--privileged", flags.Privileged)
	s.addSwitch("--mount-docker-socket", flags.DockerSocket)
	s.add("--memory", r.limitSetting(float64(flags.Memory>>20), "m"))
	s.add("--cpus", r.limitSetting(flags.CPUs, ""))
	s.add("--oci-runtime", flags.OCIRuntime)
	s.addSwitch("the gateway (--net)", r.Network != nil)
	s.addSwitch("--safe", flags.Safe)
	s.addList("--with", flags.With)
	s.addList("--apt", flags.Apt)
	s.addSwitch("--sudo", flags.Sudo)
	s.addSwitch("--ssh-agent", flags.SSHAgent)
	_, morePresets, _ := strings.Cut(flags.Preset, ",")
	s.add("further presets", morePresets)
	return s
}

// limitSetting is empty for the default. Outside a safe box, no limit is the default.
func (r *Resolver) limitSetting(number float64, unit string) string {
	switch {
	case number < 0 && r.Policy.Limited:
		return "0 (no limit)"
	case number <= 0:
		return ""
	}
	return strconv.FormatFloat(number, 'f', -1, 64) + unit
}

func (r *Resolver) sessionSettings() settings {
	flags, s := r.Flags, settings{}
	if r.Network != nil {
		s.add("--net", r.Network.Policy.Mode)
	}
	s.addList("--allow", flags.Allow)
	s.addList("--allow-local", flags.AllowLocal)
	s.addList("--secret", flags.Secrets)
	s.addList("--port", flags.Ports)
	s.add("network flags", strings.Join(Given(map[string]bool{
		"--strict": flags.Strict, "--learn": flags.Learn, "--composer-auth": flags.ComposerAuth, "--npm-auth": flags.NPMAuth,
		"--real-keys": flags.RealKeys, "--gate": asksForGate(flags) && !flags.Safe, "--no-gate": flags.Gate != nil && !*flags.Gate && flags.Safe,
	}), " "))
	s.addList("--mcp", flags.MCP)
	s.add("bridge flags", strings.Join(Given(map[string]bool{
		"--no-browser": flags.NoBrowser, "--no-paste": flags.NoPaste,
		"--auto-ports":    flags.AutoPorts != nil && *flags.AutoPorts && flags.Safe,
		"--no-auto-ports": flags.AutoPorts != nil && !*flags.AutoPorts && !flags.Safe,
	}), " "))
	s.add("arguments", ui.QuotePOSIX(r.Command.Args...))
	s.addSwitch("--no-autostart", flags.NoAutostart)
	s.addSwitch("--dangerously-skip-permissions", flags.SkipPermissions)
	s.addSwitch("--hooks", flags.Hooks)
	if flags.History > 0 {
		s.add("--history", flags.History.String())
	}
	s.addList("--env", lists.Map(flags.Env, func(text string) string {
		name, value, literal := strings.Cut(text, "=")
		if !literal {
			return name
		}
		// Enough of a hash to tell two values apart, and too little to recover one.
		return name + "=(" + disk.HashName(r.Box.ID, value)[:4] + ")"
	}))
	return s
}

func (r *Resolver) flagsToRepeat() (words []string) {
	flags := r.Flags
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag+"="+value)
			}
		}
	}
	addLimit := func(flag string, number float64) {
		if number != 0 {
			add(flag, strconv.FormatFloat(max(number, 0), 'f', -1, 64))
		}
	}
	add("--block-folder", flags.Blocked...)
	add("--image", r.absolute(flags.Image))
	add("--preset", flags.Preset)
	add("--apt", flags.Apt...)
	addLimit("--memory", float64(flags.Memory>>20))
	addLimit("--cpus", flags.CPUs)
	add("--oci-runtime", flags.OCIRuntime)
	add("--allow", flags.Allow...)
	add("--allow-local", flags.AllowLocal...)
	add("--secret", flags.Secrets...)
	add("--port", flags.Ports...)
	add("--with", flags.With...)
	switches := map[string]bool{"--strict": flags.Strict, "--composer-auth": flags.ComposerAuth, "--npm-auth": flags.NPMAuth}
	if r.Defaults.FewFlags {
		return append(words, Given(switches)...)
	}
	add("--devcontainer", r.absolute(flags.Devcontainer))
	if flags.History != 0 {
		add("--history", flags.History.String())
	}
	for _, mount := range flags.Mounts {
		if !strings.ContainsAny(mount[:1], "/~$") {
			mount = r.Boxes.Dir + "/" + mount
		}
		add("--mount", mount)
	}
	switches["--keep-container"], switches["--no-devcontainer"] = flags.Keep, flags.NoDevcontainer
	switches["--sudo"], switches["--ssh-agent"], switches["--hooks"] = flags.Sudo, flags.SSHAgent, flags.Hooks
	switches["--gate"], switches["--ssh"] = asksForGate(flags), flags.SSH && !flags.Safe
	switches["--privileged"], switches["--mount-docker-socket"] = flags.Privileged, flags.DockerSocket
	return append(words, Given(switches)...)
}

// absolute makes the name of a file absolute, as a hint may be pasted in another folder. Any other text stays as it is.
func (r *Resolver) absolute(text string) string {
	if path := filepath.Join(r.Boxes.Dir, text); text != "" && !filepath.IsAbs(text) && disk.Exists(path) {
		return path
	}
	return text
}
