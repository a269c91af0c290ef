package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agentbox/devcontainer"
	"agentbox/internal/disk"
	"agentbox/internal/features"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// dev is the devcontainer of a launch. Its setup is resolved anew whenever more is known: the
// features, the compose project, the image's label, and the user's answers.
type dev struct {
	devcontainer.Setup
	file   *devcontainer.File
	inputs devcontainer.Inputs
	// consent is what the user has said before, and answers what holds for this launch.
	consent *trust.Consent
	answers map[string]bool
	// initialized is true once initializeCommand has run.
	initialized bool
}

func (d *dev) resolve() (err error) {
	d.inputs.Granted = func(ask devcontainer.Ask) bool { return d.answers[ask.ID()] }
	d.Setup, err = d.file.Resolve(d.inputs)
	return err
}

// openDevcontainer returns nil if the launch has none.
func (l *Launcher) openDevcontainer(ctx context.Context, in *inputs) (*dev, error) {
	if in.NoDevcontainer && in.Devcontainer == "" {
		return nil, nil
	}
	project := l.checkout(in)
	found, stored, err := l.reviewEdits(ctx, in, project)
	if err != nil {
		return nil, err
	}
	if in.Devcontainer != "" {
		found = make([]string, 1)
		if found[0], err = devcontainer.Choose(project, l.Dir, in.Devcontainer); err != nil {
			return nil, err
		}
		if name, _ := disk.Within(project, found[0]); slices.Contains(in.edited, name) && stored(found[0]) == found[0] {
			return nil, ui.Fail("a box has made %s", name).Hint("read it, and accept it with --trust-devcontainer")
		}
	}
	if in.NoDevcontainer || len(found) == 0 {
		return nil, nil
	}
	d := &dev{answers: map[string]bool{}}
	if d.file, err = devcontainer.Open(project, found[0], stored); err != nil {
		return nil, err
	}
	if len(found) > 1 {
		in.note("using %s, the first of %d; choose another with --devcontainer", d.file.Name, len(found))
	}
	if d.consent, err = trust.LoadConsent(l.Dirs.State, d.file.Path); err != nil {
		return nil, err
	}
	d.inputs.ID, d.inputs.Isolated = l.boxID(in), in.net != nil
	if err := d.fetchFeatures(ctx, features.Cache{Dir: l.Dirs.Cache, Offline: true}); err != nil {
		return nil, err
	}
	return d, d.resolve()
}

func (d *dev) fetchFeatures(ctx context.Context, cache features.Cache) (err error) {
	fetched := map[string]bool{}
	d.inputs.Features, err = d.file.Features(func(address, pin string) (string, string, error) {
		once := cache
		once.Refresh, fetched[address] = cache.Refresh && !fetched[address], true
		return once.Fetch(ctx, address, pin)
	})
	return err
}

func (s *launch) featureCache(refresh bool) features.Cache {
	return features.Cache{Dir: s.Dirs.Cache, Streams: s.Streams, ExtraCAs: s.in.host.ExtraCAs, Refresh: refresh}
}

// unfetched names the features of which nothing is known yet.
func (d *dev) unfetched() (ids []string) {
	for _, feature := range d.Features {
		if feature.Dir == "" && feature.Lacks == "" {
			ids = append(ids, feature.ID)
		}
	}
	return ids
}

// check names a file that the configuration needs and lacks.
func (d *dev) check() error {
	return cmp.Or(d.checkFeatures(), d.checkCompose(), d.file.Check(d.Config))
}

func (d *dev) checkFeatures() error {
	for _, feature := range d.Features {
		if feature.Lacks != "" {
			return ui.Fail("%s: the feature %s has no %s", d.file.Path, feature.ID, feature.Lacks).Hint("fix the file, or pass --no-devcontainer")
		}
	}
	return nil
}

func (d *dev) checkCompose() error {
	if d.Compose == nil || d.Compose.Missing == "" {
		return nil
	}
	return ui.Fail("%s: the compose file %s does not exist", d.file.Path, d.Compose.Missing).Hint("fix the file, or pass --no-devcontainer")
}

// source returns the devcontainer's image. It is not usable if that needs something that has no consent.
func (d *dev) source(builtIn image.Source) (source image.Source, usable bool, err error) {
	switch {
	case d.Withheld != "" && (d.Withheld != d.Context || d.Withheld == d.Dockerfile):
		return builtIn, false, nil
	case d.Dockerfile == "" && d.Image == "":
		source = builtIn
	default:
		if source, err = image.FromConfig(d.file, d.Config); err != nil {
			return source, false, err
		}
		if d.Withheld != "" {
			if source.Context = ""; source.Copies() {
				return builtIn, false, nil
			}
		}
	}
	inputs := d.inputs
	source.Dev = &image.Dev{Features: d.Features, ProjectPath: d.ProjectPath, Users: func(label string) (string, string, error) {
		inputs.Label = label
		setup, err := d.file.Resolve(inputs)
		return setup.ContainerUser, setup.RemoteUser, err
	}}
	for _, mount := range d.Mounts {
		if mount.Kind == devcontainer.MountVolume {
			source.Dev.Folders = append(source.Dev.Folders, mount.Target)
		}
	}
	return source, true, nil
}

