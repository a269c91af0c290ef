package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
)

// history measures checkpoints, live commits and sync in the large repository.
func (b *bench) history(engines []string) error {
	p, err := b.newProject("", manyFiles(b.files))
	if err != nil {
		return err
	}
	if _, err := p.output("git", "worktree", "add", "-q", "-b", "plain", p.dir+"-plain"); err != nil {
		return err
	}
	for i, engine := range engines {
		p.engine = engine
		bare, err := p.bare()
		if err == nil {
			_, err = p.output(p.launch("b", "--", "sh", "-c", commitOwn)...)
		}
		if err == nil { // the plain worktree must have as many commits to rebase as the box
			_, err = p.output("sh", "-c", `cd "$0" && `+commitOwn, p.dir+"-plain")
		}
		if err == nil {
			_, err = p.output("sh", "-c", "sync; sleep 2; git -C agentbox-worktrees/b status")
		}
		if err == nil && i == 0 {
			err = p.checkpointCost()
		}
		if err == nil {
			err = p.syncCost(bare)
		}
		if err != nil {
			return err
		}
	}
	// This comes last, because it adds commits to the box that every later sync would have to rebase.
	for _, p.engine = range engines {
		if err := p.liveBox(); err != nil {
			return err
		}
	}
	return nil
}

const commitOwn = "date +%N >own && git add own && git commit -qm own && echo edit >>part0/dir0/file0.txt"

// checkpointCost saves checkpoints in this process, as a supervisor does, since no command does only that.
func (p project) checkpointCost() error {
	boxes := state.Store{Dir: p.dir + "-home/state"}
	records, _ := boxes.Records()
	record := records[0]
	var saving, status []float64
	for round := range p.pairs {
		if err := os.WriteFile(filepath.Join(record.Workspace, "part0/dir0/file0.txt"), []byte(fmt.Sprintln(round)), 0o644); err != nil {
			return err
		}
		began := time.Now()
		g, err := boxgit.Open(proc.Runner{}, boxes.Box(record.ID), record.Workspace)
		if err != nil {
			return err
		}
		g.ReadOnly = true
		files := checkpoint.Workspace{Store: checkpoint.StoreOf(boxes, record.ID), Git: g}
		if _, err := files.Save(context.Background(), g.Survey, func(c *checkpoint.Checkpoint) { c.Reason = checkpoint.FilesChanged }); err != nil {
			return err
		}
		saving = append(saving, time.Since(began).Seconds()*1000)
		took, err := p.timed([]string{"git", "-C", record.Workspace, "status"})
		if err != nil {
			return err
		}
		status = append(status, took.Seconds()*1000)
	}
	p.report(fmt.Sprint(p.files, " files, a checkpoint"), ms(median(saving)), "git status "+ms(median(status)), median(saving)/median(status), 1.5, "x")
	return nil
}

// syncCost brings a box that has ended up to date with one new commit. It has commits and an uncommitted change, as the plain worktree has.
func (p project) syncCost(bare []string) error {
	p.beforeRound = []string{"sh", "-c", "date +%N >on-main && git add on-main && git commit -qm main"}
	times, err := p.medians(10,
		same([]string{p.binary, "sync", "b"}), same([]string{"git", "-C", p.dir + "-plain", "rebase", "--autostash", "main"}), same(bare))
	if err == nil {
		against := "2 x rebase " + ms(times[1]) + " + bare " + ms(times[2])
		p.report(fmt.Sprint(p.files, " files, sync, ", p.engine), ms(times[0]), against, times[0]/(2*times[1]+times[2]), 1, "x")
	}
	return err
}

// liveBox has a box that commits whenever it is told to through a named pipe.
func (p project) liveBox() error {
	const committer = "mkfifo /.agentbox/out/pipe; while :; do read </.agentbox/out/pipe; " +
		"git commit -q --allow-empty -m live; touch /.agentbox/out/made; done"
	if _, err := p.output(p.launch("b", "--detach", "--", "bash", "-c", committer)...); err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "stop", "b") }()
	time.Sleep(10 * time.Second)
	p.report(fmt.Sprint(p.files, " files, an idle box's supervisor, ", p.engine), "", "", p.idleShare(nil, 30*time.Second), 0.1, "% of a core")
	outbox := disk.List(p.dir + "-home/state/boxes")[0] + "/out"
	var times []float64
	for range 10 {
		before, _ := p.output("git", "rev-parse", "b")
		if _, err := p.output("sh", "-c", `cd "$0"; rm -f made; echo >pipe; until [ -e made ]; do sleep 0.01; done`, outbox); err != nil {
			return err
		}
		began := time.Now()
		for tip := before; slices.Equal(tip, before) && time.Since(began) < 10*time.Second; tip, _ = p.output("git", "rev-parse", "b") {
			time.Sleep(20 * time.Millisecond)
		}
		times = append(times, time.Since(began).Seconds()*1000)
		time.Sleep(time.Second)
	}
	p.report("  a commit reaches the branch, slowest of 10", "median "+ms(median(times)), "", slices.Max(times), 2000, " ms")
	return nil
}
