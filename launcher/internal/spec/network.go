package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/credentials"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/lists"
	"agentbox/internal/supervisor"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/services"
)

func asksForGate(flags Request) bool { return flags.Gate != nil && *flags.Gate }

// networkMode is that of --net, or else the one that the other flags need.
func networkMode(flags Request, allowlistByDefault bool) (string, error) {
	needing := Given(map[string]bool{
		"--safe": flags.Safe, "--strict": flags.Strict, "--learn": flags.Learn, "--gate": asksForGate(flags),
		"--secret": len(flags.Secrets) > 0, "--composer-auth": flags.ComposerAuth, "--npm-auth": flags.NPMAuth,
		"--port": len(flags.Ports) > 0, "--with": len(flags.With) > 0,
	})
	switch {
	case !slices.Contains([]string{"", gateway.ModeHost, gateway.ModeNone, gateway.ModeAllowlist, gateway.ModeOpen}, flags.Net):
		return "", ui.Usage("--net: %q is not a mode", flags.Net).Hint("choose host, none, allowlist or open")
	case flags.Net == gateway.ModeHost && len(needing) > 0:
		return "", ui.Usage("%s needs the gateway, and --net host has none", needing[0]).
			Hint("leave out one of them, or choose --net allowlist or --net open")
	case flags.Learn && (flags.Net == gateway.ModeNone || flags.Strict):
		return "", ui.Usage("--learn opens the network, so it cannot go with --net none or --strict").Hint("leave out one of them")
	case flags.Learn:
		return gateway.ModeOpen, nil
	case flags.Net != "":
		return flags.Net, nil
	case flags.Safe || allowlistByDefault || flags.Strict || len(flags.Allow) > 0 || asksForGate(flags):
		return gateway.ModeAllowlist, nil
	case len(needing) > 0 || len(flags.AllowLocal) > 0:
		return gateway.ModeOpen, nil
	}
	return gateway.ModeHost, nil
}

// Allowlist is the path of the project's list that the box uses.
func (r *Resolver) Allowlist() string { return r.Project.Allowlist(r.Agent.Name != agent.None) }

// readNetwork leaves Network nil on the host's network.
func (r *Resolver) readNetwork() error {
	flags := r.Flags
	mode, err := networkMode(flags, r.Defaults.Allowlist)
	if err != nil {
		return err
	}
	if len(flags.Allow) > 0 && mode != gateway.ModeAllowlist && !flags.Learn {
		r.Messages.Note("--allow has no effect with --net %s", mode)
	}
	if mode == gateway.ModeHost {
		return nil
	}
	if _, err := guestfiles.Find(r.Dirs.Cache); err != nil {
		return err
	}
	r.Network = &Network{TrustList: flags.TrustAllowlist, Config: supervisor.Config{
		Policy: gateway.Policy{Mode: mode, Strict: flags.Strict}, Learn: flags.Learn,
		UserList: r.Dirs.Setting(trust.UserList), ProjectList: r.Allowlist(),
	}}
	for _, read := range []func() error{r.readLocalHosts, r.readAllowedHosts, r.readLists, r.readSecrets, r.readPorts, r.readSidecars} {
		if err := read(); err != nil {
			return err
		}
	}
	r.readGate()
	return nil
}

// openLocal lets the box reach a local address, which no allowlist can do.
func (n *Network) openLocal(destination gateway.Destination, reason string) {
	n.Policy.Local = append(n.Policy.Local, gateway.Local{Destination: destination, Reason: reason})
	if destination.IsLoopback() && !slices.Contains(n.Loopback, destination.Port) {
		n.Loopback = append(n.Loopback, destination.Port)
	}
}

func (r *Resolver) readLocalHosts() error {
	destinations, err := r.localDestinations()
	for _, destination := range destinations {
		r.Network.openLocal(destination, "--allow-local")
	}
	return err
}

func (r *Resolver) localDestinations() (destinations []gateway.Destination, err error) {
	for _, text := range r.Flags.AllowLocal {
		destination, err := gateway.ParseDestination(text, 0)
		if err != nil {
			return nil, ui.Usage("--allow-local: %.80q is not HOST:PORT: %w", text, err).Hint("name one host and one port, such as localhost:11434")
		}
		destinations = append(destinations, destination)
	}
	return destinations, nil
}

