package spec

import (
	"os"
	"slices"

	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
)

// chooseAPIs turns on the agent's APIs that a variable chooses, such as a cloud's. The variables that the user gives the box go before the host's.
func (r *Resolver) chooseAPIs(given []config.Variable) {
	environment := os.Environ()
	for _, variable := range given {
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	if !r.Flags.loggingIn {
		r.Agent.Agent = r.Agent.WithAPIsChosenBy(environment)
	}
}

// readKeyFiles gives the box each file that a chosen API's key names, at the same path. It also says if such an API has no key at all.
func (r *Resolver) readKeyFiles() error {
	chosen := r.Agent.ChosenAPIs()
	hasKey := false
	for _, api := range chosen {
		keys := lists.Filter(api.Keys, r.hasVariable)
		hasKey = hasKey || len(keys) > 0
		for _, key := range keys {
			if api.KeysAreFiles && r.Command.valueOf(key) == os.Getenv(key) {
				r.Agent.Setup.Add(agents.ReadKeyFile(r.Dirs, os.Getenv(key)))
			}
		}
	}
	if len(chosen) > 0 && !hasKey && len(r.Container.Mounts) == 0 {
		r.Messages.Note("%s is set, but the box gets no credentials for that service; %s", chosen[0].When, chosen[0].Hint)
	}
	return nil
}

// canStandIn reports whether the gateway knows where one of the agent's keys may go, and so can keep it out of the box.
func (r *Resolver) canStandIn(key string) bool {
	api := r.Agent.APIOf(key)
	return len(api.Hosts) > 0 || r.Command.valueOf(api.Endpoint) != ""
}

// keysStayOutside reports whether the agent has a key, and the gateway can keep all that it has out of the box.
func (r *Resolver) keysStayOutside() bool {
	goesInside := func(key string) bool { return r.hasVariable(key) && !r.canStandIn(key) }
	return r.hasKey() && !r.Flags.RealKeys && !slices.ContainsFunc(r.Agent.Keys, goesInside)
}

func (r *Resolver) checkSafeLogin() error {
	if !r.Flags.Safe || r.Flags.loggingIn || !r.Command.StartsAgent || !r.Agent.LogsIn() {
		return nil
	}
	// A cloud's credentials may also come from a mount, or from a proxy of the user's.
	if r.Agent.HasKey || len(r.Agent.ChosenAPIs()) > 0 || agents.SafeLogin(r.Dirs, r.Agent.Agent) != "" {
		return nil
	}
	return ui.Fail("a safe box does not get your login for %s, and has no key or login of its own", r.Agent.Name).
		Hint("run `agentbox auth login --agent %s`%s", r.Agent.Name, r.Agent.OrSetKey())
}
