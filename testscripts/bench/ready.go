package main

import (
	"fmt"
	"strings"
)

// largeManifest has more than 15,000 files of dependencies.
const largeManifest = `{"dependencies": {"date-fns": "^4", "express": "^5", "lodash": "^4", "rxjs": "^7", "core-js-pure": "^3"},
	"devDependencies": {"eslint": "^9", "typescript": "^5", "@babel/preset-env": "^7", "@babel/core": "^7"}}`

// timeToReady measures from the launch of a new box until a command that uses the dependencies has ended.
func (b *bench) timeToReady(engine string) error {
	const rounds, use = 3, "require('express')"
	for _, manager := range []struct {
		name, lock, install, byHand string
		target                      float64
	}{
		{"npm", "npm install --package-lock-only --no-audit", "npm ci --no-audit --ignore-scripts", "npm ci --no-audit --ignore-scripts", 0.3},
		{
			"pnpm", `npm install --no-audit --prefix "$PWD-pnpm" pnpm@10 && "$PWD-pnpm"/node_modules/.bin/pnpm install --lockfile-only`,
			"npx --yes pnpm@10 install --frozen-lockfile --ignore-scripts",
			`"$OLDPWD-pnpm"/node_modules/.bin/pnpm install --frozen-lockfile --ignore-scripts`, 1,
		},
	} {
		p, err := b.newProject(engine, map[string]string{
			".gitignore": "node_modules\n", "package.json": largeManifest, ".agentbox/setup.sh": manager.install,
		})
		if err != nil {
			return err
		}
		inBox := func(round int) []string {
			return []string{b.binary, fmt.Sprint("box", round), "--" + engine, "--agent", "none", "--", "node", "-e", use}
		}
		byHand := func(round int) []string {
			return []string{"sh", "-ec", `git worktree add -q "$PWD-hand$1"; cd "$PWD-hand$1"; ` + manager.byHand + `; node -e "$0"`, use, fmt.Sprint(round)}
		}
		const first = 100
		for _, command := range [][]string{{"sh", "-c", manager.lock + " && git add -A && git commit -qm lock"}, inBox(first), byHand(first)} {
			if _, err := p.output(command...); err != nil {
				return err
			}
		}
		files, err := p.output("find", fmt.Sprint("agentbox-worktrees/box", first, "/node_modules"), "-type", "f")
		if err != nil {
			return err
		}
		p.beforeEach = []string{"sync"}
		times, err := p.medians(rounds, inBox, byHand)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("time to ready, %s with %d files, %s", manager.name, strings.Count(string(files), "\n"), engine)
		b.report(name, ms(times[0]), "by hand "+ms(times[1]), times[0]/times[1], manager.target, "x")
	}
	return b.goTestInSecondBox(engine)
}

const goTest = `package bench

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestServer(t *testing.T) { httptest.NewServer(http.NotFoundHandler()).Close() }
`

// goTestInSecondBox mounts this machine's Go, so that both sides run the same compiler.
func (b *bench) goTestInSecondBox(engine string) error {
	const rounds, first = 7, 100
	p, bare, err := b.launchedProject(engine, map[string]string{"go.mod": "module bench\n\ngo 1.22\n", "bench_test.go": goTest})
	if err != nil {
		return err
	}
	goRoot, err := p.output("go", "env", "GOROOT")
	if err != nil {
		return err
	}
	inBox := func(round int) []string {
		return p.launch(fmt.Sprint("box", round), "--mount", strings.TrimSpace(string(goRoot))+":/go-root:ro", "--", "/go-root/bin/go", "test", "-count=1")
	}
	byHand := func(round int) []string {
		return []string{"sh", "-ec", `git worktree add -q "$PWD-hand$0"; cd "$PWD-hand$0"; go test -count=1`, fmt.Sprint(round)}
	}
	for _, command := range [][]string{inBox(first), byHand(first)} {
		if _, err := p.output(command...); err != nil {
			return err
		}
	}
	times, err := p.medians(rounds, inBox, byHand, same(bare))
	if err != nil {
		return err
	}
	against := "by hand " + ms(times[1]) + " and bare " + ms(times[2])
	b.report("a Go test in a second box, less a bare run, "+engine, ms(times[0]), against, (times[0]-times[2])/times[1], 1.5, "x")
	return nil
}
