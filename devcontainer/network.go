package devcontainer

import (
	"slices"
	"strings"
)

// ownNetwork is the engine's default network, on which the specification expects a container to be.
const ownNetwork = "bridge"

// ControlsNetwork reports whether the container may change its network's interfaces, routes and firewall.
func (s Setup) ControlsNetwork() bool {
	capabilities := slices.Clone(s.CapAdd)
	for _, arg := range s.RunArgs {
		if list, found := strings.CutPrefix(arg, "--cap-add="); found {
			capabilities = append(capabilities, strings.Split(list, ",")...)
		}
	}
	return s.Privileged || slices.ContainsFunc(capabilities, func(name string) bool {
		name = strings.TrimPrefix(strings.ToUpper(name), "CAP_")
		return name == "NET_ADMIN" || name == "ALL"
	})
}

// protectHostNetwork keeps a container that controls its network off the host's network, where its dockerd or its firewall
// script would rewrite the host's own rules.
func (r *resolver) protectHostNetwork() {
	if r.Network == "" && r.Compose == nil && !r.in.Isolated && r.ControlsNetwork() {
		r.Network = ownNetwork
		r.MovedOffHost = true
	}
}
