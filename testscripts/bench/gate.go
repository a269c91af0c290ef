package main

import (
	"os/exec"
	"path/filepath"
	"strings"
)

// gate times commands with and without their shim, beside a running daemon that keeps the audit log.
func (b *bench) gate([]string) error {
	p, err := b.newProject("", plainFiles)
	if err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "task", "daemon", "stop") }()
	shim, err := p.command(p.binary, "gate", "run", "--", "sh", "-c", "command -v rm").Output()
	if err != nil {
		return err
	}
	commands := [][]string{
		{"rm", "-f", "build/absent.o"}, {"git", "status", "--short"}, {"grep", "-c", "", "/etc/passwd"}, {"curl", "-s", "file:///dev/null?token=x"},
	}
	for _, command := range commands {
		direct, err := exec.LookPath(command[0])
		if err != nil {
			return err
		}
		at := func(program string) func(int) []string { return same(append([]string{program}, command[1:]...)) }
		times, err := p.medians(5*b.pairs, at(filepath.Join(filepath.Dir(strings.TrimSpace(string(shim))), command[0])), at(direct))
		if err != nil {
			return err
		}
		b.report("a shim adds to "+command[0], ms(times[0]), "direct "+ms(times[1]), times[0]-times[1], 10, " ms")
	}
	return nil
}
