package launcher

import (
	"context"
	"strconv"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Explanation says what a launch would make of a devcontainer. Paths are relative to the project,
// and no value comes from the host's variables.
type Explanation struct {
	File       string            `json:"file"`
	Kind       string            `json:"kind"`
	Image      *string           `json:"image"`
	Dockerfile *string           `json:"dockerfile"`
	Context    *string           `json:"context"`
	Args       map[string]string `json:"args"`
	Target     *string           `json:"target"`
	// Features are in the file's order. InstallOrder also has those that they depend on.
	Features     []string `json:"features"`
	InstallOrder []string `json:"installOrder"`
	// Unfetched features may ask for more, and change that order.
	Unfetched    []string          `json:"unfetched"`
	ContainerEnv map[string]string `json:"containerEnv"`
	RemoteEnv    map[string]string `json:"remoteEnv"`
	// Lifecycle names the file's own lifecycle properties, in their order.
	Lifecycle       []string             `json:"lifecycle"`
	Commands        []LifecycleCommand   `json:"commands"`
	RemoteUser      *string              `json:"remoteUser"`
	ContainerUser   *string              `json:"containerUser"`
	WorkspaceFolder string               `json:"workspaceFolder"`
	Mounts          []devcontainer.Mount `json:"mounts"`
	ForwardPorts    []string             `json:"forwardPorts"`
	Services        []string             `json:"services"`
	Consent         []ConsentItem        `json:"consent"`
	Ignored         []string             `json:"ignored"`
	// Problems would stop a launch.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
}

// LifecycleCommand is one command of a stage.
type LifecycleCommand struct {
	Stage   string `json:"stage"`
	From    string `json:"from"`
	Command string `json:"command"`
}

// ConsentItem is something that needs consent.
type ConsentItem struct {
	devcontainer.Ask
	Granted bool `json:"granted"`
}

func (c ConsentItem) String() string { return describeAsk(c.Ask) }

// ExplainDevcontainer reads the current folder's devcontainer, or the one that choice names, with no
// engine and no network. With forget, it first withdraws the user's answers.
func (l *Launcher) ExplainDevcontainer(ctx context.Context, choice string, forget bool) (Explanation, error) {
	in := &inputs{Request: Request{InPlace: true, Devcontainer: choice}}
	if err := l.identify(ctx, in); err != nil {
		in.repo = nil // a folder's configuration can be read whatever git makes of the folder
	}
	quiet := *l
	quiet.DryRun = true
	d, err := quiet.openDevcontainer(ctx, in)
	if err != nil {
		return Explanation{}, err
	}
	if d == nil {
		quiet.tell(in.notes, nil)
		return Explanation{}, ui.Fail("%s has no devcontainer.json", l.checkout(in)).
			Hint("it would be .devcontainer/devcontainer.json, .devcontainer.json or .devcontainer/NAME/devcontainer.json")
	}
	if forget && !l.DryRun {
		if err := d.consent.Forget(); err != nil {
			return Explanation{}, err
		}
	}
	e := d.explain()
	e.Notes = append(e.Notes, in.notes...)
	err = d.answerAll(func(_ []devcontainer.Ask, ids []string) (bool, error) {
		yes, _ := d.consent.Answer(ids)
		return yes, nil
	})
	for _, ask := range d.Asks {
		e.Consent = append(e.Consent, ConsentItem{ask, d.answers[ask.ID()]})
	}
	return e, err
}

// explain describes the setup as it is without consent, when it can hold no secret.
func (d *dev) explain() Explanation {
	optional := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	relative := func(path string) *string {
		name, _ := disk.Within(d.file.Project, path)
		return optional(name)
	}
	e := Explanation{
		File: d.file.Name, Kind: d.file.Kind(), Features: d.file.FeatureIDs(), Unfetched: append([]string{}, d.unfetched()...),
		RemoteUser: optional(d.RemoteUser), ContainerUser: optional(d.ContainerUser), WorkspaceFolder: d.WorkspaceFolder,
		Mounts: append([]devcontainer.Mount{}, d.Mounts...), Ignored: append([]string{}, d.Skipped...),
		Args: map[string]string{}, ContainerEnv: map[string]string{}, RemoteEnv: map[string]string{},
		InstallOrder: []string{}, Lifecycle: d.file.Stages(), Commands: []LifecycleCommand{}, ForwardPorts: []string{}, Services: []string{},
		Consent: []ConsentItem{}, Problems: []string{}, Notes: []string{},
	}
	if d.Compose == nil {
		e.Image, e.Dockerfile, e.Context, e.Target = optional(d.Image), relative(d.Dockerfile), relative(d.Context), optional(d.Target)
		for _, arg := range d.Args {
			name, value, _ := strings.Cut(arg, "=")
			e.Args[name] = value
		}
	} else {
		for _, service := range d.Compose.Services {
			e.Services = append(e.Services, service.Name)
			for _, port := range service.Ports {
				e.ForwardPorts = append(e.ForwardPorts, service.Name+":"+port)
			}
		}
	}
	for _, variable := range d.ContainerEnv[d.ServiceVariables:] {
		e.ContainerEnv[variable.Name] = variable.Value.String()
	}
	for _, variable := range d.RemoteEnv {
		e.RemoteEnv[variable.Name] = variable.Value.String()
	}
	for _, feature := range d.Features {
		e.InstallOrder = append(e.InstallOrder, feature.ID)
	}
	for _, step := range d.Lifecycle {
		for _, command := range step.Commands {
			e.Commands = append(e.Commands, LifecycleCommand{step.Stage, step.From, command.Title})
		}
	}
	for _, port := range d.Ports {
		e.ForwardPorts = append(e.ForwardPorts, strconv.Itoa(port))
	}
	for _, key := range d.Editorial {
		e.Ignored = append(e.Ignored, key+": only an editor can use it")
	}
	if err := d.check(); err != nil {
		e.Problems = append(e.Problems, err.Error())
	}
	return e
}
