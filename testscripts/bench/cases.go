package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"agentbox/internal/ui"
)

const (
	baseImage  = "docker.io/library/node:trixie-slim"
	warmTarget = 1.15
)

var (
	plainFiles        = map[string]string{"README": "hello\n"}
	devcontainerFiles = map[string]string{
		"README":                          "hello\n",
		".devcontainer/devcontainer.json": `{"image": "` + baseImage + `"}`,
	}
)

func (b *bench) warmLaunches(engine string) error {
	for _, kind := range []struct {
		name  string
		files map[string]string
	}{{"built-in image", plainFiles}, {"devcontainer", devcontainerFiles}} {
		p, bare, err := b.launchedProject(engine, kind.files)
		if err != nil {
			return err
		}
		times, err := p.medians(b.pairs, same(p.launch("b", "--", "true")), same(bare))
		if err != nil {
			return err
		}
		label := "warm launch, " + engine + ", " + kind.name
		b.report(label, ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], warmTarget, "x")
		p.untilRemoved = true
		if times, err = p.medians(b.pairs, same(p.launch("b", "--", "true")), same(bare)); err != nil {
			return err
		}
		b.report("  until its container is gone", ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], 1.3, "x")
	}
	return nil
}

// secondProject times the first launch in a project, after another project has been launched.
func (b *bench) secondProject(engine string) error {
	p, bare, err := b.launchedProject(engine, plainFiles)
	if err != nil {
		return err
	}
	p.beforeRound = []string{"sh", "-c", `dir=$(mktemp -d "$PWD-XXXXXX") && git clone -q . "$dir" && ln -sfn "$dir" "$PWD-next"`}
	times, err := p.medians(b.pairs/2, same(append([]string{"env", "-C", p.dir + "-next"}, p.launch("b", "--", "true")...)), same(bare))
	if err == nil {
		b.report("first launch in a second project, "+engine, ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], 2, "x")
	}
	return err
}

// tenAtOnce starts ten boxes of one project together, and counts until all their containers are gone.
func (b *bench) tenAtOnce(engine string) error {
	p, bare, err := b.launchedProject(engine, plainFiles)
	if err != nil {
		return err
	}
	together := func(command string) []string {
		script := "for i in 0 1 2 3 4 5 6 7 8 9; do " + command + ` & jobs="$jobs $!"; done; for job in $jobs; do wait $job || exit; done`
		return []string{"sh", "-c", script}
	}
	launches := together(ui.Quote(p.launch()...) + " box$i -- true")
	if _, err := p.output(launches...); err != nil {
		return err
	}
	p.untilRemoved = true
	times, err := p.medians(b.pairs/4, same(launches), same(together(ui.Quote(bare...))))
	if err == nil {
		b.report("ten launches at once, "+engine, ms(times[0]), "ten bare "+ms(times[1]), times[0]/times[1], 1.3, "x")
	}
	return err
}

// fullDevcontainerFiles has two features, one with an entry point, and commands for three stages.
var fullDevcontainerFiles = map[string]string{
	"README": "hello\n",
	".devcontainer/devcontainer.json": `{"image": "` + baseImage + `", "remoteUser": "node", "features": {"./tool": {}, "./daemon": {}},
		"onCreateCommand": "tool >~/made", "postCreateCommand": "test -s ~/made", "postStartCommand": "tool"}`,
	".devcontainer/tool/devcontainer-feature.json": `{"id": "tool", "version": "1.0.0", "containerEnv": {"TOOL": "1"}}`,
	".devcontainer/tool/install.sh":                "#!/bin/sh\necho 'echo tool' >/usr/local/bin/tool && chmod +x /usr/local/bin/tool\n",
	".devcontainer/daemon/devcontainer-feature.json": `{"id": "daemon", "version": "1.0.0", "entrypoint": "/usr/local/bin/tool",
"installsAfter": ["./tool"]}`,
	".devcontainer/daemon/install.sh": "#!/bin/sh\n",
}

