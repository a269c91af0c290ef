package pullrequest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agentbox/internal/audit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/git"
	"agentbox/internal/policy"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// receipt is what the host has recorded of a box.
type receipt struct {
	commit string
	// net is the mode of the last session, and hasLog is true if any session has left a log of contacts.
	net       string
	hasLog    bool
	contacts  []gateway.Contact
	approvals []audit.Entry
	verified  *state.Verified
	task      string
}

// withReceipt adds, renews or removes a description's receipt. It goes by what the user has asked for, and not by a mark in the
// description, which somebody else may have written.
func (s *subject) withReceipt(ctx context.Context, body, commit string, options Options) (string, error) {
	if options.Receipt != nil {
		s.tracked.Receipt = *options.Receipt
	}
	switch {
	case s.tracked.Receipt:
		r, err := s.readReceipt(ctx, commit, options)
		return receiptSection.set(body, r.String()), err
	case options.Receipt != nil:
		return receiptSection.remove(body), nil
	}
	return body, nil
}

func (s *subject) readReceipt(ctx context.Context, commit string, options Options) (receipt, error) {
	record, log := s.box.Record, s.box.Supervisor().Log()
	r := receipt{commit: commit, net: cmp.Or(record.Net, gateway.ModeHost), hasLog: disk.Exists(log)}
	var contactsErr, approvalsErr, verifiedErr, taskErr error
	r.contacts, _, contactsErr = gateway.Contacts(log, 0)
	r.approvals, approvalsErr = readApprovals(ctx, audit.In(s.Dirs.State), record)
	r.verified, verifiedErr = s.box.Folder.LoadVerified()
	if record.Job != nil {
		r.task, taskErr = options.TaskVerdict(record.ID)
	}
	return r, errors.Join(contactsErr, approvalsErr, verifiedErr, taskErr)
}

// readApprovals returns the decisions on what a box has asked for. The log knows a box by its name and its folder.
func readApprovals(ctx context.Context, log audit.Log, record *state.Record) (entries []audit.Entry, err error) {
	if !disk.Exists(log.Path()) && !log.Waiting() {
		return nil, nil
	}
	db, err := log.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	err = db.Each(ctx, audit.Filter{Since: record.Created}, func(row audit.Row) error {
		isNear := disk.IsWithin(record.Project, row.Folder) || disk.IsWithin(record.Workspace, row.Folder)
		if row.Box == ui.EscapeInvisible(record.Name) && isNear && row.Bucket != policy.Allow {
			entries = append(entries, row.Entry)
		}
		return nil
	})
	return entries, err
}

func (r receipt) String() string {
	heading := "### Receipt\n\nWhat agentbox had recorded of the box when " + git.ShortID(r.commit) + " was pushed.\n"
	return strings.Join([]string{heading, r.describeNetwork(), r.describeApprovals(), r.describeVerification()}, "\n")
}

// listed writes a bounded list of lines that may hold a box's words.
func listed(lines []string) string {
	const maxLines, maxLine = 50, 160
	lines = ui.Shorten(lines, maxLines)
	for at, line := range lines {
		lines[at] = ui.Cut(line, maxLine)
	}
	return "\n" + verbatim(strings.Join(lines, "\n"))
}

func (r receipt) describeNetwork() string {
	text := "**Network.** The last session ran with `--net " + r.net + "`. Any earlier session on the host's network left no record."
	if r.net == gateway.ModeHost {
		text = "**Network.** The last session had the host's network: nothing was restricted, and its contacts were not recorded."
		if !r.hasLog {
			return text + "\n"
		}
	}
	if len(r.contacts) == 0 {
		return text + " The gateway has logged no contact.\n"
	}
	counts := map[string]int{}
	for _, contact := range r.contacts {
		counts[fmt.Sprintf("%-8s %s", contact.Verdict, contact.Destination)]++
	}
	var lines []string
	for _, line := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, line+" ("+ui.Count(counts[line], "contact")+")")
	}
	return text + " The log of the sessions behind the gateway has these hosts:\n" + listed(lines)
}

func (r receipt) describeApprovals() string {
	if len(r.approvals) == 0 {
		return "**Approvals.** None was asked for. A box's ordinary commands need none.\n"
	}
	var lines []string
	for _, entry := range r.approvals {
		verdict := "denied"
		if entry.Allowed {
			verdict = "approved"
		}
		lines = append(lines, fmt.Sprintf("%-8s by %s, %s: %s", verdict, entry.DecidedBy, entry.Kind, entry.Command))
	}
	return "**Approvals.** The box asked for these:\n" + listed(lines)
}

func (r receipt) describeVerification() string {
	text := "**Verification.** `merge --verify` has not been run.\n"
	if v := r.verified; v != nil {
		outcome, subject := "failed", "this commit"
		if v.Passed {
			outcome = "passed"
		}
		if v.Commit != r.commit {
			subject = git.ShortID(v.Commit) + ", which is **not** this commit"
		}
		when := v.Time.UTC().Format("2006-01-02 15:04 MST")
		text = fmt.Sprintf("**Verification.** At %s, this command %s on the merge of %s:\n", when, outcome, subject) + listed([]string{v.Command})
	}
	if r.task != "" {
		text += "\n**Task.** The state of the box's last task is `" + r.task + "`. Commits may have been added since.\n"
	}
	return text
}
