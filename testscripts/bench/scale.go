package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/audit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
)

// growthTarget is how many times slower a command may be at ten times the size: linear growth, with room for noise.
const growthTarget = 13

// step is a line of shell. In it, $n is the round and `box NAME` a session that makes a commit.
type step struct {
	name, script string
	rounds       int
}

// axis is one way for a project to be large. Its steps run in their order, each building on the last.
type axis struct {
	unit  string
	usual int
	make  func(engine string, size int) (project, error)
	steps []step
}

// lifeOfABox has every command that takes a box of a branch.
var lifeOfABox = []step{
	{"a new box", "box new$n", 3},
	{"a relaunch", "agentbox new$n -- true", 3},
	{"ls", "agentbox ls", 3},
	{"completion", "agentbox completion bash --complete -- ''; agentbox completion bash --complete -- diff ''", 3},
	{"diff", "agentbox diff new$n", 3},
	{"review", "agentbox review --json new$n", 3},
	{"export", "agentbox export new$n --zip -o /dev/null; agentbox export new$n --bundle -o /dev/null", 3},
	{"--detach", "agentbox new$n --detach -- sleep 600", 3},
	{"exec", "agentbox exec new$n -- true", 3},
	{"stop", "agentbox stop new$n", 3},
	{"merge", "agentbox merge new$n", 3},
	{"rm", "agentbox rm new$n", 3},
	{"try", "agentbox try --json touch tried$n || test $? = 3", 1},
	{"apply", "agentbox apply", 1},
	{"doctor", "agentbox doctor", 1},
	{"self prune", "agentbox self prune --dry-run", 1},
}

var importSteps = []step{
	{"import", "agentbox import . --name copy", 1},
	{"rm of an import", "agentbox rm @copy", 1},
}

func (b *bench) axes() map[string]axis {
	return map[string]axis{
		"boxes": {"boxes", 50, b.withBoxes, slices.Concat(lifeOfABox, []step{
			{"net allow", "agentbox net allow --dry-run example.com", 3},
			{"stop --all", "agentbox stop --all", 1},
			{"rm --merged", "agentbox rm --merged", 1},
			{"rm --all", "agentbox rm --all --force", 1},
		})},
		"refs":  {"refs", 1000, b.withRefs, slices.Concat(importSteps, lifeOfABox, []step{{"--history all", "agentbox deep$n --history all -- true", 3}})},
		"files": {"files", b.files / 10, b.withFiles, slices.Concat(importSteps, lifeOfABox)},
		"records": {"records", 100_000, b.withRecords, []step{
			{"net log", "agentbox net log b", 1},
			{"net log --json", "agentbox net log b --json", 1},
			{"a --safe relaunch", "agentbox b --safe -- true", 3},
			{"gate audit, taking in the spool", "agentbox gate audit", 1},
			{"gate audit", "agentbox gate audit", 3},
			{"gate audit --since --json", "agentbox gate audit --since 30d --json", 1},
			{"gate audit --verify", "agentbox gate audit --verify", 1},
			{"gate status", "agentbox gate status", 3},
		}},
	}
}

// scale times each step at the usual size and at ten times that, on the last engine.
func (b *bench) scale(name string) func(engines []string) error {
	return func(engines []string) error {
		a := b.axes()[name]
		engine := engines[len(engines)-1]
		usual, usualErr := a.make(engine, a.usual)
		large, err := a.make(engine, 10*a.usual)
		defer func() {
			for _, p := range []project{usual, large} {
				_, _ = p.output(p.script("agentbox rm --all --force", 0)...)
			}
		}()
		if err = errors.Join(usualErr, err, usual.untimed([]string{"sync"})); err != nil {
			return err
		}
		for _, s := range a.steps {
			on := func(p project) func(int) []string { return func(n int) []string { return p.script(s.script, n) } }
			times, err := usual.medians(s.rounds, on(usual), on(large))
			if err != nil {
				return err
			}
			b.report(fmt.Sprintf("%d %s: %s", 10*a.usual, a.unit, s.name), ms(times[1]), "a tenth "+ms(times[0]), times[1]/times[0], growthTarget, "x")
		}
		return nil
	}
}

func (p project) script(text string, round int) []string {
	return []string{"sh", "-ec", fmt.Sprintf(`cd %s; export AGENTBOX_HOME=$PWD-home AGENTBOX_AGENT=none AGENTBOX_%s=1; n=%d
		agentbox() { %s "$@"; }
		box() { agentbox $1 -- sh -c 'echo $0 >$0 && git add $0 && git commit -qm $0' $1; }
		exec >/dev/null; %s`, ui.Quote(p.dir), strings.ToUpper(p.engine), round, ui.Quote(p.binary), text)}
}

func (b *bench) withFiles(engine string, count int) (project, error) {
	p, err := b.newProject(engine, manyFiles(count))
	if err == nil {
		err = p.untimed(p.script("agentbox --no-git-worktree --history none -- true", 0))
	}
	return p, err
}

func (b *bench) withBoxes(engine string, count int) (project, error) {
	p, err := b.withFiles(engine, 10)
	if err == nil {
		err = p.untimed(p.script(fmt.Sprintf(`for lane in 1 2; do (for i in $(seq $lane 2 %d); do box old$i; done) & jobs="$jobs $!"; done
			for job in $jobs; do wait $job; done`, count), 0))
	}
	return p, err
}

// withRefs makes refs that each have their own commit. The refs are branches, tags and a remote's branches, and packed as in a clone.
func (b *bench) withRefs(engine string, count int) (project, error) {
	p, err := b.withFiles(engine, 10)
	if err != nil {
		return p, err
	}
	var stream bytes.Buffer
	for i := range count {
		kind := []string{"heads", "tags", "remotes/origin"}[i%3]
		fmt.Fprintf(&stream, "commit refs/%s/topic%d\ncommitter Bench <bench@example.com> %d +0000\ndata 0\nfrom HEAD^0\n\n",
			kind, i, time.Now().Unix()-int64(i))
	}
	cmd := p.command("sh", "-c", "git fast-import --quiet && git pack-refs --all")
	cmd.Stdin = &stream
	return p, cmd.Run()
}

// withRecords writes that many contacts and decisions. A real box's log is rotated long before that size.
func (b *bench) withRecords(engine string, count int) (project, error) {
	p, err := b.withFiles(engine, 10)
	if err == nil {
		err = p.untimed(p.script("agentbox b --safe -- true", 0))
	}
	store := state.Store{Dir: filepath.Join(p.dir+"-home", "state")}
	file, createErr := os.Create(supervisor.Files{Box: store.Box(state.WorktreeID(disk.Real(p.dir)+"/.git", "b"))}.Log())
	if err = errors.Join(err, createErr); err != nil {
		return p, err
	}
	contacts := bufio.NewWriter(file)
	began := time.Now().Add(-time.Duration(count) * time.Second)
	for i := 0; i < count && err == nil; i++ {
		id := disk.RandomName()
		when := began.Add(time.Duration(i) * time.Second)
		action := audit.Action{ID: id, Time: when, Kind: audit.Command, Command: fmt.Sprint("rm build/", i), Folder: p.dir}
		_, err = audit.In(store.Dir).Append(action.Decided(true, "policy"))
		err = errors.Join(err, json.NewEncoder(contacts).Encode(gateway.Contact{
			Version: 1, ID: id, Time: when, Destination: gateway.Destination{Host: fmt.Sprint("host", i%500, ".example"), Port: 443}, Verdict: gateway.Allowed,
		}))
	}
	return p, errors.Join(err, contacts.Flush(), file.Close())
}
