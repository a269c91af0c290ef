package network

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// ParseRules reads hosts for an allowlist. Each text may have several, with commas. Origin names the flag or command.
func ParseRules(origin string, texts []string) (rules []gateway.Rule, err error) {
	for _, text := range texts {
		for one := range strings.SplitSeq(text, ",") {
			rule, err := gateway.ParseRule(one)
			if err != nil {
				return nil, ui.Usage("%s: %w", origin, err).Hint(gateway.RuleForm)
			}
			if gateway.IsLocal(rule.Host) {
				return nil, ui.Usage("%s: no list can open %s, which is a local address", origin, rule.Host).
					Hint("launch the box with --allow-local HOST:PORT")
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// ListChange is how a project's allowlist differs from what the user last approved.
type ListChange struct {
	list *trust.ProjectList
	// added are the rules that lack consent.
	added []gateway.Rule
}

// ReadListChange returns nil if the list is as it was approved.
func ReadListChange(stateDir, path string) (*ListChange, error) {
	list, err := trust.OpenProjectList(stateDir, path)
	if err != nil {
		return nil, err
	}
	added, shrunk, err := list.Review()
	if err != nil || len(added) == 0 && !shrunk {
		return nil, err
	}
	return &ListChange{list: list, added: added}, nil
}

// Review gets consent for the added rules, unless trusted gives it already.
func (c *ListChange) Review(ctx context.Context, host *box.Host, trusted bool, messages *ui.Messages) error {
	name, hosts := filepath.Join(".agentbox", filepath.Base(c.list.Path)), ruleTexts(c.added)
	if len(hosts) > 0 && !trusted && !host.DryRun && host.Streams.CanAsk() {
		host.Streams.Say("%s would let the box reach:", name)
		host.Streams.List(hosts, len(hosts))
		answer, err := host.Streams.Choose(ctx, "allow these?", "no", "yes")
		if err != nil {
			return err
		}
		trusted = answer == "yes"
	}
	approved := c.added
	if len(hosts) > 0 && !trusted {
		approved = nil
		messages.Warn("left out of %s for lack of consent (--trust-allowlist gives it): %s", name, strings.Join(ui.Shorten(hosts, 10), ", "))
	}
	if host.DryRun {
		return nil
	}
	return c.list.Approve(ctx, approved)
}

// ruleTexts has a repeated rule once, at its last place.
func ruleTexts(rules []gateway.Rule) (texts []string) {
	seen := map[string]bool{}
	for _, rule := range slices.Backward(rules) {
		if text := rule.String(); !seen[text] {
			seen[text] = true
			texts = append(texts, text)
		}
	}
	slices.Reverse(texts)
	return texts
}

// AddToProjectList adds rules to one of a project's allowlists, with the user's consent, and says so.
func AddToProjectList(ctx context.Context, host *box.Host, path string, rules []gateway.Rule) error {
	list, err := trust.OpenProjectList(host.Dirs.State, path)
	if err == nil && !host.DryRun {
		err = list.Approve(ctx, rules)
	}
	if err != nil {
		return err
	}
	if name, inside := disk.Within(host.Dir, path); inside {
		path = name
	}
	sayAdded(host, path, rules)
	return nil
}

// AddToUserList adds rules to the allowlist of all the user's boxes, and says so.
func AddToUserList(host *box.Host, rules []gateway.Rule) error {
	path := host.Dirs.Setting(trust.UserList)
	if !host.DryRun {
		if err := trust.AddToList(path, rules); err != nil {
			return err
		}
	}
	sayAdded(host, path, rules)
	return nil
}

func sayAdded(host *box.Host, path string, rules []gateway.Rule) {
	switch hosts := strings.Join(ruleTexts(rules), ", "); {
	case hosts == "":
	case host.DryRun:
		host.Streams.Say("would allow %s in %s", hosts, path)
	default:
		host.Streams.Say("allowed %s in %s", hosts, path)
	}
}
