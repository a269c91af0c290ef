package plan

import (
	"slices"
	"strings"

	"agentbox/internal/gateway"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// protectingFlags are the recorded flags, or their beginnings, that confine a box.
var protectingFlags = []string{"--block-folder=", "--strict", "--oci-runtime=", "--history=none"}

// warnOfDroppedProtections names what confined the box's last session, and does not confine this one.
func (p *planner) warnOfDroppedProtections() {
	last, now := p.observed.Record, p.spec.Remembered
	if last == nil || p.spec.Shared == nil {
		return
	}
	dropped := lists.Filter(lists.Without(last.Flags, now.Flags), func(flag string) bool {
		return slices.ContainsFunc(protectingFlags, func(start string) bool { return strings.HasPrefix(flag, start) })
	})
	if gateway.IsWider(p.plan.Net, last.Net) {
		dropped = append([]string{"--net=" + last.Net}, dropped...)
	}
	if last.Safe && !now.Safe {
		dropped = append([]string{"--safe"}, dropped...)
	}
	if len(dropped) > 0 {
		p.messages.Warn("box %s last ran with %s, which this launch does not have", last.Name, ui.Quote(dropped...))
	}
}
