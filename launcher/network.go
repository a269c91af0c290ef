package launcher

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/credentials"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/supervisor"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// network is what a launch behind the gateway asks of it.
type network struct {
	supervisor.Config
	guest guestfiles.Files
	with  []sidecar
	// npmrc has the user's registry logins, with placeholders.
	npmrc string
	// list is nil if the project's does not count. Unapproved are its rules that lack consent.
	list       *trust.ProjectList
	unapproved []gateway.Rule
	shrunk     bool
}

// mode works out the network mode from --net, or from the flags that need one.
func (r Request) mode() (string, error) {
	needing := chosenFlags(map[string]bool{
		"--safe": r.Safe, "--strict": r.Strict, "--learn": r.Learn, "--secret": len(r.Secrets) > 0, "--composer-auth": r.ComposerAuth,
		"--npm-auth": r.NPMAuth, "--port": len(r.Ports) > 0, "--with": len(r.With) > 0, "--gate": r.asksForGate(),
	})
	switch {
	case !slices.Contains([]string{"", gateway.ModeHost, gateway.ModeNone, gateway.ModeAllowlist, gateway.ModeOpen}, r.Net):
		return "", ui.Usage("--net: %q is not a mode", r.Net).Hint("choose host, none, allowlist or open")
	case r.Net == gateway.ModeHost && len(needing) > 0:
		return "", ui.Usage("%s needs the gateway, and --net host has none", needing[0]).Hint("leave out one of them, or choose --net allowlist or --net open")
	case r.Learn && (r.Net == gateway.ModeNone || r.Strict):
		return "", ui.Usage("--learn opens the network, so it cannot go with --net none or --strict").Hint("leave out one of them")
	case r.Learn:
		return gateway.ModeOpen, nil
	case r.Net != "":
		return r.Net, nil
	case r.Safe || r.Staging != nil || r.Strict || len(r.Allow) > 0 || r.asksForGate():
		return gateway.ModeAllowlist, nil
	case len(needing) > 0 || len(r.AllowLocal) > 0:
		return gateway.ModeOpen, nil
	}
	return gateway.ModeHost, nil
}

