package quarantine

import (
	"cmp"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/image"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// CheckSettings refuses the settings that an imported box never takes. It makes a Dockerfile's path in Image absolute.
func CheckSettings(l *launcher.Launcher, given *state.ImportSettings) error {
	if given.Net == gateway.ModeHost {
		return ui.Usage("an imported box never has the host's network").Hint("choose --net open, and name a local port with --allow-local")
	}
	if given.Image == "" {
		return nil
	}
	source, err := image.FromFlag(l.Dirs.Expand(given.Image, l.Dirs.Home), l.Dir)
	imports := disk.Real(state.Store{Dir: l.Dirs.State}.ImportsDir())
	for _, name := range []string{source.Dockerfile, disk.Real(source.Dockerfile)} {
		if source.Dockerfile != "" && disk.IsWithin(imports, name) {
			return ui.Usage("--image: an imported repository's own Dockerfile is never built, because a build has unrestricted network access").
				Hint("use --preset and --apt, or a Dockerfile of your own")
		}
	}
	given.Image = cmp.Or(source.Dockerfile, source.Ref)
	return err
}

// SayRunning tells the user that a box is running, with which settings, and how to use and stop it.
func SayRunning(l *launcher.Launcher, name string) error {
	record, _, err := l.FindImported(name)
	if err != nil {
		return err
	}
	set := record.Import.Settings
	flags := []string{"--net " + cmp.Or(set.Net, gateway.ModeNone)}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if flag == "-e" { // its value may be secret
				value, _, _ = strings.Cut(value, "=")
			}
			if value != "" {
				flags = append(flags, flag+" "+ui.Quote(value))
			}
		}
	}
	if set.Net == gateway.ModeAllowlist { // In any other mode, the allowed hosts are stored but have no effect.
		add("--allow", set.Allow...)
	}
	add("--allow-local", set.AllowLocal...)
	add("-p", set.Ports...)
	add("--with", set.With...)
	add("-e", set.Env...)
	add("--secret", set.Secrets...)
	add("--preset", set.Preset)
	add("--image", set.Image)
	add("--apt", set.Apt...)
	l.Streams.Say("box %s is up, with %s", record.Name, strings.Join(flags, " "))
	l.Streams.Detail("run in it:  agentbox exec %s -- COMMAND", record.Name)
	l.Streams.Detail("end it:     agentbox stop %s", record.Name)
	return nil
}
