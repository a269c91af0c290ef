package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"agentbox/internal/disk"
	"agentbox/launcher"
	"agentbox/runtime"
)

// project is a repository with an agentbox home of its own.
type project struct {
	*bench
	dir, engine string
	// beforeRound and beforeEach are commands that are not timed.
	beforeRound, beforeEach []string
	// untilRemoved makes a launch count until its container is gone.
	untilRemoved bool
	// untilOutput runs a command on a terminal, and counts until it prints firstOutput.
	untilOutput bool
}

func (b *bench) newProject(engine string, files map[string]string) (project, error) {
	p := project{bench: b, dir: filepath.Join(b.scratch, "bench-"+disk.RandomName()), engine: engine}
	for name, content := range files {
		if err := disk.Write(filepath.Join(p.dir, name), []byte(content), 0o644); err != nil {
			return p, err
		}
	}
	_, err := p.output("sh", "-c", "git init -q -b main && git config user.name Bench && git config user.email bench@example.com && "+
		"git add -A && git -c gc.auto=0 -c maintenance.auto=false commit -qm first && git repack -adq")
	return p, err
}

// launchedProject is a new project after its first launch, and the bare run to compare with.
func (b *bench) launchedProject(engine string, files map[string]string) (p project, bare []string, err error) {
	if p, err = b.newProject(engine, files); err == nil {
		bare, err = p.bare()
	}
	return p, bare, err
}

func (p project) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "AGENTBOX_HOME="+p.dir+"-home", "SCRIPTED_KEY=dummy")
	return cmd
}

func (p project) output(args ...string) ([]byte, error) {
	out, err := p.command(args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", args, err, out)
	}
	return out, err
}

func (p project) launch(rest ...string) []string {
	return append([]string{p.binary, "--" + p.engine, "--agent", "none"}, rest...)
}

// bare launches once, and returns what a person would type instead: the same image, user and
// network, with the project mounted.
func (p project) bare(flags ...string) ([]string, error) {
	if _, err := p.output(p.launch(append(flags, "b", "--", "true")...)...); err != nil {
		return nil, err
	}
	plan, err := p.plan(p.launch(append(flags, "b", "--dry-run", "--json")...))
	return append(p.bareRun(plan, plan.Network), plan.Image, "true"), err
}

func (p project) plan(dryRun []string) (plan launcher.Plan, err error) {
	out, err := p.command(dryRun...).Output()
	if err != nil {
		return plan, fmt.Errorf("%q: %w", dryRun, err)
	}
	return plan, json.Unmarshal(out, &plan)
}

func (p project) bareRun(plan launcher.Plan, network string) []string {
	args := []string{p.engine, "run", "--rm", "-i", "--network=" + network, "--user=" + plan.User.String(),
		"-v", plan.Box.Workspace + ":" + plan.Workdir}
	if p.engine == runtime.Podman && plan.User.UID != 0 {
		args = append(args, "--userns=keep-id")
	}
	return args
}

func same(args []string) func(int) []string { return func(int) []string { return args } }

// medians runs the commands in turn, starting with another each round, and returns each one's
// median in milliseconds.
func (p project) medians(rounds int, commands ...func(round int) []string) ([]float64, error) {
	times := make([][]float64, len(commands))
	for round := range rounds {
		if err := p.untimed(p.beforeRound); err != nil {
			return nil, err
		}
		for step := range commands {
			i := (round + step) % len(commands)
			if err := p.untimed(p.beforeEach); err != nil {
				return nil, err
			}
			started := time.Now()
			took, err := p.timed(commands[i](round))
			if err != nil {
				return nil, err
			}
			if err := p.awaitRemovals(); err != nil { // A pending removal would slow the next run.
				return nil, err
			}
			if p.untilRemoved {
				took = time.Since(started)
			}
			times[i] = append(times[i], float64(took.Microseconds())/1000)
		}
	}
	medians := make([]float64, len(commands))
	for i := range times {
		medians[i] = median(times[i])
	}
	return medians, nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (p project) timed(command []string) (time.Duration, error) {
	if p.untilOutput {
		return p.timeToOutput(command)
	}
	started := time.Now()
	_, err := p.output(command...)
	return time.Since(started), err
}

func (p project) awaitRemovals() error {
	locks, _ := filepath.Glob(p.dir + "-home/state/boxes/*/removal")
	for _, path := range locks {
		lock := flock.New(path)
		if err := errors.Join(lock.Lock(), lock.Unlock()); err != nil {
			return err
		}
	}
	return nil
}

func (p project) untimed(command []string) (err error) {
	if command != nil {
		_, err = p.output(command...)
	}
	return err
}

func sortedNumbers(out []byte) (values []float64, err error) {
	for text := range strings.FieldsSeq(string(out)) {
		value, parseErr := strconv.ParseFloat(text, 64)
		values = append(values, value)
		err = cmp.Or(err, parseErr)
	}
	slices.Sort(values)
	if err != nil || len(values) == 0 {
		return nil, fmt.Errorf("expected numbers, not %q", out)
	}
	return values, nil
}

func ms(milliseconds float64) string { return fmt.Sprintf("%.0f ms", milliseconds) }