// readAllowedHosts allows the package registries, the agent's hosts, and those of --allow.
func (r *Resolver) readAllowedHosts() error {
	n := r.Network
	allowed, err := network.ParseRules("--allow", r.Flags.Allow)
	if err != nil || n.Policy.Mode == gateway.ModeNone {
		return err
	}
	var registries, agentHosts []gateway.Rule
	var mirrors []gateway.Destination
	keys := r.Agent.Keys
	if r.Defaults.ModelAPIOnly {
		keys = lists.Filter(keys, r.hasVariable)
	} else {
		registries, agentHosts = gateway.MustParseRules(gateway.Registries...), gateway.MustParseRules(r.Agent.Hosts...)
		mirrors = credentials.Mirrors(r.Dirs.Home, r.Host)
	}
	for _, key := range keys {
		provider := r.Agent.APIOf(key)
		for _, host := range provider.Hosts {
			agentHosts = lists.Union(agentHosts, gateway.Rule{Host: host, Exact: true})
		}
		endpoint, set, err := r.endpoint(provider)
		if err != nil {
			return err
		}
		if set && !slices.ContainsFunc(n.Policy.Local, func(local gateway.Local) bool { return local.Destination == endpoint }) {
			n.openLocal(endpoint, "your model endpoint")
		}
	}
	for _, mirror := range mirrors {
		n.openLocal(mirror, gateway.ReasonMirror)
	}
	n.Policy.Groups = []gateway.Group{
		{Reason: gateway.ReasonRegistry, Rules: registries},
		{Reason: "the agent's own", Rules: agentHosts},
		{Reason: "--allow", Rules: allowed},
	}
	return nil
}

// endpoint returns where the user has pointed a provider's API, if they have.
func (r *Resolver) endpoint(provider agent.API) (destination gateway.Destination, set bool, err error) {
	address := r.Command.valueOf(provider.Endpoint)
	if address == "" {
		return destination, false, nil
	}
	if destination, err = gateway.DestinationOf(address); err != nil {
		return destination, false, ui.Usage("%s cannot be read: %w", provider.Endpoint, err).
			Hint("write an address such as https://models.example.com")
	}
	return destination, true, nil
}

// readLists reads the allowlists now, so that a bad line stops the launch. The gateway reads them again as they change.
func (r *Resolver) readLists() (err error) {
	n := r.Network
	if r.Flags.Strict || n.Policy.Mode != gateway.ModeAllowlist && !r.Flags.Learn {
		return nil
	}
	if _, err := trust.ReadList(n.UserList); err != nil {
		return err
	}
	n.ListChange, err = network.ReadListChange(r.Dirs.State, n.ProjectList)
	return err
}

func (r *Resolver) readPorts() error {
	for _, text := range r.Flags.Ports {
		onHost, inBox, mapped := strings.Cut(strings.TrimPrefix(text, "127.0.0.1:"), ":")
		if !mapped {
			inBox = onHost
		}
		hostPort, hostErr := strconv.ParseUint(onHost, 10, 16)
		boxPort, boxErr := strconv.ParseUint(inBox, 10, 16)
		if hostErr != nil || boxErr != nil || boxPort == 0 {
			return ui.Usage("--port: %.80q is not [HOST:]BOX", text).Hint("give port numbers, such as 3000 or 8080:80; ports open on 127.0.0.1 only")
		}
		r.Network.Ports = lists.Union(r.Network.Ports, supervisor.Port{Host: int(hostPort), Box: int(boxPort)})
	}
	return nil
}

func (r *Resolver) readSidecars() (err error) {
	r.Network.Sidecars, err = services.ParseSidecars(r.Flags.With)
	for _, sidecar := range r.Network.Sidecars {
		if name, _, _ := strings.Cut(sidecar.Variable, "="); !hasPrefix(r.Flags.Env, name+"=") {
			r.Network.Env = append(r.Network.Env, sidecar.Variable)
		}
	}
	return err
}

func (r *Resolver) readGate() {
	flags := r.Flags
	implied := flags.Gate == nil && flags.Safe && r.Network.Policy.Mode != gateway.ModeNone
	if (implied || asksForGate(flags)) && !flags.loggingIn {
		r.Network.Gate = &supervisor.Gate{Box: r.Box.Name, Folder: cmp.Or(r.Box.Workspace, r.Box.Project), Push: flags.History != boxgit.NoGit}
	}
	if asksForGate(flags) && flags.SSH {
		r.Messages.Note("with --ssh the box has your keys, so it can push to any allowed host without asking for your approval")
	}
}