// setUpDevcontainer does all that comes before the image.
func (s *launch) setUpDevcontainer(ctx context.Context) error {
	d := s.in.dev
	if d == nil {
		return nil
	}
	if s.reusing() && s.record.Container.Devcontainer == "" {
		s.in.note("the kept container was made without the settings of %s; --rebuild replaces it", d.file.Name)
		s.in.dev = nil
		return nil
	}
	if !s.DryRun && !d.initialized && (s.in.Rebuild || len(d.unfetched()) > 0) {
		if err := d.fetchFeatures(ctx, s.featureCache(s.in.Rebuild)); err != nil {
			return err
		}
	}
	d.inputs.Workspace, d.inputs.Label = s.in.identity.Workspace, ""
	if err := s.obtainConsent(ctx); err != nil {
		return err
	}
	if err := s.initialize(ctx); err != nil {
		return err
	}
	if err := d.checkFeatures(); err != nil {
		return err
	}
	if err := s.askCompose(ctx); err != nil {
		return err
	}
	source, usable, err := d.source(s.in.builtIn)
	if s.in.source = source; err == nil && !usable {
		s.sayLeftOut()
		s.Streams.Warn("%s cannot be used without %s, so the box has the built-in image", d.file.Name, d.Withheld)
		s.in.dev = nil
	} else if err == nil && d.Dockerfile+d.Image == "" {
		s.Streams.Say("%s names no image or Dockerfile; using the built-in image", d.file.Name)
	}
	return err
}

// takeLabel merges in what the image says.
func (s *launch) takeLabel(ctx context.Context) error {
	if s.in.dev == nil || s.image.Facts.Dev == nil || s.image.Facts.Dev.Label == "" {
		return nil
	}
	s.in.dev.inputs.Label = s.image.Facts.Dev.Label
	return s.obtainConsent(ctx)
}

// initialize runs initializeCommand in the user's checkout. The worktree's scripts are the agent's.
func (s *launch) initialize(ctx context.Context) error {
	d := s.in.dev
	if d.initialized || s.DryRun || s.in.NoLifecycle {
		return nil
	}
	d.initialized = true
	for _, step := range d.Initialize {
		var running sync.WaitGroup
		errs := make([]error, len(step.Commands))
		for i, command := range step.Commands {
			s.Streams.Say("%s, on this machine: %s", step.Stage, command.Title)
			running.Go(func() { errs[i] = s.runOnHost(ctx, step, command) })
		}
		running.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	if len(d.Initialize) == 0 {
		return nil
	}
	// It may have made a feature, a Dockerfile, a compose file or a file of variables.
	if err := d.fetchFeatures(ctx, s.featureCache(false)); err != nil {
		return err
	}
	return s.obtainConsent(ctx)
}

func (s *launch) runOnHost(ctx context.Context, step devcontainer.Step, command devcontainer.Command) error {
	// Values from the host go in by the environment, and so stay out of argv and -v.
	script := &script{}
	line := "exec " + script.words(command.Words)
	env := os.Environ()
	for i, secret := range script.secrets {
		env = append(env, secretName(i)+"="+secret)
	}
	host := proc.Command{Name: "/bin/sh", Args: []string{"-c", line}, Env: env, Dir: s.in.dev.file.Project, Stdout: s.Streams.Err, Stderr: s.Streams.Err}
	if s.Streams.CanAsk() {
		host.Stdin = s.Streams.In
	}
	err := s.Runner.Run(ctx, host)
	if exit, ok := errors.AsType[*proc.ExitError](err); ok {
		return ui.Fail("%s failed with status %d: %s", step.Stage, exit.Status, command.Title).Hint("run it in %s to see why, or pass --no-lifecycle", host.Dir)
	}
	return err
}

// fingerprint changes with all of the configuration that is fixed when a container is made.
func (d *dev) fingerprint(imageTag string) string {
	var env []string
	for _, variable := range d.ContainerEnv {
		env = append(env, variable.Name+"="+variable.Value.String())
	}
	mounts, _ := json.Marshal(d.Mounts)
	return disk.HashName(slices.Concat(
		[]string{imageTag, string(mounts), d.Network, onOff(d.Init), onOff(d.Privileged), d.inputs.Composed}, d.CapAdd, d.SecurityOpt, d.RunArgs, env)...)
}

// createsOnce reports whether the container must be kept, to keep what its commands have installed.
func (d *dev) createsOnce() bool {
	return d != nil && slices.ContainsFunc(d.Lifecycle, func(step devcontainer.Step) bool { return step.Once })
}

// devSteps describes what a launch would do for the devcontainer.
func (s *launch) devSteps(plan Plan) (steps []string) {
	d := s.in.dev
	if d == nil {
		return nil
	}
	if ids := d.unfetched(); len(ids) > 0 {
		steps = append(steps, "fetch the features "+strings.Join(ids, ", "))
	}
	due, goesOn := slices.Clone(d.Initialize), s.reusing() && (plan.Worktree == nil || plan.Worktree.Exists)
	for i, key := range d.stepKeys() {
		if !goesOn || !d.Lifecycle[i].Once || !disk.Exists(filepath.Join(s.folder.Outbox(), donePrefix+key)) {
			due = append(due, d.Lifecycle[i])
		}
	}
	for _, step := range due {
		for _, command := range step.Commands {
			if step.Once {
				steps = append(steps, "run "+step.Stage+", once for the container: "+command.Title)
			} else {
				steps = append(steps, "run "+step.Stage+": "+command.Title)
			}
		}
	}
	return steps
}
