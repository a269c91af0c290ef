package cli

import (
	"context"
	"slices"

	"github.com/alecthomas/kong"

	"agentbox/internal/kube"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// clusterFlags send a task to Kubernetes. Like the session flags, they can come from default-flags and variables.
type clusterFlags struct {
	Kubernetes        clusterChoice `group:"cluster" help:"run the task as a Pod in kubectl's current context; --kubernetes=CONTEXT chooses another context"`
	NoKubernetes      bool          `group:"cluster" help:"run the task with podman or docker, even if default-flags has --kubernetes"`
	Namespace         string        `group:"cluster" placeholder:"NAME" help:"put the Pod in this namespace instead of the context's"`
	Registry          string        `group:"cluster" placeholder:"HOST/PATH" help:"push the Pod's image to HOST/PATH/agentbox"`
	PodTemplate       string        `group:"cluster" placeholder:"FILE" complete:"paths" help:"add this file's node selectors, tolerations and pull secrets to the Pod"`
	AcceptOpenNetwork bool          `group:"cluster" negatable:"" help:"start the Pod even if the cluster lets it reach the network directly, which bypasses the allowlist"`
}

var clusterFlagNames = []string{"kubernetes", "no-kubernetes", "namespace", "registry", "pod-template", "accept-open-network"}

// clusterChoice is a switch that may have a context's name as its value.
type clusterChoice struct {
	isOn    bool
	context string
}

func (clusterChoice) IsBool() bool { return true }

func (c *clusterChoice) Decode(ctx *kong.DecodeContext) error {
	value := "true"
	if ctx.Scan.Peek().Type == kong.FlagValueToken {
		value = ctx.Scan.Pop().String()
	}
	on, isSwitch := parseSwitch(value)
	*c = clusterChoice{isOn: on || !isSwitch}
	if !isSwitch {
		c.context = value
	}
	return nil
}

// withClusterFlags adds the cluster flags that a command has to those that the user's defaults may name.
func (s flagSet) withClusterFlags(command flagSet) flagSet {
	for _, flag := range command {
		if known, _ := s.long(flag.Name); known == nil && slices.Contains(clusterFlagNames, flag.Name) {
			s = append(slices.Clip(s), flag)
		}
	}
	return s
}

// settings returns nil unless the flags choose a cluster. engine names the container engine that will build the Pod's image.
func (f clusterFlags) settings(ctx context.Context, a *app, l *launcher.Launcher, engine string) (*kube.Settings, error) {
	if !f.Kubernetes.isOn {
		for _, name := range []string{"namespace", "registry", "pod-template"} {
			if a.given(name) != "" {
				return nil, ui.Usage("--%s is only for a task on Kubernetes", name).Hint("add --kubernetes")
			}
		}
		return nil, nil
	}
	settings, err := kube.Settings{
		Context: f.Kubernetes.context, Namespace: f.Namespace, Registry: f.Registry, Engine: engine,
		Template: a.dirs.Expand(f.PodTemplate, a.dirs.Home), AcceptOpenNetwork: f.AcceptOpenNetwork,
	}.Complete(ctx, l.Runner, a.dirs)
	return &settings, err
}
