package list

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"agentbox/internal/activity"
	"agentbox/internal/boxgit"
	"agentbox/internal/state"
	"agentbox/launcher/internal/box"
)

// IsLive reports whether the box has a session.
func (s Status) IsLive() bool { return s.State == "running" || s.State == "detached" }

// activityOf believes the stored activity of a live box only while a supervisor keeps that current.
func activityOf(b *box.Box, status Status) activity.Activity {
	stored := b.Supervisor().Activity()
	switch {
	case status.State == "unknown" || status.IsLive() && !b.Supervisor().Running():
		return activity.Activity{State: activity.Unknown}
	case status.IsLive():
		return stored.Activity
	case status.ExitStatus == nil && stored.Version == 0:
		return activity.Activity{State: activity.Unknown}
	}
	return stored.AfterExit(status.ExitStatus, cmp.Or(b.Record.Ended, b.Record.Started))
}

// sortByNeed puts the live boxes first, and among them those that need the user most and have done so for longest.
func sortByNeed(statuses []Status) {
	rank := func(s Status) int {
		if s.IsLive() {
			return s.Activity.State.Urgency()
		}
		return 10 + s.Activity.State.Urgency()
	}
	slices.SortStableFunc(statuses, func(a, b Status) int {
		return cmp.Or(rank(a)-rank(b), a.Activity.Since.Compare(b.Activity.Since))
	})
}

// countChanges counts the live boxes' changed files afresh, as far as that is quick. The others keep their supervisor's last count.
func countChanges(ctx context.Context, statuses []Status, indexOf map[*boxgit.Box]int) {
	const startWithin, endWithin = 30 * time.Millisecond, 100 * time.Millisecond
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, endWithin)
	defer cancel()
	var counting errgroup.Group
	counting.SetLimit(runtime.NumCPU())
	for g, i := range indexOf {
		if !statuses[i].IsLive() || g.Main() == nil || statuses[i].Kind == state.Imported || time.Since(began) > startWithin {
			continue
		}
		g.ReadOnly = true
		counting.Go(func() error {
			if paths, err := g.Uncommitted(ctx); err == nil {
				statuses[i].Changed, statuses[i].Dirty = len(paths), len(paths) > 0
			}
			return nil
		})
	}
	_ = counting.Wait()
}
