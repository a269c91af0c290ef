package state

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Import holds the part of a record that only an imported box has. It is replaced as a whole, never changed in place.
type Import struct {
	// Source is the repository's URL without a login, or its path.
	Source string `json:"source"`
	// Base is the commit that was checked out.
	Base string `json:"base"`
	// Toolchain and its Version were read from the file Pin at the import, before any box could write it.
	Toolchain string `json:"toolchain,omitempty"`
	Version   string `json:"version,omitempty"`
	Pin       string `json:"pin,omitempty"`
	// Dependencies are the folders that live in volumes.
	Dependencies []string       `json:"dependencies,omitempty"`
	Settings     ImportSettings `json:"settings"`
}

// ImportSettings are the flags that an imported box remembers from one launch to the next.
type ImportSettings struct {
	Net        string   `json:"net,omitempty"`
	Allow      []string `json:"allow,omitempty"`
	AllowLocal []string `json:"allow_local,omitempty"`
	Ports      []string `json:"ports,omitempty"`
	With       []string `json:"with,omitempty"`
	Env        []string `json:"env,omitempty"`
	Secrets    []string `json:"secrets,omitempty"`

	Preset string `json:"preset,omitempty"`
	// Image is a reference, or the absolute path of a Dockerfile.
	Image string   `json:"image,omitempty"`
	Apt   []string `json:"apt,omitempty"`

	Memory     int64   `json:"memory,omitempty"`
	CPUs       float64 `json:"cpus,omitempty"`
	OCIRuntime string  `json:"oci_runtime,omitempty"`
}

// Merged adds the given flags to the remembered flags. A port, service or variable replaces an earlier one of the same name.
func (s ImportSettings) Merged(given ImportSettings) ImportSettings {
	before := func(separator string) func(string) string {
		return func(text string) string { name, _, _ := strings.Cut(text, separator); return name }
	}
	whole := func(text string) string { return text }
	boxPort := func(text string) string { return text[strings.LastIndex(text, ":")+1:] }
	if given.Net == "" && len(given.Allow) > 0 && s.Net != "open" {
		given.Net = "allowlist"
	}
	if given.Preset+given.Image != "" {
		s.Preset, s.Image = given.Preset, given.Image
	}
	s.Net = cmp.Or(given.Net, s.Net)
	s.OCIRuntime = cmp.Or(given.OCIRuntime, s.OCIRuntime)
	s.Memory = cmp.Or(given.Memory, s.Memory)
	s.CPUs = cmp.Or(given.CPUs, s.CPUs)
	s.Allow = merge(s.Allow, given.Allow, whole)
	s.AllowLocal = merge(s.AllowLocal, given.AllowLocal, whole)
	s.Apt = merge(s.Apt, given.Apt, whole)
	s.Ports = merge(s.Ports, given.Ports, boxPort)
	s.With = merge(s.With, given.With, before(":"))
	s.Env = merge(s.Env, given.Env, before("="))
	s.Secrets = merge(s.Secrets, given.Secrets, before("@"))
	return s
}

func merge(list, more []string, key func(string) string) []string {
	list = slices.Clone(list)
	for _, text := range more {
		if at := slices.IndexFunc(list, func(old string) bool { return key(old) == key(text) }); at >= 0 {
			list[at] = text
		} else {
			list = append(list, text)
		}
	}
	return list
}

// Purposes of an imported box's session.
const (
	// Idle keeps the box running for commands.
	Idle = "idle"
	// Deps installs dependencies, and can reach the package registries.
	Deps = "deps"
	// AgentInside runs an agent, and can reach the agent's API.
	AgentInside = "agent"
)

// ImportedLaunch is what a launch asks of an imported box.
type ImportedLaunch struct {
	Purpose string
	// Given is merged into the box's settings. Reset empties those settings first.
	Given ImportSettings
	Reset bool
	// Dir is where Deps runs, from the workspace's root.
	Dir string
}

// ImportsDir holds a folder for each import, by its name without the @.
func (s Store) ImportsDir() string { return filepath.Join(s.Dir, "imports") }

// DraftPrefix starts the name of a folder in ImportsDir while its import is under way.
const DraftPrefix = ".draft-"
