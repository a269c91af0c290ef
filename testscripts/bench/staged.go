package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/launcher"
)

// try names the image, so that the figures do not depend on the host's version of Node.
func (p project) try(rest ...string) []string {
	return append([]string{p.binary, "try", "--" + p.engine, "--image", baseImage, "--json"}, rest...)
}

// tryLarge times `try` in the large repository.
func (p project) tryLarge() error {
	if _, err := p.output(p.try("true")...); err != nil {
		return err
	}
	plan, err := p.plan(p.try("--dry-run", "true"))
	if err != nil {
		return err
	}
	times, err := p.medians(p.pairs, same(p.try("true")), same(append(p.bareRun(plan, plan.Network), plan.Image, "true")))
	if err != nil {
		return err
	}
	p.report(fmt.Sprintf("%d files, %s, try --json true", p.files, p.engine), ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], 3, "x")
	_, err = p.output(p.binary, "discard")
	return err
}

// bareInstall is `npm ci` with what a person would add to reach the same registry, and a cache that lasts.
func (p project) bareInstall(plan launcher.Plan) ([]string, error) {
	cache := p.dir + "-npm"
	args := append(p.bareRun(plan, "host"), "-w", plan.Workdir, "-v", cache+":/cache",
		"-e", "NPM_CONFIG_CACHE=/cache", "-e", "NPM_CONFIG_UPDATE_NOTIFIER=false")
	for _, name := range []string{"NPM_CONFIG_REGISTRY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if os.Getenv(name) != "" {
			args = append(args, "-e", name)
		}
	}
	return append(args, plan.Image, "npm", "ci", "--no-audit"), os.MkdirAll(cache, 0o700)
}

func (b *bench) install(engine string) error {
	const rounds = 10
	p, err := b.newProject(engine, map[string]string{
		".gitignore":   "node_modules\n",
		"package.json": `{"dependencies": {"express": "^5", "lodash": "^4"}, "devDependencies": {"eslint": "^9", "typescript": "^5", "vite": "^7"}}`,
	})
	if err != nil {
		return err
	}
	tryAndApply := func(command ...string) []string {
		return append([]string{"sh", "-c", `"$@" && "$1" apply`, "sh"}, p.try(command...)...)
	}
	if _, err := p.output(tryAndApply("npm", "install", "--no-audit")...); err != nil {
		return err
	}
	plan, err := p.plan(p.try("--dry-run", "true"))
	if err != nil {
		return err
	}
	bare, err := p.bareInstall(plan)
	if err != nil {
		return err
	}
	if _, err := p.output(bare...); err != nil {
		return err
	}
	files, err := p.output("find", "node_modules", "-type", "f")
	if err != nil {
		return err
	}
	starts := [][2]string{
		{"no node_modules", "rm -rf node_modules"},
		{"over node_modules", ":"},
		{"empty cache", `rm -rf node_modules "$PWD"-npm/* "$PWD"-home/cache/downloads`},
	}
	for _, start := range starts {
		p.beforeEach = []string{"sh", "-c", start[1] + "; sync"}
		times, err := p.medians(rounds, same(tryAndApply("npm", "ci", "--no-audit")), same(bare))
		if err != nil {
			return err
		}
		name := fmt.Sprintf("npm ci of %d files, %s, %s", strings.Count(string(files), "\n"), engine, start[0])
		b.report(name, ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], 1.5, "x")
	}
	return nil
}

// saveAndListen runs on the host. It is Vite's client, and prints the milliseconds from each save to the order to reload.
const saveAndListen = `
const [origin, rounds] = ["127.0.0.1:" + process.argv[1], +process.argv[2]]
const get = async path => (await fetch("http://" + origin + path, {signal: AbortSignal.timeout(2000)})).text()
const pause = time => new Promise(go => setTimeout(go, time))
setTimeout(() => { console.error("Vite did not reload"); process.exit(1) }, 120000)
let client
while (!(client = await get("/@vite/client").catch(() => ""))) await pause(200)
const socket = new WebSocket("ws://" + origin + "/?token=" + client.match(/wsToken = "(.*?)"/)[1], "vite-hmr")
const next = type => new Promise(go => socket.onmessage = event => JSON.parse(event.data).type == type && go())
await next("connected")
await get("/main.js")
for (let round = 0; round < rounds; round++) {
	await pause(300)
	const [reload, start] = [next("full-reload"), performance.now()]
	fs.writeFileSync("main.js", "console.log('save " + round + "')")
	await reload
	console.log(performance.now() - start)
	if (!(await get("/main.js")).includes("save " + round)) throw "Vite serves the old text"
}
process.exit()`

func (b *bench) hotReload(engine string) error {
	p, err := b.newProject(engine, map[string]string{
		"package.json": `{"scripts": {"dev": "vite"}, "devDependencies": {"vite": "^7"}}`,
		"index.html":   `<script type="module" src="/main.js"></script>`,
		"main.js":      "console.log('first')",
	})
	if err != nil {
		return err
	}
	out, err := p.output(p.binary, "serve", "--"+engine, "--image", baseImage, "--detach", "-p", "5173")
	if err != nil {
		return err
	}
	defer func() { _, _ = p.output(p.binary, "rm", "--force", "serve") }()
	port := regexp.MustCompile(`127\.0\.0\.1:(\d+)`).FindSubmatch(out)
	if port == nil {
		return fmt.Errorf("serve named no port: %s", out)
	}
	out, err = p.output("node", "--no-warnings", "--experimental-websocket", "--input-type=module", "-e", saveAndListen,
		string(port[1]), strconv.Itoa(b.pairs))
	if err != nil {
		return err
	}
	times, err := sortedNumbers(out)
	if err == nil {
		b.report("serve, "+engine+", from a save to Vite's reload", "slowest "+ms(times[len(times)-1]), "", times[len(times)/2], 300, " ms")
	}
	return err
}

// largeChange has no target: it shows what the review and apply cost for each file.
func (b *bench) largeChange(engine string) error {
	p, err := b.newProject(engine, plainFiles)
	if err != nil {
		return err
	}
	const write = `for (let i = 0; i < 100000; i++) {
		const dir = "node_modules/" + (i / 100 | 0)
		if (i % 100 == 0) fs.mkdirSync(dir, {recursive: true})
		fs.writeFileSync(dir + "/" + i, "text")
	}`
	if _, err := p.output(p.try("node", "-e", write)...); err != nil {
		return err
	}
	for _, command := range [][]string{{"review", "--json"}, {"apply"}} {
		started := time.Now()
		if _, err := p.output(append([]string{p.binary}, command...)...); err != nil {
			return err
		}
		fmt.Fprintf(b.table, "100000 changed files, %s, %s\t%s\t\t\t\n", engine, strings.Join(command, " "),
			ms(float64(time.Since(started).Milliseconds())))
	}
	return disk.RemoveAll(filepath.Join(p.dir, "node_modules"))
}
