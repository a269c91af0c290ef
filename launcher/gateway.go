package launcher

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

func (b *box) gatewayFiles() supervisor.Files { return supervisor.Files{Box: b.folder} }

func (b *box) hasGateway() bool {
	return b.record != nil && b.record.Container != nil && b.record.Container.Gateway
}

func (n *network) mayReach(stateDir string, host gateway.Destination) bool {
	return n.Policy.MayAllow(host, trust.WatchLists(stateDir, n.UserList, n.ProjectList))
}

// reviewList gets consent for what is new in the project's allowlist.
func (s *launch) reviewList(ctx context.Context) error {
	n := s.in.net
	if n == nil || n.list == nil || len(n.unapproved) == 0 && !n.shrunk {
		return nil
	}
	name, yes := filepath.Join(".agentbox", filepath.Base(n.list.Path)), s.in.TrustAllowlist
	hosts := ruleTexts(n.unapproved)
	if len(hosts) > 0 && !yes && !s.DryRun && s.Streams.CanAsk() {
		s.Streams.Say("%s would let the box reach:", name)
		s.Streams.List(hosts, len(hosts))
		answer, err := s.Streams.Choose(ctx, "allow these?", "no", "yes")
		if yes = answer == "yes"; err != nil {
			return err
		}
	}
	approved := n.unapproved
	if n.unapproved, n.shrunk = nil, false; !yes && len(hosts) > 0 {
		approved = nil
		s.in.warnings = append(s.in.warnings,
			fmt.Sprintf("left out of %s for lack of consent (--trust-allowlist gives it): %s", name, strings.Join(ui.Shorten(hosts, 10), ", ")))
	}
	if s.DryRun {
		return nil
	}
	return n.list.Approve(ctx, approved)
}

// ruleTexts has a repeated rule once, at its last place.
func ruleTexts(rules []gateway.Rule) (texts []string) {
	seen := map[string]bool{}
	for _, rule := range slices.Backward(rules) {
		if text := rule.String(); !seen[text] {
			seen[text], texts = true, append(texts, text)
		}
	}
	slices.Reverse(texts)
	return texts
}

// startGateway gives a session that is about to begin a supervisor of its own.
func (s *launch) startGateway(ctx context.Context, plan Plan, r run) error {
	if plan.Gateway == nil {
		return nil
	}
	files, settings := s.gatewayFiles(), *plan.Gateway
	files.Stop()
	_ = os.Remove(filepath.Join(s.folder.Inbox(), supervisor.NoticesFile))
	_ = os.Remove(files.Limit())
	settings.Secrets, settings.Began = slices.Clone(settings.Secrets), time.Now()
	for i, secret := range settings.Secrets {
		settings.Secrets[i].Check = s.checkOf(secret.Name, secret.Value)
	}
	if log, err := os.Stat(files.Log()); err == nil {
		settings.LogOffset = log.Size()
	}
	outbox := filepath.Join(s.folder.Outbox(), r.id)
	return s.supervise(ctx, settings, supervisor.Orders{ExtraCAs: s.in.host.ExtraCAs, Begun: outbox + ".pid", Ended: outbox + ".status"})
}

func (b *box) supervise(ctx context.Context, settings supervisor.Config, orders supervisor.Orders) error {
	orders.Dirs, orders.BoxID, orders.Engine, orders.Container = b.Dirs, b.folder.ID, b.engine.Reference(), b.record.Container.Name
	orders.Values, settings.Lacking = map[string]string{}, false
	for _, secret := range settings.Secrets {
		orders.Values[secret.Name], settings.Lacking = secret.Value, settings.Lacking || secret.Value == ""
	}
	if err := b.gatewayFiles().Save(settings); err != nil {
		return err
	}
	ports, err := b.gatewayFiles().Start(ctx, b.Runner, orders)
	for i, port := range ports {
		if wanted := settings.Ports[i].Host; wanted != port.Host && wanted != 0 {
			b.Streams.Say("the box's port %d is at 127.0.0.1:%d, as %d is not free", port.Box, port.Host, wanted)
		} else {
			b.Streams.Say("the box's port %d is at 127.0.0.1:%d", port.Box, port.Host)
		}
	}
	if err != nil || slices.Equal(ports, settings.Ports) {
		return err
	}
	settings.Ports = ports // a later supervisor tries the same
	return b.gatewayFiles().Save(settings)
}

