package plan

import (
	"slices"

	"agentbox/internal/agent"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/probe"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
)

func needsInstall(s *spec.Spec, o Observed) bool {
	return s.Agent.Name != agent.None && (s.Agent.Refresh || o.Install.Dir == "" && !o.Decision.Reuses())
}

// IsSlow reports whether Provision has to build, install or check out anything.
func IsSlow(s *spec.Spec, o Observed) bool {
	return !o.Image.Ready || s.Image.Rebuild || needsInstall(s, o) || o.Snapshot.New
}

// Provision returns the operations that provide the image, the agent and the workspace's files.
func Provision(s *spec.Spec, o Observed) (operations []apply.Operation) {
	if s.Policy.FixedPorts { // this fails while the box that runs is still untouched
		operations = append(operations, network.CheckPorts{Ports: s.Network.Ports})
	}
	var build []apply.Operation
	if !o.Decision.Reuses() && (!o.Image.Ready || s.Image.Rebuild) {
		build = append(build, apply.BuildImage{Rebuild: s.Image.Rebuild, Backend: o.BackendReference})
	}
	install := installAgent(s, o)
	if s.Image.Rebuild { // the installer runs in the built-in image, which may be the one that is rebuilt
		build, install = append(build, install...), nil
	}
	return append(operations, apply.Together{build, install, o.Workspace.Provision(input(s, o))})
}

func installAgent(s *spec.Spec, o Observed) []apply.Operation {
	installer := agents.Installer{Agent: s.Agent.Agent, Refresh: s.Agent.Refresh, PreStart: s.Command.PreStart}
	if o.Capabilities.HoldsVolumes { // Arrange puts the agent into the image
		return nil
	}
	if isRemote(o) && s.Agent.Name != agent.None {
		// It gets no variables: no secret goes to that machine, and this machine's proxy is of no use there.
		return []apply.Operation{agents.InstallInVolumes{Installer: installer}}
	}
	if !needsInstall(s, o) {
		return nil
	}
	installer.Env = s.Command.Env
	install := agents.Install{Installer: installer, KeptContainer: o.Decision.Reuses()}
	if labels(s, o) {
		install.Label = "z"
	}
	return []apply.Operation{install}
}

// Arrange returns the operations that need the image, and whose results the container's plan needs.
// The user's uncommitted changes move only after the slow ones have succeeded.
func Arrange(s *spec.Spec, o Observed) (operations []apply.Operation) {
	if o.Devcontainer != nil && o.Devcontainer.Compose != nil {
		operations = append(operations, services.BuildCompose{Devcontainer: o.Devcontainer, Rebuild: s.Image.Rebuild})
	}
	if s.Network != nil {
		for _, sidecar := range s.Network.Sidecars {
			operations = append(operations, services.PullSidecar{Image: sidecar.Image})
		}
	}
	if o.Capabilities.HoldsVolumes {
		operations = append(operations, addPrograms(s, o))
	}
	operations = slices.Concat(operations, probes(s, o), findPrograms(s, o), o.Workspace.Arrange(input(s, o), usedFiles(s, o)))
	if o.Snapshot.ErasesBox {
		var erase session.EraseBox
		if o.Record.Pending() {
			erase.PendingCommand = o.Record.Stage.Command
		}
		operations = append(append(operations, removeContainer(o)...), erase)
	}
	if s.Policy.Folders == nil {
		operations = append(operations, agents.PrepareUsersFolders{Agent: s.Agent.Agent, HasKey: s.Agent.HasKey})
	} else if s.Command.Task == nil { // --block-folder may name a login, which has to be there when the mounts are planned
		operations = append(operations, agents.PrepareFolders{Agent: s.Agent.Agent, Folders: *s.Policy.Folders})
	}
	return operations
}

// probes asks the backend the questions whose answers this launch needs and lacks.
func probes(s *spec.Spec, o Observed) (operations []apply.Operation) {
	if s.Policy.Hardened {
		operations = append(operations, probe.CheckHardening{})
	}
	if o.Capabilities.Native || isRemote(o) {
		return operations
	}
	usesSocket := s.Container.DockerSocket || o.Devcontainer != nil && slices.ContainsFunc(o.Devcontainer.Mounts, devsetup.IsDockerSocket)
	run := probe.Run{
		Loopback:    !o.Findings.KnowsNetwork() && onHostNetwork(s, o),
		FileEvents:  o.Findings.FileEvents == nil && s.Command.WatchesFiles,
		Socket:      o.Findings.Socket == nil && usesSocket && !o.Decision.Reuses(),
		NeedsSocket: s.Container.DockerSocket, Backend: o.BackendName,
	}
	if run.Loopback || run.FileEvents || run.Socket {
		operations = append(operations, run)
	}
	return operations
}

// usedFiles lists the host's files that the launch mounts or builds from.
func usedFiles(s *spec.Spec, o Observed) []string {
	paths := []string{o.Devcontainer.Path(), o.Source.Dockerfile}
	if o.Devcontainer != nil {
		paths = append(paths, o.Devcontainer.File.Parts()...)
	}
	for _, mount := range s.Container.Mounts {
		paths = append(paths, mount.Source)
	}
	return paths
}

func removeContainer(o Observed) []apply.Operation {
	if o.Decision.Action != Replace {
		return nil
	}
	return []apply.Operation{session.RemoveContainer{EndsSession: o.Decision.StopFirst}}
}
