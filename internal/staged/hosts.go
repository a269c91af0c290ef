package staged

import (
	"cmp"
	"net/netip"
	"slices"

	"agentbox/internal/gateway"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/trust"
	"agentbox/launcher"
)

// The classes of a host, the most worrying first.
const (
	Blocked    = "blocked"
	Unexpected = "unexpected"
	Allowed    = "allowed"
	Registry   = "registry"
)

// Host sums up a box's contacts with one destination.
type Host struct {
	gateway.Destination
	Class    string `json:"class"`
	Reason   string `json:"reason"`
	Contacts int    `json:"contacts"`
	Sent     int64  `json:"sent"`
	Received int64  `json:"received"`
	// Rule is the allowlist line that would allow the host. It is empty if the host is allowed already, or no line can allow it.
	Rule string `json:"rule,omitempty"`
}

// hostsOf sums up a box's contacts by destination. It classes them by the allowlists as they are now, so a host that the user
// has trusted since the run counts as allowed. observed is true if the run's network was open.
func hostsOf(l *launcher.Launcher, id string, observed bool) []Host {
	files := supervisor.Files{Box: state.Store{Dir: l.Dirs.State}.Box(id)}
	settings, _ := files.Load()
	contacts, _, _ := gateway.Contacts(files.Log(), 0)
	policy := settings.Policy
	lists := trust.WatchLists(l.Dirs.State, settings.UserList, settings.ProjectList)
	open := observed || policy.Mode == gateway.ModeOpen
	policy.Mode = gateway.ModeAllowlist

	type key struct {
		gateway.Destination
		refused bool
	}
	hosts := []Host{}
	at := map[key]int{}
	for _, contact := range contacts {
		k := key{contact.Destination, contact.Verdict == gateway.Refused}
		if _, seen := at[k]; !seen {
			host := Host{Destination: contact.Destination, Class: Allowed, Reason: policy.Reason(contact.Destination, lists)}
			switch {
			case k.refused:
				host.Class, host.Reason = Blocked, contact.Reason
			case host.Reason == gateway.ReasonUnlisted && open:
				host.Class = Unexpected
			case host.Reason == gateway.ReasonUnlisted:
				host.Reason = "on a list at the time"
			case host.Reason == gateway.ReasonRegistry || host.Reason == gateway.ReasonMirror:
				host.Class = Registry
			}
			// No rule is offered for an IP address, which does not tell the user whose it is.
			_, notAddress := netip.ParseAddr(host.Host)
			if host.Reason == gateway.ReasonUnlisted && !policy.Strict && notAddress != nil && !gateway.IsLocal(host.Host) {
				host.Rule = gateway.RuleFor(host.Destination).String()
			}
			at[k] = len(hosts)
			hosts = append(hosts, host)
		}
		host := &hosts[at[k]]
		host.Contacts++
		host.Sent += contact.Sent
		host.Received += contact.Received
	}
	order := []string{Blocked, Unexpected, Allowed, Registry}
	slices.SortStableFunc(hosts, func(a, b Host) int {
		return cmp.Or(slices.Index(order, a.Class)-slices.Index(order, b.Class), cmp.Compare(a.Host, b.Host))
	})
	return hosts
}