// restoreGateway makes sure that a running container has a supervisor. The settings are empty for a box without a gateway.
func (b *box) restoreGateway(ctx context.Context) (settings supervisor.Config, err error) {
	if !b.hasGateway() {
		return settings, nil
	}
	files := b.gatewayFiles()
	if settings, err = files.Load(); err != nil || files.Running() && !settings.Lacking {
		return settings, err
	}
	b.findValues(settings.Secrets)
	if files.Running() && slices.ContainsFunc(settings.Secrets, func(s gateway.Secret) bool { return s.Value == "" }) {
		return settings, nil
	}
	if files.Stop(); settings.Learn && !b.live() { // it was open for that session alone
		settings.Learn, settings.Policy.Mode = false, gateway.ModeAllowlist
	}
	b.Streams.Say("starting the box's gateway again, with --net %s", settings.Policy.Mode)
	return settings, b.supervise(ctx, settings, supervisor.Orders{ExtraCAs: config.ReadHost(b.Dirs.Home).ExtraCAs})
}

// holdCommand has the guest keep connections waiting until the supervisor has attached.
func holdCommand(settings *supervisor.Config) []string {
	if settings == nil || len(settings.Guest) == 0 {
		return nil
	}
	return settings.GuestCommand("hold")
}

// sumUpNetwork tells of the contacts of the session that has just ended.
func (b *box) sumUpNetwork() (unlisted []gateway.Rule) {
	settings, err := b.gatewayFiles().Load()
	if err != nil {
		return nil
	}
	if earlier, err := os.Stat(b.gatewayFiles().Log() + ".1"); err == nil && earlier.ModTime().After(settings.Began) {
		settings.LogOffset = 0 // the log has been begun anew
	}
	contacts, _, _ := gateway.Contacts(b.gatewayFiles().Log(), settings.LogOffset)
	contacts = filter(contacts, func(contact gateway.Contact) bool { return !contact.Time.Before(settings.Began) })
	hosts, refusedHosts, learnt := map[string]bool{}, map[string]bool{}, map[gateway.Rule]bool{}
	var refused []string
	var bytes int64
	var refusals int
	for _, contact := range contacts {
		hosts[contact.Host], bytes = true, bytes+contact.Bytes
		if contact.Verdict == gateway.Refused {
			if refusals++; !refusedHosts[contact.Host] {
				refusedHosts[contact.Host], refused = true, append(refused, contact.Host)
			}
		}
		if rule := gateway.RuleFor(contact.Destination); settings.Learn && contact.Reason == gateway.ReasonOpen && !learnt[rule] {
			learnt[rule], unlisted = true, append(unlisted, rule)
		}
	}
	line := fmt.Sprintf("network (%s): %s with %s, %s", settings.Policy.Mode, ui.Count(len(contacts), "contact"), ui.Count(len(hosts), "host"), ui.Size(bytes))
	switch {
	case len(contacts) == 0:
		b.Streams.Say("network (%s): no contacts", settings.Policy.Mode)
		return nil
	case refusals > 0:
		line += fmt.Sprintf("; %d refused: %s", refusals, strings.Join(ui.Shorten(refused, 5), ", "))
	}
	b.Streams.Say("%s", line)
	b.Streams.Detail("list them:  agentbox net log %s", ui.Quote(b.record.Name))
	return unlisted
}

// offerHosts ends a session that was launched with --learn.
func (b *box) offerHosts(ctx context.Context, unlisted []gateway.Rule) {
	if len(unlisted) == 0 || b.record.Stage != nil && b.record.Stage.Purpose == state.Serve {
		return
	}
	b.Streams.Say("the box reached %s that the allowlist lacks:", ui.Count(len(unlisted), "host"))
	b.Streams.List(ruleTexts(unlisted), 100)
	if !b.Streams.CanAsk() {
		b.Streams.Detail("allow them:  agentbox net allow %s", ui.Quote(ruleTexts(unlisted[:min(len(unlisted), 100)])...))
		return
	}
	b.unlock()
	var chosen []gateway.Rule
	for _, rule := range unlisted {
		answer, err := b.Streams.Choose(ctx, "allow "+rule.String()+" from now on?", "no", "yes", "done")
		if err != nil || answer == "done" {
			break
		} else if answer == "yes" {
			chosen = append(chosen, rule)
		}
	}
	settings, err := b.gatewayFiles().Load()
	if err == nil && len(chosen) > 0 {
		err = b.addToProjectList(context.WithoutCancel(ctx), settings.ProjectList, chosen)
	}
	if err != nil {
		b.Streams.Report(err)
	}
}

func (l *Launcher) addToProjectList(ctx context.Context, path string, rules []gateway.Rule) error {
	list, err := trust.OpenProjectList(l.Dirs.State, path)
	if err == nil && !l.DryRun {
		err = list.Approve(ctx, rules)
	}
	if name, inside := disk.Within(l.Dir, path); inside {
		path = name
	}
	l.sayAdded(err, path, rules)
	return err
}

func (l *Launcher) sayAdded(err error, path string, rules []gateway.Rule) {
	if hosts := strings.Join(ruleTexts(rules), ", "); hosts == "" {
		return
	} else if err == nil && l.DryRun {
		l.Streams.Say("would allow %s in %s", hosts, path)
	} else if err == nil {
		l.Streams.Say("allowed %s in %s", hosts, path)
	}
}
