package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/internal/supervisor"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/probe"
	"agentbox/launcher/internal/spec"
)

// loopbackUse is a setting that names a port on loopback.
type loopbackUse struct {
	setting string
	port    int
}

var loopbackAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:(https?)://(?:[^/@\s]*@)?|^|[^\w.-])(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?::(\d+)|$|[^\w.-])`)
})

// loopbackPort returns the port of the first address on loopback in a text, or 0.
func loopbackPort(text string) int {
	for _, match := range loopbackAddress().FindAllStringSubmatch(text, -1) {
		switch scheme, port := strings.ToLower(match[1]), match[2]; {
		case port != "":
			number, _ := strconv.ParseUint(port, 10, 16)
			return int(number)
		case scheme == "http":
			return 80
		case scheme == "https":
			return 443
		}
	}
	return 0
}

const npmRegistrySetting = "npm's registry"

func loopbackUses(s *spec.Spec) (uses []loopbackUse) {
	add := func(setting, value string) {
		if port := loopbackPort(value); port != 0 && !strings.EqualFold(setting, "NO_PROXY") {
			uses = lists.Union(uses, loopbackUse{setting: setting, port: port})
		}
	}
	for _, variable := range s.Command.Env {
		add(variable.Name, variable.Value)
	}
	add(npmRegistrySetting, s.Host.NPMRegistry)
	add("the command", strings.Join(s.Command.Args, " "))
	return uses
}

func settingsOf(uses []loopbackUse) string {
	return strings.Join(lists.Map(uses, func(use loopbackUse) string { return use.setting }), ", ")
}

func onHostNetwork(s *spec.Spec, o Observed) bool {
	return s.Network == nil && o.Devcontainer.OnHostNetwork()
}

// planLoopback finds out whose loopback the box has. If that is not the user's, the link joins the two.
func (p *planner) planLoopback() {
	settings := p.plan.link
	var cause string
	switch {
	case p.spec.Network != nil:
		settings.Bridges.OwnLoopback = true
		return
	case !p.dev.OnHostNetwork():
		cause = "the devcontainer has a network of its own"
	case isFalse(p.observed.Findings.SharesLoopback) || p.observed.Decision.Reuses() && p.observed.Record.Container.OwnNetwork:
		cause = p.observed.BackendName + " runs in a VM or in a network of its own"
		p.leaveEnginesNetwork()
		if p.dev != nil {
			settings.Ports = lists.Map(p.dev.Ports, func(port int) supervisor.Port { return supervisor.Port{Host: port, Box: port} })
		}
	default:
		return
	}
	settings.Bridges.OwnLoopback, settings.Loopback = true, p.spec.Bridges.HostPorts
	uses := loopbackUses(p.spec)
	for _, use := range uses {
		if p.namesHostsServer(use.setting) {
			settings.Loopback = lists.Union(settings.Loopback, use.port)
		}
	}
	// Any other setting may as well mean a server in the box, whose port has to stay free.
	uses = lists.Filter(uses, func(use loopbackUse) bool { return !slices.Contains(settings.Loopback, use.port) })
	if len(uses) > 0 {
		flags := []string{"--net host"}
		for _, use := range uses {
			flags = lists.Union(flags, fmt.Sprint("--allow-local localhost:", use.port))
		}
		p.messages.Warn("%s: localhost in the box is not this machine, as %s; if you mean this machine, add %s",
			settingsOf(uses), cause, strings.Join(flags, " "))
	}
}

// namesHostsServer is true for the settings that cannot mean a server in the box: the model's endpoint, a proxy and npm's registry.
func (p *planner) namesHostsServer(setting string) bool {
	return setting == npmRegistrySetting || slices.Contains(config.ProxyVariables, setting) || slices.Contains(p.spec.Agent.Forward, setting)
}

// leaveEnginesNetwork gives the box a network of its own. The network of an engine's VM is of no use to the user, and on it the boxes
// would take each other's ports. A box that starts containers stays there, to reach their ports.
func (p *planner) leaveEnginesNetwork() {
	o := p.observed
	startsContainers := p.spec.Container.DockerSocket || p.dev != nil && slices.ContainsFunc(p.dev.Mounts, devsetup.IsDockerSocket)
	asksForHost := p.dev != nil && p.dev.Network == "host"
	p.plan.ownNetwork = o.Findings.OwnNetworks != nil && *o.Findings.OwnNetworks && !startsContainers && !asksForHost
	if o.Decision.Reuses() {
		p.plan.ownNetwork = o.Record.Container.OwnNetwork
	}
	if p.plan.ownNetwork {
		p.plan.Network = probe.OwnNetwork
	}
	p.plan.link.Bridges.SharedNetwork = !p.plan.ownNetwork
}

// ExplainDownloadFailure returns a likely cause of a failed build or installation, or "". Those never have the gateway.
func ExplainDownloadFailure(s *spec.Spec, o Observed) string {
	uses := lists.Filter(loopbackUses(s), func(use loopbackUse) bool {
		return use.setting == npmRegistrySetting || slices.Contains(config.ProxyVariables, use.setting)
	})
	if shared := o.Findings.SharesLoopback; len(uses) == 0 || o.Capabilities.Native || shared != nil && *shared {
		return ""
	}
	return fmt.Sprintf("%s: %s runs in a VM or in a network of its own, where builds and installers may not reach this machine's localhost; "+
		"give an address that the engine reaches, such as host.docker.internal or host.containers.internal", settingsOf(uses), o.BackendName)
}
