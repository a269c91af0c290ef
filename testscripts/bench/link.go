package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/config"
	"agentbox/runtime"
)

func (b *bench) link(engine string) error {
	p, bare, err := b.launchedProject(engine, plainFiles)
	if err != nil {
		return err
	}
	return errors.Join(p.linkAtStart(bare), p.newPorts(), p.idleSupervisors())
}

// linkAtStart adds up the link's two costs: its start, which --no-browser spares a box that is on the user's network and in no
// repository, and the guest's mount.
func (p project) linkAtStart(bare []string) error {
	plan, err := p.plan(p.launch("b", "--dry-run", "--json"))
	if err != nil {
		return err
	}
	guest := plan.Mounts[slices.IndexFunc(plan.Mounts, func(mount runtime.Mount) bool { return mount.Target == config.BoxGuest })]
	command := []string{"sh", "-c", "echo " + firstOutput + "; sleep 0.3"}
	run := slices.Concat(bare[:len(bare)-2], []string{plan.Image}, command)
	mounting := slices.Insert(slices.Clone(run), 2, "-v", guest.Source+":"+guest.Target+":ro")
	p.untilOutput = true
	p.dir += "-folder"
	if err := os.Mkdir(p.dir, 0o755); err != nil {
		return err
	}
	times, err := p.medians(p.pairs, same(p.launch(slices.Concat([]string{"--no-git-worktree", "--"}, command)...)),
		same(p.launch(slices.Concat([]string{"--no-git-worktree", "--no-browser", "--"}, command)...)), same(mounting), same(run))
	if err == nil {
		against := fmt.Sprintf("no link %s; bare %s, with the mount %s", ms(times[1]), ms(times[3]), ms(times[2]))
		p.report("the link, to the first output, "+p.engine, ms(times[0]), against, times[0]-times[1]+times[2]-times[3], 10, " ms")
	}
	return err
}

// portServer listens on any free port for each line of its input, and prints that port.
const portServer = `require("readline").createInterface({input: process.stdin}).on("line", () => {
	const server = require("net").createServer((client) => client.end("x")).listen(0, "127.0.0.1", () => console.log(server.address().port))
}).on("close", process.exit)`

// newPorts times how long after a server's start the host gets its first answer, and reports the slowest of twenty.
func (p project) newPorts() error {
	cmd := p.command(p.launch("b", "--net", "open", "--", "node", "-e", portServer)...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	defer func() { _, _ = in.Close(), cmd.Wait() }()
	var times []float64
	for round := range 21 {
		time.Sleep(time.Duration(round*37) * time.Millisecond) // so that the starts fall anywhere between the guest's checks
		var port string
		_, _ = io.WriteString(in, "\n")
		if _, err := fmt.Fscanln(out, &port); err != nil {
			return err
		}
		started := time.Now()
		for !answers(port) && time.Since(started) < 10*time.Second {
			time.Sleep(2 * time.Millisecond)
		}
		if round > 0 { // the first one waits for the link
			times = append(times, float64(time.Since(started).Microseconds())/1000)
		}
	}
	slices.Sort(times)
	p.report("a new port appears, "+p.engine+", slowest of 20", "median "+ms(times[len(times)/2]), "", slices.Max(times), 500, " ms")
	return nil
}

func answers(port string) bool {
	server, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		return false
	}
	defer server.Close()
	answer, _ := io.ReadAll(server)
	return string(answer) == "x"
}

// idleSupervisors reports the memory of one of five supervisors. Their resident sizes each count the program's own pages, which all share.
func (p project) idleSupervisors() error {
	defer func() { _, _ = p.output(p.binary, "rm", "--all", "--force") }()
	for i := range 5 {
		if _, err := p.output(p.launch("idle"+strconv.Itoa(i), "--net", "open", "--detach", "--", "sleep", "600")...); err != nil {
			return err
		}
	}
	time.Sleep(5 * time.Second)
	locks, _ := filepath.Glob(p.dir + "-home/state/boxes/*/supervisor.lock")
	var shares, residents []float64
	for _, lock := range locks {
		pid, _ := os.ReadFile(lock)
		if resident, share, err := memoryOf(string(pid)); err == nil {
			shares, residents = append(shares, share), append(residents, resident)
		}
	}
	if len(shares) != 5 {
		return fmt.Errorf("%d supervisors are running, and not five", len(shares))
	}
	resident := fmt.Sprintf("resident %.0f MB", slices.Max(residents))
	p.report("an idle supervisor's share of memory, "+p.engine, resident, "", slices.Max(shares), 20, " MB")
	return nil
}

// memoryOf returns a process's resident megabytes, and its share of those if each shared page is divided among its users.
func memoryOf(pid string) (resident, share float64, err error) {
	rollup, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup")
	_, figures, _ := strings.Cut(string(rollup), "Rss:")
	_, err = fmt.Sscanf(figures, "%f kB\nPss: %f", &resident, &share)
	return resident * 1024 / 1e6, share * 1024 / 1e6, err
}
