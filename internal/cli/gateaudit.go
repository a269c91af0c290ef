package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"agentbox/internal/audit"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

type gateAuditCmd struct {
	Tail   bool   `short:"f" aliases:"follow" help:"show the last ten decisions, and then each new one until you press Ctrl-C"`
	Since  moment `placeholder:"TIME" help:"show only the decisions of the last 30m, 2h, 7d and so on, or those since a date or time"`
	Bucket string `enum:",allow,approve,block" default:"" placeholder:"allow|approve|block" help:"show only the actions that the policy allowed, held for approval, or blocked"`
	Verify bool   `help:"check that no decision has been edited or removed, and exit with status 1 if one has"`
	JSON   bool   `help:"print a JSON array, or with --tail one JSON object on each line"`
}

func (gateAuditCmd) Help() string {
	return "agentbox gate audit --since 2h --bucket approve\nagentbox gate audit --verify"
}

// moment is a flag's point in time. It is written as a date, a time, or how long ago it was.
type moment struct{ time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	if ago, valid := parseDuration(string(text), time.Second); valid {
		m.Time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if m.Time, err = time.ParseInLocation(layout, string(text), time.Local); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a time, such as 2h, 7d, 2026-03-01 or \"2026-03-01 14:00\"", text)
}

func (c *gateAuditCmd) Run(ctx context.Context, a *app) error {
	if c.Verify && (c.Tail || c.Bucket != "" || !c.Since.IsZero()) {
		return ui.Usage("--verify checks the whole log").Hint("leave out --tail, --since and --bucket")
	}
	log := audit.In(a.dirs.State)
	// Opening the log creates its database, which is worth doing only in order to wait for decisions.
	if waits := c.Tail && !a.grammar.DryRun; log.IsUnused() && !waits {
		if c.Verify {
			return c.printVerdict(a, audit.Link{}, nil)
		}
		return c.endList(a, 0)
	}
	db, err := log.Open(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	if c.Verify {
		end, err := db.Verify(ctx)
		return c.printVerdict(a, end, err)
	}
	return c.list(ctx, a, log, db)
}

func (c *gateAuditCmd) list(ctx context.Context, a *app, log audit.Log, db *audit.DB) error {
	filter := audit.Filter{Since: c.Since.Time, Bucket: c.Bucket}
	if c.Tail && filter.Since.IsZero() {
		filter.Last = 10
	}
	out := bufio.NewWriterSize(a.Out, 64<<10)
	count := 0
	show := func(row audit.Row) error {
		filter.After = row.Seq
		count++
		return c.write(out, row, count)
	}
	err := cmp.Or(db.Each(ctx, filter, show), out.Flush())
	filter.Last = 0
	for ; c.Tail && err == nil && ctx.Err() == nil && disk.Exists(log.Path()); time.Sleep(200 * time.Millisecond) {
		err = cmp.Or(db.Drain(ctx), db.Each(ctx, filter, show), out.Flush())
	}
	// An interrupt is the normal way to end --tail.
	if stoppedByUser := c.Tail && ctx.Err() != nil; err != nil && !stoppedByUser {
		return err
	}
	return c.endList(a, count)
}

// endList closes the JSON array after count rows, or says that there were none.
func (c *gateAuditCmd) endList(a *app, count int) (err error) {
	switch {
	case c.Tail:
	case c.JSON && count == 0:
		_, err = a.Out.WriteString("[]\n")
	case c.JSON:
		_, err = a.Out.WriteString("\n]\n")
	case count == 0:
		a.Say("the audit log has no matching decision")
	}
	return err
}

// write prints one row. count is the row's number in the output, from 1.
func (c *gateAuditCmd) write(out *bufio.Writer, row audit.Row, count int) error {
	if c.JSON {
		line, err := json.Marshal(row)
		switch {
		case c.Tail:
			line = append(line, '\n')
		case count == 1:
			_, _ = out.WriteString("[\n")
		default:
			_, _ = out.WriteString(",\n")
		}
		_, writeErr := out.Write(line)
		return cmp.Or(err, writeErr)
	}
	outcome := "denied"
	if row.Allowed {
		outcome = "allowed"
	}
	who := fmt.Sprintf("%s %d", row.Process, row.PID)
	if row.Box != "" {
		who = "box " + row.Box
	}
	took := time.Duration(row.Millis) * time.Millisecond
	_, err := fmt.Fprintln(out, ui.EscapeLine(fmt.Sprintf("%s  %-7s  %-7s by %-8s  %7v  %s  [%s, in %s]",
		row.Time.Local().Format(time.DateTime), row.Bucket, outcome, row.DecidedBy, took, row.Command, who, row.Folder)))
	return err
}

// printVerdict reports the result of a verification: the last intact row, and the error.
func (c *gateAuditCmd) printVerdict(a *app, end audit.Link, err error) error {
	damage, damaged := errors.AsType[*audit.Damage](err)
	switch {
	case err != nil && !damaged:
		return err
	case c.JSON:
		return cmp.Or(ui.JSON(a.Streams, struct {
			Intact bool          `json:"intact"`
			Rows   int64         `json:"rows"`
			Hash   string        `json:"hash"`
			Damage *audit.Damage `json:"damage,omitempty"`
		}{!damaged, end.Seq, end.Hash, damage}), err)
	case damaged:
		return ui.Fail("%w", err).
			Hint("the first %d rows are intact; to start a new log, move audit.db and audit.head out of %s",
				end.Seq, filepath.Dir(audit.In(a.dirs.State).Path()))
	}
	_, err = fmt.Fprintf(a.Out, "intact: %s; the last hash is %s\n", ui.Count(int(end.Seq), "row"), cmp.Or(end.Hash, "none"))
	return err
}
