package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/quarantine"
	"agentbox/launcher"
)

func (b *bench) imported(engines []string) error {
	const count = 200_000
	files := map[string]string{}
	for i := range count {
		files[fmt.Sprintf("part%d/dir%d/file%d.js", i/2000, i/20, i)] = fmt.Sprintf("const value = %d\n", i%1000)
	}
	p, err := b.newProject("", files)
	for _, p.engine = range engines {
		if err == nil {
			err = p.importedOn(fmt.Sprintf("%d files imported, %s, ", count, p.engine))
		}
	}
	return err
}

func (p project) importedOn(label string) error {
	name := "@" + p.engine
	started := time.Now()
	out, err := p.command(p.binary, "import", ".", "--"+p.engine, "--name", name, "--json").Output()
	var report quarantine.Report
	if err = errors.Join(err, json.Unmarshal(out, &report)); err != nil {
		return fmt.Errorf("import: %w", err)
	}
	fmt.Fprintf(p.table, "%simport\t%s\t\t\t\n", label, ms(float64(time.Since(started).Milliseconds())))
	defer func() { _, _ = p.output(p.binary, "rm", "--force", name) }()
	if _, err := p.output("sh", "-c", `"$@" && sync`, "sh", p.binary, name); err != nil {
		return err
	}
	var boxes []launcher.Status
	out, err = p.command(p.binary, "ls", "--json").Output()
	if err = errors.Join(err, json.Unmarshal(out, &boxes)); err != nil {
		return err
	}
	times, err := p.medians(p.pairs, same([]string{p.binary, "exec", name, "--", "true"}), same([]string{p.engine, "exec", boxes[0].Container, "true"}))
	if err != nil {
		return err
	}
	p.report(label+"exec", ms(times[0]), "the engine's "+ms(times[1]), times[0]/times[1], 1.3, "x")

	// The hook is run through a shell, as Claude Code runs it.
	dir := filepath.Dir(report.Workspace)
	hook := filepath.Join(dir, quarantine.HookName)
	call := fmt.Sprintf(`{"tool_name": "Bash", "tool_input": {"command": "npm test"}, "cwd": %q}`, report.Workspace)
	command := []string{"sh", "-c", `echo "$0" | "$@" || exit 2`, call, hook, dir, p.binary}
	if err := disk.Link(p.binary, hook); err != nil {
		return err
	}
	if out, err := p.output(command...); !bytes.Contains(out, []byte(`"allow"`)) {
		return errors.Join(fmt.Errorf("the hook said %s", out), err)
	}
	if times, err = p.medians(p.pairs, same(command)); err != nil {
		return err
	}
	p.report(label+"the hook", "", "", times[0], 30, " ms")

	slowest, err := p.plant(name, report.Workspace)
	p.report(label+"a planted file, slowest of 10", "", "", slowest, 1000, " ms")
	return err
}

// plant has the box write files while no command runs, and times each until it is in the quarantine.
func (p project) plant(name, workspace string) (slowest float64, err error) {
	var times []float64
	for round := range 10 {
		file := fmt.Sprintf("part%d/dir%d/.envrc", round, round*100)
		if _, err := p.output(p.binary, name, "--detach", "--", "sh", "-c", `sleep 0.5; : >"$0"`, file); err != nil {
			return 0, err
		}
		for deadline := time.Now().Add(10 * time.Second); len(times) == round; time.Sleep(time.Millisecond) {
			if held, _ := filepath.Glob(filepath.Join(workspace, "../quarantine/*", file)); len(held) > 0 {
				info, err := os.Stat(held[0])
				if err != nil {
					return 0, err
				}
				times = append(times, float64(time.Since(info.ModTime()).Microseconds())/1000)
			} else if time.Now().After(deadline) {
				return 0, fmt.Errorf("%s was not caught", file)
			}
		}
	}
	return slices.Max(times), nil
}
