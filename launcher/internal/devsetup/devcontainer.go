// Package devsetup prepares the devcontainer of a launch: its features, its compose files, and the user's consent.
package devsetup

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"

	"agentbox/devcontainer"
	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/features"
	"agentbox/internal/image"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
)

// Options say which devcontainer a launch uses, and how far it is trusted.
type Options struct {
	// Project is the user's folder in which to look. Choice is the value of --devcontainer.
	Project, Choice string
	// Subfolder is a folder in Project whose own devcontainer is to be used. It is "" or "." if there is none.
	Subfolder string
	// Disabled only checks Choice.
	Disabled bool
	// Trust answers yes to all that the devcontainer asks. NoHostAccess answers no, and wins over Trust.
	Trust, NoHostAccess bool
	// SkipLifecycle leaves out its commands.
	SkipLifecycle bool
	// Isolated is true for a box behind the gateway.
	Isolated bool
	// ID is the value of ${devcontainerId}.
	ID string
}

// Devcontainer is a configuration with all that is known of it so far. Its Setup is resolved anew whenever more is
// known: the features, the compose project, the image's label, and the user's answers.
type Devcontainer struct {
	devcontainer.Setup
	File    *devcontainer.File
	Options Options

	host   *box.Host
	inputs devcontainer.Inputs
	// consent is what the user has said before, and answers is what holds for this launch.
	consent *trust.Consent
	answers map[string]bool
}

// Open returns nil if the launch has no devcontainer. It needs neither a backend nor the network.
func Open(ctx context.Context, host *box.Host, options Options, messages *ui.Messages) (*Devcontainer, error) {
	if options.Disabled && options.Choice == "" {
		return nil, nil
	}
	nearest := options
	nearest.Project = filepath.Join(options.Project, options.Subfolder)
	files, err := reviewEdits(ctx, host, nearest, messages)
	if err != nil {
		return nil, err
	}
	if options.Choice != "" {
		chosen, err := devcontainer.Choose(options.Project, host.Dir, options.Choice)
		if err != nil {
			return nil, err
		}
		if name, _ := disk.Within(options.Project, chosen); slices.Contains(files.edited, name) && files.stored(chosen) == chosen {
			return nil, ui.Fail("%s was created while a box was working in this folder", name).Hint("read it, and accept it with --trust-devcontainer")
		}
		files.found = []string{chosen}
	}
	if options.Disabled || len(files.found) == 0 {
		return nil, nil
	}
	d := &Devcontainer{Options: options, host: host, answers: map[string]bool{}}
	d.inputs.ID, d.inputs.Isolated, d.inputs.Subfolder = options.ID, options.Isolated, options.Subfolder
	if d.File, err = devcontainer.Open(options.Project, files.found[0], files.stored); err != nil {
		return nil, err
	}
	if len(files.found) > 1 {
		messages.Note("using %s, the first of %d; choose another with --devcontainer", d.File.Name, len(files.found))
	}
	if d.consent, err = trust.LoadConsent(host.Dirs.State, d.File.Path); err != nil {
		return nil, err
	}
	if err := d.fetchFeatures(ctx, features.Cache{Dir: host.Dirs.Cache, Offline: true}); err != nil {
		return nil, err
	}
	return d, d.resolve()
}

func (d *Devcontainer) resolve() (err error) {
	d.inputs.Granted = func(ask devcontainer.Ask) bool { return d.answers[ask.ID()] }
	d.Setup, err = d.File.Resolve(d.inputs)
	return err
}

func (d *Devcontainer) fetchFeatures(ctx context.Context, cache features.Cache) (err error) {
	fetched := map[string]bool{}
	d.inputs.Features, err = d.File.Features(func(address, pin string) (string, string, error) {
		once := cache
		once.Refresh = cache.Refresh && !fetched[address]
		fetched[address] = true
		return once.Fetch(ctx, address, pin)
	})
	return err
}

// Path is that of the configuration, or "" for a nil Devcontainer.
func (d *Devcontainer) Path() string {
	if d == nil {
		return ""
	}
	return d.File.Path
}

// Unfetched names the features of which nothing is known yet.
func (d *Devcontainer) Unfetched() (ids []string) {
	for _, feature := range d.Features {
		if feature.Dir == "" && feature.Lacks == "" {
			ids = append(ids, feature.ID)
		}
	}
	return ids
}

