package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
)

// cluster measures tasks on the lab's cluster. Elsewhere it measures nothing.
func (b *bench) cluster([]string) error {
	registry := os.Getenv("AGENTBOX_LAB_REGISTRY")
	if registry == "" {
		return nil
	}
	p, err := b.newProject("docker", map[string]string{"README": "hello\n"})
	if err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "task", "daemon", "stop") }()
	task := func(verb string, command ...string) []string {
		flags := []string{"--kubernetes=admin", "--registry", registry, "--cpus", "0.15", "--memory", "256m", "--agent", "none", "work", "--"}
		return slices.Concat([]string{p.binary, "task", verb}, flags, command)
	}
	return errors.Join(p.taskAgainstBarePod(task("run", "true")), p.runningTasks(task("submit", "sh", "-c", "echo at work; sleep 600")))
}

func (p project) taskAgainstBarePod(task []string) error {
	task = slices.Clone(task)
	task[slices.Index(task, "--cpus")+1] = "1" // the bare Pod has no limit at all
	if _, err := p.output(task...); err != nil {
		return err
	}
	pushed, _ := filepath.Glob(p.dir + "-home/cache/engines/*/pushed/*[0-9a-f]")
	if len(pushed) != 1 {
		return fmt.Errorf("%d images have been pushed, and not one", len(pushed))
	}
	image, err := os.ReadFile(pushed[0])
	if err != nil {
		return err
	}
	bare := func(int) []string {
		name := "bare-" + disk.RandomName()
		return []string{"kubectl", "--context=admin", "run", name, "--image=" + string(image), "--restart=Never", "--rm", "--attach", "--", "true"}
	}
	times, err := p.medians(min(p.pairs, 15), same(task), bare)
	if err == nil {
		p.report("a task on Kubernetes, more than kubectl run", ms(times[0]), ms(times[1]), (times[0]-times[1])/1000, 3, " s")
	}
	return err
}

// runningTasks reports what this machine spends on each of ten tasks that wait in their Pods. Those figures have no target.
func (p project) runningTasks(submit []string) error {
	const count = 10
	var ids []string
	defer func() { _, _ = p.output(append([]string{p.binary, "task", "cancel"}, ids...)...) }()
	if _, err := p.output(p.binary, "task", "daemon", "start", "--kubernetes", "--parallel", strconv.Itoa(count)); err != nil {
		return err
	}
	for range count {
		id, err := p.command(submit...).Output()
		if err != nil {
			return err
		}
		ids = append(ids, strings.TrimSpace(string(id)))
	}
	for _, id := range ids {
		if _, err := p.output("timeout", "300", "sh", "-c", `until "$0" task logs "$1" | grep -q "at work"; do sleep 1; done`, p.binary, id); err != nil {
			return err
		}
	}
	time.Sleep(10 * time.Second)
	runners, err := p.output("pgrep", "-f", "^agentbox-task ")
	links, linksErr := p.output("pgrep", "-f", "^kubectl .* exec ")
	supervisors, supervisorsErr := p.output("pgrep", "-f", "^agentbox-supervisor")
	if err = errors.Join(err, linksErr, supervisorsErr); err != nil {
		return err
	}
	others := strings.Fields(string(runners) + string(links))
	var megabytes float64
	for _, pid := range slices.Concat(others, strings.Fields(string(supervisors))) {
		_, share, _ := memoryOf(pid)
		megabytes += share
	}
	fmt.Fprintf(p.table, "a running task's share of memory here\t%.0f MB\t\t\t\n", megabytes/count)
	fmt.Fprintf(p.table, "a running task's share of a core here\t%.2f%%\t\t\t\n", p.idleShare(others, 20*time.Second)/count)
	return nil
}