// fullDevcontainer also measures the reference CLI on docker, which needs a bridge network. Like
// agentbox, it starts a container that it has made before.
func (b *bench) fullDevcontainer(engine string) error {
	p, err := b.newProject(engine, fullDevcontainerFiles)
	if err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "rm", "--force", "b") }()
	bare, err := p.bare()
	if err != nil {
		return err
	}
	times, err := p.medians(b.pairs, same(p.launch("b", "--", "true")), same(bare))
	if err != nil {
		return err
	}
	b.report("warm launch, "+engine+", features and lifecycle", ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], warmTarget, "x")
	if engine != "docker" {
		return nil
	}
	const ours = `$(docker ps -aq --filter "label=devcontainer.local_folder=$PWD")`
	reference := []string{"sh", "-c", "devcontainer up --workspace-folder . --buildkit never --no-lockfile && " +
		"devcontainer exec --workspace-folder . true"}
	defer func() {
		_, _ = p.output("sh", "-c", "docker rm -f "+ours+`; docker rmi $(docker images -q "vsc-${PWD##*/}-*")`)
	}()
	if _, err := p.output(reference...); err != nil {
		return err
	}
	p.beforeRound = []string{"sh", "-c", "docker stop " + ours}
	if times, err = p.medians(b.pairs, same(reference), same(bare)); err == nil {
		fmt.Fprintf(b.table, "the same with @devcontainers/cli\t%s\tbare %s\t%.2fx\t\n", ms(times[0]), ms(times[1]), times[0]/times[1])
	}
	return err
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

// peakMemory reads the launcher's peak memory while a session runs: the figure that wait returns includes the engine's client.
func (p project) peakMemory() (float64, error) {
	cmd := p.command(p.launch("b", "--", "sh", "-c", "echo running; cat")...)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return 0, err
	}
	_, readErr := bufio.NewReader(stdout).ReadString('\n')
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	return peakMegabytes(status), errors.Join(readErr, statusErr, stdin.Close(), cmd.Wait())
}

// manyFiles returns text files of about 3 kB, a hundred to a folder.
func manyFiles(count int) map[string]string {
	random := rand.New(rand.NewPCG(1, 0))
	files := map[string]string{}
	for i := range count {
		var text strings.Builder
		for text.Len() < 3000 {
			fmt.Fprintf(&text, "const value%d = %d\n", random.IntN(1000), random.Uint32())
		}
		files[fmt.Sprintf("part%d/dir%d/file%d.txt", i/2500, i/100, i)] = text.String()
	}
	return files
}

func (b *bench) largeRepository(engines []string) error {
	const firstLaunches = 5 // each writes 200 MB twice
	p, err := b.newProject("", manyFiles(b.files))
	if err != nil {
		return err
	}
	for _, p.engine = range engines {
		bare, err := p.bare()
		if err != nil {
			return err
		}
		name := func(kind string, round int) string { return fmt.Sprint(kind, "-", p.engine, "-", round) }
		times, err := p.medians(firstLaunches,
			func(round int) []string { return p.launch(name("box", round), "--", "true") },
			func(round int) []string {
				return []string{"git", "worktree", "add", "-b", name("plain", round), p.dir + "-" + name("plain", round)}
			},
			same(bare))
		if err != nil {
			return err
		}
		label := fmt.Sprintf("%d files, %s, ", b.files, p.engine)
		b.report(label+"first launch", ms(times[0]), "worktree add "+ms(times[1])+" + bare "+ms(times[2]), times[0]/(times[1]+times[2]), 2, "x")

		if _, err := p.output("sync"); err != nil { // Writing the new worktrees to disk would disturb what follows
			return err
		}
		status := []string{"git", "-C", "agentbox-worktrees/b", "status"}
		if times, err = p.medians(b.pairs, same(p.launch("b", "--", "true")), same(status), same(bare)); err != nil {
			return err
		}
		b.report(label+"relaunch", ms(times[0]), "bare "+ms(times[2])+" + 2 x status "+ms(times[1])+" + 150 ms", times[0]/(times[2]+2*times[1]+150), 1, "x")
		if err := p.tryLarge(); err != nil {
			return err
		}
	}
	return nil
}