func chosenFlags(flags map[string]bool) (names []string) {
	for name, given := range flags {
		if given {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// readNetwork leaves in.net nil on the host's network.
func (l *Launcher) readNetwork(in *inputs) error {
	list := l.projectList(in, in.agent.Name != agent.None)
	if in.Staging != nil && in.Staging.Observe && !in.Strict && in.Net == "" && !trust.Decided(l.Dirs.State, list) {
		in.Learn = true
		in.note("this project has no %s yet, so the network is open and recorded; --strict closes it", trust.CommandList)
	}
	mode, err := in.mode()
	if err != nil {
		return err
	}
	if len(in.Allow) > 0 && mode != gateway.ModeAllowlist && !in.Learn {
		in.note("--allow has no effect with --net %s", mode)
	}
	if mode == gateway.ModeHost {
		return nil
	}
	n := &network{Config: supervisor.Config{
		Policy: gateway.Policy{Mode: mode, Strict: in.Strict}, Learn: in.Learn, Relay: in.loggingIn,
		UserList: l.Dirs.Setting(trust.UserList), ProjectList: list,
	}}
	if in.net = n; in.Visit != nil {
		wire := wireOf(in.identity)
		n.Tripwire, n.ProjectList = &wire, ""
	}
	if n.guest, err = guestfiles.Find(l.Dirs.Cache); err != nil {
		return err
	}
	n.Guest = n.guest.Command(boxGuest)
	for _, read := range []func(*inputs) error{l.readPolicy, l.readLists, l.readSecrets, readPorts, readSidecars, readGate} {
		if err := read(in); err != nil {
			return err
		}
	}
	return nil
}

func (l *Launcher) projectList(in *inputs, forAgent bool) string {
	dir, _ := l.usersCheckout(in)
	if forAgent {
		return dir + "/" + trust.AgentList
	}
	return dir + "/" + trust.CommandList
}

func parseRules(origin string, texts []string) (rules []gateway.Rule, err error) {
	for _, text := range texts {
		for one := range strings.SplitSeq(text, ",") {
			rule, err := gateway.ParseRule(one)
			if err != nil {
				return nil, ui.Usage("%s: %w", origin, err).Hint(gateway.RuleForm)
			}
			if gateway.IsLocal(rule.Host) {
				return nil, ui.Usage("%s: no list can open %s, which is a local address", origin, rule.Host).Hint("launch the box with --allow-local HOST:PORT")
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func (l *Launcher) readPolicy(in *inputs) error {
	n := in.net
	policy := &n.Policy
	open := func(d gateway.Destination, reason string) {
		policy.Local = append(policy.Local, gateway.Local{Destination: d, Reason: reason})
		if d.IsLoopback() && !slices.Contains(n.Loopback, d.Port) {
			n.Loopback = append(n.Loopback, d.Port)
		}
	}
	for _, text := range in.AllowLocal {
		d, err := gateway.ParseDestination(text, 0)
		if err != nil {
			return ui.Usage("--allow-local: %.80q is not HOST:PORT: %w", text, err).Hint("name one host and one port, such as localhost:11434")
		}
		open(d, "--allow-local")
	}
	allowed, err := parseRules("--allow", in.Allow)
	if err != nil || policy.Mode == gateway.ModeNone {
		return err
	}
	registries, agents := gateway.MustParseRules(gateway.Registries...), gateway.MustParseRules(in.agent.Hosts...)
	mirrors := credentials.Mirrors(l.Dirs.Home, in.host)
	if in.apiOnly {
		registries, agents, mirrors = nil, nil, nil
	}
	for _, key := range in.agent.Keys {
		provider := agent.ProviderOf(key)
		if in.apiOnly && in.valueOf(key) == "" && !slices.ContainsFunc(in.Secrets, func(text string) bool { return strings.HasPrefix(text, key+"@") }) {
			continue
		}
		for _, host := range provider.Hosts {
			agents = union(agents, gateway.Rule{Host: host, Exact: true})
		}
		if endpoint, set, err := in.endpoint(provider); err != nil {
			return err
		} else if set && !slices.ContainsFunc(policy.Local, func(l gateway.Local) bool { return l.Destination == endpoint }) {
			open(endpoint, "your model endpoint")
		}
	}
	for _, mirror := range mirrors {
		open(mirror, gateway.ReasonMirror)
	}
	policy.Groups = []gateway.Group{{Reason: gateway.ReasonRegistry, Rules: registries}, {Reason: "the agent's own", Rules: agents}, {Reason: "--allow", Rules: allowed}}
	return nil
}

// endpoint returns where the user has pointed a provider's API, if they have.
func (in *inputs) endpoint(provider agent.Provider) (d gateway.Destination, set bool, err error) {
	address := in.valueOf(provider.Endpoint)
	if address == "" {
		return d, false, nil
	}
	if d, err = gateway.DestinationOf(address); err != nil {
		return d, false, ui.Usage("%s cannot be read: %w", provider.Endpoint, err).Hint("write an address such as https://models.example.com")
	}
	return d, true, nil
}

// valueOf returns what the box would get for a variable.
func (in *inputs) valueOf(name string) (value string) {
	for _, variable := range in.env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

// readLists reads them now, so that a bad line stops the launch. The gateway reads them again as they change.
func (l *Launcher) readLists(in *inputs) (err error) {
	n := in.net
	if in.Strict || n.Policy.Mode != gateway.ModeAllowlist && !in.Learn {
		return nil
	}
	if _, err := trust.ReadList(n.UserList); err != nil {
		return err
	}
	if n.list, err = trust.OpenProjectList(l.Dirs.State, n.ProjectList); err == nil {
		n.unapproved, n.shrunk, err = n.list.Review()
	}
	return err
}

func readPorts(in *inputs) error {
	for _, text := range in.Ports {
		host, box, mapped := strings.Cut(strings.TrimPrefix(text, "127.0.0.1:"), ":")
		if !mapped {
			box = host
		}
		hostPort, hostErr := strconv.ParseUint(host, 10, 16)
		boxPort, boxErr := strconv.ParseUint(box, 10, 16)
		if cmp.Or(hostErr, boxErr) != nil || boxPort == 0 {
			return ui.Usage("--port: %.80q is not [HOST:]BOX", text).Hint("give port numbers, such as 3000 or 8080:80; ports open on 127.0.0.1 only")
		}
		in.net.Ports = union(in.net.Ports, supervisor.Port{Host: int(hostPort), Box: int(boxPort)})
	}
	return nil
}

// boxID stands for the box among all that share an engine.
func (l *Launcher) boxID(in *inputs) string { return disk.HashName(in.identity.ID, l.stateLabel()) }
