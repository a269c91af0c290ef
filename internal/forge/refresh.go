package forge

import (
	"context"
	"os"
	"time"

	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// RefresherName is the name under which the program reads one box's request again, and then ends.
const RefresherName = "agentbox-pr-refresh"

const (
	refreshInterval = time.Minute
	// refreshLog has the error of the last refresh. Its time is when that refresh began or failed.
	refreshLog = "pull-request.log"
)

// RefreshInBackground has an open request read again, unless that was tried within the last minute. It waits for nothing.
func (t *Tracked) RefreshInBackground(runner proc.Runner, store state.Store, boxID string) {
	path := store.Box(boxID).Path(refreshLog)
	if last, err := os.Stat(path); t.State != Open || err == nil && time.Since(last.ModTime()).Abs() < refreshInterval {
		return
	}
	program, err := os.Executable()
	if err != nil {
		return
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return
	}
	defer log.Close()
	command := proc.Command{Name: program, As: RefresherName, Args: []string{store.Dir, boxID}, Dir: "/", Stderr: log, OwnSession: true}
	if process, err := runner.Start(context.Background(), command); err == nil {
		go func() { _, _ = process.Wait() }()
	}
}

// RefresherMain takes the state folder and a box's id, and returns the exit status.
func RefresherMain(args []string, streams ui.Streams) int {
	if len(args) != 2 {
		return streams.Report(ui.Usage("%s is started by `agentbox ls`", RefresherName))
	}
	ctx, cancel := context.WithTimeout(context.Background(), refreshInterval)
	defer cancel()
	if err := refresh(ctx, state.Store{Dir: args[0]}.Box(args[1])); err != nil {
		return streams.Report(err)
	}
	return 0
}

// refresh holds the box's lock only after the forge has answered.
func refresh(ctx context.Context, box state.Box) error {
	before, err := Load(box)
	if before == nil {
		return err
	}
	client := For(proc.Runner{}, before.Repository)
	request, err := client.Get(ctx, before.Number)
	if err != nil {
		return err
	}
	checks, err := client.Checks(ctx, request)
	if err != nil {
		return err
	}
	return Change(ctx, box, before.Number, func(tracked *Tracked) {
		if tracked.AsOf.Equal(before.AsOf) { // otherwise a push has come between
			tracked.Note(request)
			tracked.Checks = Overall(checks)
		}
	})
}
