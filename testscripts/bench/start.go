package main

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/creack/pty"

	"agentbox/testscripts/agents"
)

const firstOutput = "first-output"

// firstOutputs measures what a user waits for: the time from the command line until the agent prints its first line on a terminal.
// The agent is a script that prints at once. It starts as any agent does, with its hooks, its keeper and its checkpoints.
func (b *bench) firstOutputs(engine string) error {
	p, bare, err := b.launchedProject(engine, plainFiles)
	if err == nil {
		err = agents.InstallScripted(p.dir+"-home", p.dir+"-home/cache")
	}
	if err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "rm", "--all", "--force") }()
	p.untilOutput = true
	bare = slices.Concat(bare[:2], []string{"-t"}, bare[2:len(bare)-1], []string{"bash", "-c", "echo " + firstOutput})
	bareWithoutNetwork := slices.Clone(bare)
	bareWithoutNetwork[slices.IndexFunc(bare, func(arg string) bool { return strings.HasPrefix(arg, "--network=") })] = "--network=none"
	agent := func(branch string, flags ...string) []string {
		return slices.Concat([]string{p.binary, branch, "--" + engine, "--agent=scripted"}, flags, []string{"--", "--say", firstOutput})
	}
	if _, err := p.timeToOutput(agent("b")); err != nil {
		return err
	}
	if _, err := p.timeToOutput(agent("safe", "--safe")); err != nil {
		return err
	}
	times, err := p.medians(b.pairs,
		same(bare),
		same(agent("b")),
		func(round int) []string { return agent(fmt.Sprint("new", round)) },
		func(round int) []string { return agent(fmt.Sprint("safe", round), "--safe") },
		func(round int) []string {
			script := `git worktree add -q -b "$0" "$PWD-$0" && exec "$@"`
			return append([]string{"sh", "-c", script, fmt.Sprint("plain", round)}, bare...)
		},
		same(bareWithoutNetwork))
	if err != nil {
		return err
	}
	bareTime, relaunch, newBranch, newSafeBox, byHand, withoutNetwork := times[0], times[1], times[2], times[3], times[4], times[5]
	label := "first output, " + engine + ", "
	b.report(label+"relaunch", ms(relaunch), "bare "+ms(bareTime), relaunch/bareTime, 1.1, "x")
	b.report(label+"new branch", ms(newBranch), "worktree add and bare "+ms(byHand), newBranch/byHand, 1.1, "x")
	against := "bare " + ms(bareTime) + " (without a network " + ms(withoutNetwork) + ")"
	b.report(label+"new --safe box", ms(newSafeBox), against, newSafeBox/bareTime, 2.3, "x")
	return nil
}

// timeToOutput runs a command on a terminal, and returns how long that took to show firstOutput.
func (p project) timeToOutput(args []string) (took time.Duration, err error) {
	cmd, started := p.command(args...), time.Now()
	terminal, err := pty.Start(cmd)
	if err != nil {
		return 0, err
	}
	defer terminal.Close()
	var shown strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(terminal, &shown)); lines.Scan(); {
		if took == 0 && strings.Contains(lines.Text(), firstOutput) {
			took = time.Since(started)
		}
	}
	if err := cmd.Wait(); err != nil || took == 0 {
		return 0, fmt.Errorf("%q has failed or printed nothing: %w\n%s", args, err, shown.String())
	}
	return took, nil
}
