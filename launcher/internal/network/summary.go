package network

import (
	"context"
	"fmt"
	"os"
	"strings"

	"agentbox/internal/gateway"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// Summarize tells of the contacts of the session that has just ended. After --learn, it returns the hosts that no list has.
func Summarize(b *box.Box) (unlisted []gateway.Rule) {
	files := b.Supervisor()
	settings, err := files.Load()
	if err != nil {
		return nil
	}
	if earlier, err := os.Stat(files.Log() + ".1"); err == nil && earlier.ModTime().After(settings.Began) {
		settings.LogOffset = 0 // the log was rotated during the session
	}
	contacts, _, _ := gateway.Contacts(files.Log(), settings.LogOffset)
	contacts = lists.Filter(contacts, func(contact gateway.Contact) bool { return !contact.Time.Before(settings.Began) })
	if len(contacts) == 0 {
		b.Streams.Say("network (%s): no contacts", settings.Policy.Mode)
		return nil
	}
	b.Streams.Say("network (%s): %s", settings.Policy.Mode, describeContacts(contacts))
	b.Streams.Detail("list them:  agentbox net log %s", ui.Quote(b.Record.Name))
	learnt := map[gateway.Rule]bool{}
	for _, contact := range contacts {
		if rule := gateway.RuleFor(contact.Destination); settings.Learn && contact.Reason == gateway.ReasonOpen && !learnt[rule] {
			learnt[rule] = true
			unlisted = append(unlisted, rule)
		}
	}
	return unlisted
}

func describeContacts(contacts []gateway.Contact) string {
	hosts, refusedHosts := map[string]bool{}, map[string]bool{}
	var refused []string
	var bytes int64
	var refusals int
	for _, contact := range contacts {
		hosts[contact.Host] = true
		bytes += contact.Bytes
		if contact.Verdict != gateway.Refused {
			continue
		}
		refusals++
		if !refusedHosts[contact.Host] {
			refusedHosts[contact.Host] = true
			refused = append(refused, contact.Host)
		}
	}
	line := fmt.Sprintf("%s with %s, %s", ui.Count(len(contacts), "contact"), ui.Count(len(hosts), "host"), ui.Size(bytes))
	if refusals > 0 {
		line += fmt.Sprintf("; %d refused: %s", refusals, strings.Join(ui.Shorten(refused, 5), ", "))
	}
	return line
}

// OfferHosts asks the user which of the hosts from Summarize to add to the project's allowlist.
func OfferHosts(ctx context.Context, b *box.Box, unlisted []gateway.Rule) {
	const maxListed = 100
	if len(unlisted) == 0 {
		return
	}
	b.Streams.Say("the box reached %s that the allowlist lacks:", ui.Count(len(unlisted), "host"))
	b.Streams.List(ruleTexts(unlisted), maxListed)
	if !b.Streams.CanAsk() {
		b.Streams.Detail("allow them:  agentbox net allow %s", ui.Quote(ruleTexts(unlisted[:min(len(unlisted), maxListed)])...))
		return
	}
	b.Unlock() // a question holds no lock
	var chosen []gateway.Rule
	for _, rule := range unlisted {
		answer, err := b.Streams.Choose(ctx, "allow "+rule.String()+" from now on?", "no", "yes", "done")
		if err != nil || answer == "done" {
			break
		}
		if answer == "yes" {
			chosen = append(chosen, rule)
		}
	}
	settings, err := b.Supervisor().Load()
	if err == nil && len(chosen) > 0 {
		err = AddToProjectList(context.WithoutCancel(ctx), b.Host, settings.ProjectList, chosen)
	}
	if err != nil {
		b.Streams.Report(err)
	}
}
