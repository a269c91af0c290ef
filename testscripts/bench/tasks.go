package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/daemon"
	"agentbox/internal/task"
)

func (b *bench) tasks(engines []string) error {
	p, err := b.newProject("", plainFiles)
	if err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "task", "daemon", "stop") }()
	const work = "echo work >file && git add file && git commit -qm work"
	for _, p.engine = range engines {
		if _, err := p.bare("--safe"); err != nil {
			return err
		}
		times, err := p.medians(b.pairs/2, same(p.task("run", work)), func(round int) []string {
			return p.launch("--safe", fmt.Sprint(p.engine, round), "--", "sh", "-c", work)
		})
		if err != nil {
			return err
		}
		b.report("task run, "+p.engine+", added to a safe session", ms(times[0]), "--safe "+ms(times[1]), times[0]-times[1], 1000, " ms")
	}
	return p.manyTasks()
}

func (p project) task(verb, script string) []string {
	const prompt = "a prompt of about the usual length for a title"
	return []string{p.binary, "task", verb, "--" + p.engine, "--agent", "none", prompt, "--", "sh", "-c", script}
}

// multiply repeats the history of the journal's first task under new ids.
func multiply(store task.Store, count int) error {
	file := filepath.Join(store.Dir, "journal.jsonl")
	text, err := os.ReadFile(file)
	var first task.Task
	if err = errors.Join(err, json.NewDecoder(bytes.NewReader(text)).Decode(&first)); err != nil {
		return err
	}
	var history, more strings.Builder
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, `"id":"`+first.ID) {
			history.WriteString(line)
		}
	}
	for i := range count {
		more.WriteString(strings.ReplaceAll(history.String(), first.ID, fmt.Sprintf("%010d", i)))
	}
	return os.WriteFile(file, append(text, more.String()...), 0o600)
}

func (p project) manyTasks() error {
	const count = 10_000
	if _, err := p.output(p.binary, "task", "daemon", "stop"); err != nil {
		return err
	}
	if err := multiply(task.In(p.dir+"-home/state"), count); err != nil {
		return err
	}
	times, err := p.medians(p.pairs, same([]string{"sh", "-c", `"$0" task ls >/dev/null`, p.binary}),
		same([]string{"sh", "-c", `"$0" task ls --json >/dev/null`, p.binary}))
	if err != nil {
		return err
	}
	p.report("task ls, 10000 tasks", "--json "+ms(times[1]), "", times[0], 200, " ms")

	// One task fills the pool, so that no box starts beside the submits.
	for _, command := range [][]string{{p.binary, "task", "daemon", "start", "--parallel", "1"}, p.task("submit", "sleep 600"), {"sleep", "2"}} {
		if _, err := p.output(command...); err != nil {
			return err
		}
	}
	if times, err = p.medians(p.pairs, same(p.task("submit", "true"))); err != nil {
		return err
	}
	p.report("task submit, beside 10000", "", "", times[0], 30, " ms")
	journal, err := task.In(p.dir + "-home/state").Read()
	if err != nil {
		return err
	}
	open := journal.Unfinished()
	if _, err := p.output(append([]string{p.binary, "task", "cancel"}, append(open[1:], open[0])...)...); err != nil {
		return err
	}
	return p.idleDaemon()
}

func (p project) idleDaemon() error {
	var status daemon.Status
	out, err := p.output(p.binary, "task", "daemon", "status", "--json")
	if err = errors.Join(err, json.Unmarshal(out, &status)); err != nil {
		return err
	}
	field := func(name, pattern string) (sum float64) {
		files, _ := filepath.Glob(fmt.Sprintf(pattern, status.PID))
		for _, file := range files {
			text, _ := os.ReadFile(file)
			_, rest, _ := strings.Cut(string(text), "\n"+name+":")
			var value float64
			_, _ = fmt.Sscan(rest, &value)
			sum += value
		}
		return sum
	}
	time.Sleep(5 * time.Second)
	before := field("voluntary_ctxt_switches", "/proc/%d/task/*/status")
	time.Sleep(10 * time.Second)
	if before == 0 {
		return errors.New("cannot read the daemon's status")
	}
	p.report("idle daemon, memory", "", "", field("VmRSS", "/proc/%d/status")*1024/1e6, 30, " MB")
	p.report("idle daemon, wake-ups in 10 s", "", "", field("voluntary_ctxt_switches", "/proc/%d/task/*/status")-before, 2, "")
	return nil
}