// Check names a file that the configuration needs and lacks.
func (d *Devcontainer) Check() error {
	if err := d.checkFeatures(); err != nil {
		return err
	}
	if err := d.checkCompose(); err != nil {
		return err
	}
	return d.File.Check(d.Config)
}

const brokenFileHint = "fix the file, or pass --no-devcontainer"

func (d *Devcontainer) checkFeatures() error {
	for _, feature := range d.Features {
		if feature.Lacks != "" {
			return ui.Fail("%s: the feature %s has no %s", d.File.Path, feature.ID, feature.Lacks).Hint(brokenFileHint)
		}
	}
	return nil
}

func (d *Devcontainer) checkCompose() error {
	if d.Compose == nil || d.Compose.Missing == "" {
		return nil
	}
	return ui.Fail("%s: the compose file %s does not exist", d.File.Path, d.Compose.Missing).Hint(brokenFileHint)
}

// FirstSource returns the image as far as it is known before any consent, and fails for a configuration that no consent can mend.
func (d *Devcontainer) FirstSource(builtIn image.Source) (source image.Source, err error) {
	source = builtIn
	if d.Compose == nil {
		source, _, err = d.Source(builtIn)
	}
	if err == nil {
		err = d.Check()
	}
	// With consent, initializeCommand may yet make a missing file, and a variable may complete a name.
	if err != nil && len(d.Asks) > 0 {
		return builtIn, nil // Source meets the error again
	}
	return source, err
}

// Source returns the devcontainer's image. The image is not usable if it needs something that has no consent.
func (d *Devcontainer) Source(builtIn image.Source) (source image.Source, usable bool, err error) {
	if d.Withheld != "" && (d.Withheld != d.Context || d.Withheld == d.Dockerfile) {
		return builtIn, false, nil
	}
	source = builtIn
	if d.Dockerfile != "" || d.Image != "" {
		if source, err = image.FromConfig(d.File, d.Config); err != nil {
			return source, false, err
		}
		if d.Withheld != "" {
			source.Context = ""
		}
		if d.Withheld != "" && source.Copies() {
			return builtIn, false, nil
		}
	}
	inputs := d.inputs
	source.Dev = &image.Dev{Features: d.Features, ProjectPath: d.ProjectPath, Users: func(label string) (string, string, error) {
		inputs.Label = label
		setup, err := d.File.Resolve(inputs)
		return setup.ContainerUser, setup.RemoteUser, err
	}}
	for _, mount := range d.Mounts {
		if mount.Kind == devcontainer.MountVolume {
			source.Dev.Folders = append(source.Dev.Folders, mount.Target)
		}
	}
	return source, true, nil
}

// Fingerprint changes with all of the configuration that is fixed when a container is made.
func (d *Devcontainer) Fingerprint(imageTag string) string {
	mounts, _ := json.Marshal(d.Mounts)
	parts := []string{imageTag, string(mounts), d.Network, mailbox.Flag(d.Init), mailbox.Flag(d.Privileged), d.inputs.Composed}
	parts = slices.Concat(parts, d.CapAdd, d.SecurityOpt, d.RunArgs)
	for _, variable := range d.ContainerEnv {
		parts = append(parts, variable.Name+"="+variable.Value.String())
	}
	return disk.HashName(parts...)
}

// HasCreateCommands reports whether the container must be kept, to keep what those commands have installed. D may be nil.
func (d *Devcontainer) HasCreateCommands() bool {
	return d != nil && slices.ContainsFunc(d.Lifecycle, func(step devcontainer.Step) bool { return step.Once })
}

// OnHostNetwork reports whether the container shares the host's network, unless the gateway replaces that. D may be nil.
func (d *Devcontainer) OnHostNetwork() bool { return d == nil || cmp.Or(d.Network, "host") == "host" }

// StepKeys names the mark of each lifecycle step. An edited step has a new key.
func (d *Devcontainer) StepKeys() (keys []string) {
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

// IsDockerSocket is true for the mount by which a devcontainer asks for the engine's socket.
func IsDockerSocket(mount devcontainer.Mount) bool {
	return mount.Kind == devcontainer.MountHost && (mount.Source == backend.UsualSocket || mount.Source == "/run/docker.sock")
}
