// Package explain is `agentbox devcontainer`.
package explain

import (
	"context"
	"strconv"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/devsetup"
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

func (c ConsentItem) String() string { return devsetup.DescribeAsk(c.Ask) }

// Explain reads the current folder's devcontainer, or the one that choice names, with no backend and no network.
// With forget, it first withdraws the user's answers.
func Explain(ctx context.Context, host *box.Host, choice string, forget bool) (Explanation, error) {
	project, err := host.FindProject(ctx)
	if err != nil || project.InGitDir() {
		project.Repo = nil // a folder's configuration can be read whatever git makes of the folder
	}
	id := host.LocateID(ctx, project.Repo, state.InPlaceID(project.Dir, state.InPlace))
	options := devsetup.Options{Project: project.NearestDevcontainerDir(), Choice: choice, ID: host.EngineID(id)}
	var messages ui.Messages
	d, err := devsetup.Open(ctx, host.ForDryRun(), options, &messages)
	if err != nil {
		return Explanation{}, err
	}
	if d == nil {
		host.Streams.Tell(messages.Notes, nil)
		return Explanation{}, ui.Fail("%s has no devcontainer.json", options.Project).
			Hint("it would be .devcontainer/devcontainer.json, .devcontainer.json or .devcontainer/NAME/devcontainer.json")
	}
	if forget && !host.DryRun {
		if err := d.ForgetAnswers(); err != nil {
			return Explanation{}, err
		}
	}
	e := describe(d)
	e.Notes = append(e.Notes, messages.Notes...)
	err = d.UseStoredAnswers()
	for _, ask := range d.Asks {
		e.Consent = append(e.Consent, ConsentItem{Ask: ask, Granted: d.Granted(ask)})
	}
	return e, err
}

// optional is how JSON gets null for an empty text.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// describe goes by the setup as it is without consent, when it can hold no secret.
func describe(d *devsetup.Devcontainer) Explanation {
	e := Explanation{
		File: d.File.Name, Kind: d.File.Kind(), Features: d.File.FeatureIDs(), Unfetched: append([]string{}, d.Unfetched()...),
		RemoteUser: optional(d.RemoteUser), ContainerUser: optional(d.ContainerUser), WorkspaceFolder: d.WorkspaceFolder,
		Mounts: append([]devcontainer.Mount{}, d.Mounts...), Ignored: append([]string{}, d.Skipped...), Lifecycle: d.File.Stages(),
		Args: map[string]string{}, ContainerEnv: map[string]string{}, RemoteEnv: map[string]string{},
		InstallOrder: []string{}, Commands: []LifecycleCommand{}, ForwardPorts: []string{}, Services: []string{},
		Consent: []ConsentItem{}, Problems: []string{}, Notes: []string{},
	}
	e.describeSource(d)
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
			e.Commands = append(e.Commands, LifecycleCommand{Stage: step.Stage, From: step.From, Command: command.Title})
		}
	}
	e.ForwardPorts = append(e.ForwardPorts, lists.Map(d.Ports, strconv.Itoa)...)
	for _, key := range d.Editorial {
		e.Ignored = append(e.Ignored, key+": only an editor can use it")
	}
	if err := d.Check(); err != nil {
		e.Problems = append(e.Problems, err.Error())
	}
	return e
}

// describeSource fills in the compose services or, without any, what the image is built from.
func (e *Explanation) describeSource(d *devsetup.Devcontainer) {
	if d.Compose != nil {
		for _, service := range d.Compose.Services {
			e.Services = append(e.Services, service.Name)
			for _, port := range service.Ports {
				e.ForwardPorts = append(e.ForwardPorts, service.Name+":"+port)
			}
		}
		return
	}
	relative := func(path string) *string {
		name, _ := disk.Within(d.File.Project, path)
		return optional(name)
	}
	e.Image, e.Dockerfile, e.Context, e.Target = optional(d.Image), relative(d.Dockerfile), relative(d.Context), optional(d.Target)
	for _, arg := range d.Args {
		name, value, _ := strings.Cut(arg, "=")
		e.Args[name] = value
	}
}
