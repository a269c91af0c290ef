package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"agentbox/testscripts/agents"
)

// activity starts up to fifty scripted agents, and measures what following them costs.
func (b *bench) activity(engine string) error {
	p, err := b.newProject(engine, plainFiles)
	if err == nil {
		err = agents.InstallScripted(p.dir+"-home", p.dir+"-home/cache")
	}
	if err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "rm", "--all", "--force") }()
	if err := p.startAgents(0, 20); err != nil {
		return err
	}
	if err := p.watchAgents(); err != nil {
		return err
	}
	if err := p.startAgents(20, 50); err != nil {
		return err
	}
	times, err := p.medians(b.pairs, same([]string{p.binary, "ls"}))
	if err == nil {
		p.report("ls of 50 live boxes, "+engine, "", "", times[0], 150, " ms")
	}
	return err
}

func (p project) startAgents(from, to int) error {
	wait := []string{p.binary, "wait"}
	for i := from; i < to; i++ {
		name := fmt.Sprint("agent", i)
		wait = append(wait, name)
		if _, err := p.output(p.binary, name, "--"+p.engine, "--agent=scripted", "--notify=none", "--detach", "--prompt=touch file"); err != nil {
			return err
		}
	}
	_, err := p.output(wait...)
	time.Sleep(3 * time.Second) // for the supervisors' last count
	return err
}

// liveScreen is what `ls --watch` shows.
type liveScreen struct {
	mu sync.Mutex
	*vt.Emulator
}

func (s *liveScreen) Write(output []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Emulator.Write(output)
}

func (s *liveScreen) await(text string) error {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		s.mu.Lock()
		header, _, _ := strings.Cut(s.String(), "\n")
		s.mu.Unlock()
		if strings.Contains(header, text) {
			return nil
		}
	}
	return fmt.Errorf("the live screen has not shown %q", text)
}

func (p project) watchAgents() error {
	cmd := p.command(p.binary, "ls", "--watch")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		return err
	}
	defer func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), terminal.Close() }()
	screen := &liveScreen{Emulator: vt.NewEmulator(80, 24)}
	go func() { _, _ = io.Copy(screen, terminal) }()
	go func() { _, _ = io.Copy(terminal, screen.Emulator) }()
	if err := screen.await("20 done"); err != nil {
		return err
	}
	p.report("watching 20 idle boxes, "+p.engine, "", "", p.idleShare([]string{strconv.Itoa(cmd.Process.Pid)}, time.Minute), 1, "% of a core")
	var times []float64
	for range 10 {
		took, err := p.timeToShow(screen)
		if err != nil {
			return err
		}
		times = append(times, took)
	}
	slices.Sort(times)
	p.report("a change shows in ls --watch, "+p.engine+", slowest of 10", "median "+ms(times[len(times)/2]), "", slices.Max(times), 300, " ms")
	return nil
}

// timeToShow counts from when an agent is let go on, through its hook, until the screen has its turn as done.
func (p project) timeToShow(screen *liveScreen) (float64, error) {
	if _, err := p.output(p.binary, "send", "agent0", "mkfifo gate; read <gate; rm gate"); err != nil {
		return 0, err
	}
	if err := screen.await("1 working"); err != nil {
		return 0, err
	}
	time.Sleep(time.Second)
	started := time.Now()
	fifo, err := os.OpenFile(filepath.Join(p.dir, "agentbox-worktrees", "agent0", "gate"), os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	err = errors.Join(fifo.Close(), screen.await("20 done"))
	return float64(time.Since(started).Microseconds()) / 1000, err
}

// idleShare returns the per cent of a core that some processes and all supervisors use over a period, with their finished children.
func (p project) idleShare(pids []string, period time.Duration) float64 {
	locks, _ := filepath.Glob(p.dir + "-home/state/boxes/*/supervisor.lock")
	for _, lock := range locks {
		pid, _ := os.ReadFile(lock)
		pids = append(pids, string(pid))
	}
	ticks := func() (sum float64) {
		for _, pid := range pids {
			stat, _ := os.ReadFile("/proc/" + pid + "/stat")
			if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) > 15 {
				for _, field := range fields[11:15] {
					count, _ := strconv.ParseFloat(field, 64)
					sum += count
				}
			}
		}
		return sum
	}
	before := ticks()
	time.Sleep(period)
	// A tick is a hundredth of a second, so ticks per second are per cent of a core.
	return (ticks() - before) / period.Seconds()
}
