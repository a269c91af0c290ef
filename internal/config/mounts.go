package config

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// Mount is a host path that the user wants in the box.
type Mount struct {
	Source   string
	Target   string
	ReadOnly bool
	// Label is "z" or "Z" where the user asked for SELinux relabelling.
	Label string
	// Options are passed to the engine, and mean nothing to agentbox.
	Options []string
	Origin  string
	// Relative is true if Source was written from the current folder.
	Relative bool
}

const mountForm = "write HOST:CONTAINER[:OPTIONS], such as ./data:/data:ro"

var engineMountOptions = []string{
	"cached", "delegated", "consistent", "shared", "rshared", "slave", "rslave", "private", "rprivate",
	"bind", "rbind", "exec", "noexec", "dev", "nodev", "suid", "nosuid", "O", "U",
}

// ParseMount reads HOST:CONTAINER[:OPTIONS]. A relative host path starts at cwd.
func (d Dirs) ParseMount(text, cwd, origin string) (Mount, error) {
	// Split before expanding, so that a colon in a variable's value stays part of the path.
	fields := strings.Split(unquote(text), ":")
	for i := range fields {
		fields[i] = unquote(strings.TrimSpace(fields[i]))
	}
	if len(fields) < 2 || len(fields) > 3 || fields[0] == "" || fields[1] == "" {
		return Mount{}, ui.Usage("%s: %q is not a mount", origin, text).Hint(mountForm)
	}
	mount := Mount{Source: d.Expand(fields[0], d.Home), Target: d.Expand(fields[1], BoxHome), Origin: origin}
	mount.Relative = !filepath.IsAbs(mount.Source)
	if mount.Relative {
		mount.Source = filepath.Join(cwd, mount.Source)
	}
	if strings.HasPrefix(mount.Target, "./") {
		mount.Target = path.Join(BoxWorkdir, mount.Target)
	}
	mount.Source = filepath.Clean(mount.Source)
	mount.Target = path.Clean(mount.Target)
	if !path.IsAbs(mount.Target) {
		return Mount{}, ui.Usage("%s: the container path %q must start with /, ./ or ~/", origin, fields[1]).Hint(mountForm)
	}
	if disk.IsWithin(mount.Target, BoxWorkdir) {
		return Mount{}, ui.Usage("%s: a mount at %s would hide the project", origin, mount.Target).
			Hint("choose a folder of its own, such as ./data or /data")
	}
	if len(fields) == 2 {
		return mount, nil
	}
	if err := mount.setOptions(fields[2]); err != nil {
		return Mount{}, err
	}
	// The engines take these options only in a form that a colon would split. Dropping one, such as noexec, would weaken the mount unseen.
	if len(mount.Options) > 0 && strings.Contains(mount.Source+mount.Target, ":") {
		return Mount{}, ui.Usage("%s: the option %s cannot be given for a path with a colon in it", origin, mount.Options[0]).
			Hint("mount a link to %s whose path has no colon", mount.Source)
	}
	return mount, nil
}

// unquote drops the quotes that people put around a path out of habit.
func unquote(text string) string {
	if len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && strings.Index(text[1:], text[:1]) == len(text)-2 {
		return text[1 : len(text)-1]
	}
	return text
}

func (m *Mount) setOptions(list string) error {
	for option := range strings.SplitSeq(list, ",") {
		option = strings.TrimSpace(option)
		switch {
		case option == "ro" || option == "readonly":
			m.ReadOnly = true
		case option == "rw" || option == "":
		case option == "z" || option == "Z":
			m.Label = option
		case slices.Contains(engineMountOptions, option):
			m.Options = append(m.Options, option)
		default:
			return ui.Usage("%s: unknown mount option %q", m.Origin, option).
				Hint("the options are ro, rw, z, Z, %s", strings.Join(engineMountOptions, ", "))
		}
	}
	return nil
}

// Expand replaces the variables of a mount, and a leading ~ with tilde.
func (d Dirs) Expand(text, tilde string) string {
	prefix := ""
	if rest, fromHome := strings.CutPrefix(text+"/", "~/"); fromHome {
		prefix = tilde + "/"
		text = rest
	}
	return prefix + strings.NewReplacer(
		"${CONTAINER_HOME}", BoxHome, "${CONTAINER_WORKDIR}", BoxWorkdir, "${HOME}", d.Home, "${AGENT_DIR}", d.Settings,
		"$CONTAINER_HOME/", BoxHome+"/", "$CONTAINER_WORKDIR/", BoxWorkdir+"/", "$HOME/", d.Home+"/", "$AGENT_DIR/", d.Settings+"/",
	).Replace(text)
}

// DefaultMounts returns the mounts of default_mounts.conf, present on the host or not.
func (d Dirs) DefaultMounts(cwd string) ([]Mount, error) {
	lines, err := textfile.Lines(d.Setting(MountsFile))
	if err != nil {
		return nil, err
	}
	const maxMounts = 1000
	if len(lines) > maxMounts {
		return nil, ui.Usage("%s has more mounts than the limit of %d", d.Setting(MountsFile), maxMounts).Hint("mount a folder that holds several of them")
	}
	mounts := make([]Mount, len(lines))
	for i, line := range lines {
		if mounts[i], err = d.ParseMount(line.Text, cwd, line.Place); err != nil {
			return nil, err
		}
	}
	return mounts, nil
}

// Missing reports whether the host lacks the mount's source.
func (m Mount) Missing() bool {
	_, err := os.Stat(m.Source)
	return errors.Is(err, fs.ErrNotExist)
}

func (m Mount) String() string {
	if m.ReadOnly {
		return m.Source + ":" + m.Target + ":ro"
	}
	return m.Source + ":" + m.Target
}
