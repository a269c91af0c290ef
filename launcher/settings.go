package launcher

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// containerSettings are the choices that cannot change while a container exists.
func (in *inputs) containerSettings() []state.Setting {
	var mounts []string
	for _, mount := range in.mounts {
		mounts = append(mounts, mount.String())
	}
	return chosen(
		state.Setting{Name: "--agent", Value: in.agent.Name},
		state.Setting{Name: "image", Value: in.source.Name()},
		state.Setting{Name: "mounts", Value: sorted(mounts)},
		state.Setting{Name: "--block-folder", Value: sorted(in.Blocked)},
		state.Setting{Name: "--history none", Value: onOff(in.History == boxgit.NoGit)},
		state.Setting{Name: "--privileged", Value: onOff(in.Privileged)},
		state.Setting{Name: "--mount-docker-socket", Value: onOff(in.DockerSocket)},
		state.Setting{Name: "--memory", Value: in.limitSetting(float64(in.Memory>>20), "m")},
		state.Setting{Name: "--cpus", Value: in.limitSetting(in.CPUs, "")},
		state.Setting{Name: "--oci-runtime", Value: in.OCIRuntime},
		state.Setting{Name: "the gateway (--net)", Value: onOff(in.net != nil)},
		state.Setting{Name: "--safe", Value: onOff(in.Safe)},
		state.Setting{Name: "--with", Value: sorted(in.With)},
	)
}

// sessionSettings are the choices that cannot change while the agent runs.
func (in *inputs) sessionSettings() []state.Setting {
	var history string
	if in.History > 0 {
		history = in.History.String()
	}
	var env []string
	for _, text := range in.Env {
		name, value, literal := strings.Cut(text, "=")
		if literal {
			// Enough of a hash to tell two values apart, and too little to recover one.
			name += "=(" + disk.HashName(in.identity.ID, value)[:4] + ")"
		}
		env = append(env, name)
	}
	var mode string
	if in.net != nil {
		mode = in.net.Policy.Mode
	}
	return chosen(
		state.Setting{Name: "--net", Value: mode},
		state.Setting{Name: "--allow", Value: sorted(in.Allow)},
		state.Setting{Name: "--allow-local", Value: sorted(in.AllowLocal)},
		state.Setting{Name: "--secret", Value: sorted(in.Secrets)},
		state.Setting{Name: "--port", Value: sorted(in.Ports)},
		state.Setting{Name: "network flags", Value: strings.Join(chosenFlags(map[string]bool{
			"--strict": in.Strict, "--learn": in.Learn, "--composer-auth": in.ComposerAuth, "--npm-auth": in.NPMAuth, "--real-keys": in.RealKeys,
			"--gate": in.asksForGate() && !in.Safe, "--no-gate": in.Gate != nil && !*in.Gate && in.Safe,
		}), " ")},
		state.Setting{Name: "arguments", Value: ui.QuotePOSIX(in.Args...)},
		state.Setting{Name: "--no-autostart", Value: onOff(in.NoAutostart)},
		state.Setting{Name: "--dangerously-skip-permissions", Value: onOff(in.SkipPermissions)},
		state.Setting{Name: "--history", Value: history},
		state.Setting{Name: "--env", Value: sorted(env)},
	)
}

// chosen drops what is not set, so that a record from before a setting existed still matches.
func chosen(settings ...state.Setting) []state.Setting {
	return slices.DeleteFunc(settings, func(setting state.Setting) bool { return setting.Value == "" })
}

func sorted(values []string) string {
	return ui.QuotePOSIX(slices.Compact(slices.Sorted(slices.Values(values)))...)
}

// limitSetting is empty for the default. Outside a safe box, no limit is the default.
func (in *inputs) limitSetting(number float64, unit string) string {
	switch {
	case number < 0 && in.Safe:
		return "0 (no limit)"
	case number <= 0:
		return ""
	}
	return strconv.FormatFloat(number, 'f', -1, 64) + unit
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return ""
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
		line := fmt.Sprintf("%s: the box has %s, this launch has %s", setting.Name, cmp.Or(old, "none"), cmp.Or(current, "none"))
		if old != current && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
