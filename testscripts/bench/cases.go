package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
)

var (
	plainFiles        = map[string]string{"README": "hello\n"}
	devcontainerFiles = map[string]string{
		"README":                          "hello\n",
		".devcontainer/devcontainer.json": `{"image": "docker.io/library/node:trixie-slim"}`,
	}
)

func (b *bench) warmLaunches(engine string) error {
	for i, files := range []map[string]string{plainFiles, devcontainerFiles} {
		p, err := b.newProject(engine, files)
		if err != nil {
			return err
		}
		bare, err := p.bare()
		if err != nil {
			return err
		}
		times, err := p.medians(b.pairs, same(p.launch("b", "--", "true")), same(bare))
		if err != nil {
			return err
		}
		b.report("warm launch, "+engine+", "+[]string{"built-in image", "devcontainer"}[i], ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], 1.3, "x")
	}
	return nil
}

func (b *bench) smallCommands(engine string) error {
	p, err := b.newProject(engine, plainFiles)
	if err != nil {
		return err
	}
	if _, err := p.bare(); err != nil {
		return err
	}
	times, err := p.medians(b.pairs, same([]string{b.binary, "--help"}), same([]string{b.binary, "completion", "bash", "--complete", "--", ""}))
	if err != nil {
		return err
	}
	b.report("--help", "", "", times[0], 15, " ms")
	b.report("completion of commands and branches", "", "", times[1], 15, " ms")
	megabytes, err := p.peakMemory()
	b.report("launcher's peak memory", "", "", megabytes, 30, " MB")
	return err
}

// peakMemory reads it while a session runs: the figure that wait returns includes the engine's client.
func (p project) peakMemory() (float64, error) {
	cmd := p.command(p.launch("b", "--", "sh", "-c", "echo running; cat")...)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return 0, err
	}
	_, readErr := bufio.NewReader(stdout).ReadString('\n')
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, scanErr := fmt.Sscan(peak, &kibibytes)
	return kibibytes * 1024 / 1e6, errors.Join(readErr, statusErr, scanErr, stdin.Close(), cmd.Wait())
}
