package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/launcher/internal/spec"
)

// loopbackUse is a setting that names a port on loopback.
type loopbackUse struct {
	setting, port string
}

var loopbackAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:(https?)://(?:[^/@\s]*@)?|^|[^\w.-])(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?::(\d+)|$|[^\w.-])`)
})

// loopbackPort returns the port of the first address on loopback in a text, or "".
func loopbackPort(text string) string {
	for _, match := range loopbackAddress().FindAllStringSubmatch(text, -1) {
		switch scheme, port := strings.ToLower(match[1]), match[2]; {
		case port != "":
			return port
		case scheme == "http":
			return "80"
		case scheme == "https":
			return "443"
		}
	}
	return ""
}

const npmRegistrySetting = "npm's registry"

func loopbackUses(s *spec.Spec) (uses []loopbackUse) {
	add := func(setting, value string) {
		if port := loopbackPort(value); port != "" && !strings.EqualFold(setting, "NO_PROXY") {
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

// forwardsPorts is true if a devcontainer relies on the host's network for its forwardPorts.
func forwardsPorts(s *spec.Spec, o Observed) bool {
	return onHostNetwork(s, o) && o.Devcontainer != nil && len(o.Devcontainer.Ports) > 0
}

// warnOfLoopback names the settings that will not work because the box has another loopback than the user.
func (p *planner) warnOfLoopback() {
	var cause string
	switch {
	case p.spec.Network != nil:
		return
	case !p.dev.OnHostNetwork():
		cause = "the devcontainer has a network of its own"
	case isFalse(p.observed.Findings.SharesLoopback):
		cause = p.observed.BackendName + " runs in a VM or in a network of its own"
	default:
		return
	}
	if uses := loopbackUses(p.spec); len(uses) > 0 {
		var flags []string
		for _, use := range uses {
			flags = lists.Union(flags, "--allow-local localhost:"+use.port)
		}
		p.messages.Warn("%s: the box cannot reach this machine's localhost, as %s; add %s", settingsOf(uses), cause, strings.Join(flags, " "))
	}
	if forwardsPorts(p.spec, p.observed) {
		p.messages.Warn("forwardPorts: this machine may not reach the box's ports, as %s; add --net open to publish them", cause)
	}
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
