package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// holdConnections opens 500 tunnels, moves 100 kB through each, and then prints the guest's peak memory.
const holdConnections = `
const [proxy, target] = [new URL(process.env.HTTP_PROXY), process.argv[1]]
let done = 0
for (let i = 0; i < 500; i++) {
	const socket = net.connect(proxy.port, proxy.hostname)
	let size = 0
	socket.write("CONNECT " + target + " HTTP/1.1\r\n\r\nGET /100000 HTTP/1.1\r\nHost: x\r\n\r\n")
	socket.on("end", () => process.exit(1)).on("data", data => {
		if (size < 100000 && (size += data.length) >= 100000 && ++done == 500) {
			console.log(child_process.execSync("cat /proc/$(pgrep -f '^/.agentbox/guest/.* attach')/status") + "")
			process.exit()
		}
	})
}`

func (b *bench) gateway(engine string) error {
	p, err := b.newProject(engine, plainFiles)
	if err != nil {
		return err
	}
	bare, err := p.bare("--safe")
	if err != nil {
		return err
	}
	times, err := p.medians(b.pairs, same(p.launch("--safe", "b", "--", "true")), same(bare))
	if err != nil {
		return err
	}
	b.report("warm launch, "+engine+", --safe", ms(times[0]), "bare "+ms(times[1]), times[0]/times[1], 2, "x")

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Content-Length", r.URL.Path[1:])
		for block := make([]byte, min(size, 1<<20)); size > 0; size -= len(block) {
			_, _ = w.Write(block[:min(size, len(block))])
		}
	}))
	defer server.Close()
	address := server.Listener.Addr().String()
	defer func() { _, _ = p.output(p.binary, "rm", "--all", "--force") }()
	if _, err := p.output(p.launch("gated", "--detach", "--allow-local", address, "--", "sleep", "600")...); err != nil {
		return err
	}
	// Memory is measured first, because the downloads would raise the peak.
	guest, err := p.output(p.binary, "exec", "gated", "--", "node", "-e", holdConnections, address)
	if err != nil {
		return err
	}
	locks, _ := filepath.Glob(p.dir + "-home/state/boxes/*/supervisor.lock")
	var host float64
	for _, lock := range locks {
		pid, _ := os.ReadFile(lock)
		status, _ := os.ReadFile("/proc/" + string(pid) + "/status")
		host += peakMegabytes(status)
	}
	if host == 0 || peakMegabytes(guest) == 0 {
		return fmt.Errorf("cannot read the gateway's memory: %s", guest)
	}
	b.report("gateway, "+engine+", 500 connections", fmt.Sprintf("host %.0f MB + guest %.0f MB", host, peakMegabytes(guest)),
		"", host+peakMegabytes(guest), 100, " MB")

	if _, err := p.output(p.launch("direct", "--detach", "--", "sleep", "600")...); err != nil { // only now, as it has a supervisor too
		return err
	}
	speed, err := p.curl("gated", "speed_download", server.URL+"/1000000000?[1-5]")
	directSpeed, directErr := p.curl("direct", "speed_download", server.URL+"/1000000000?[1-5]")
	execSpeed, execErr := p.execSpeed("direct")
	against := fmt.Sprintf("the engine's exec %.0f MB/s, direct %.0f MB/s", execSpeed/1e6, directSpeed/1e6)
	b.report("gateway, "+engine+", download", "", against, speed/1e6, 200, " MB/s")
	through, throughErr := p.curl("gated", "time_total", server.URL+"/1?[1-500]")
	direct, lastErr := p.curl("direct", "time_total", server.URL+"/1?[1-500]")
	b.report("gateway, "+engine+", added to a connection", fmt.Sprintf("%.2f ms", through*1000),
		fmt.Sprintf("direct %.2f ms", direct*1000), (through-direct)*1000, 3, " ms")
	return cmp.Or(err, directErr, execErr, throughErr, lastErr)
}

// execSpeed returns the bytes a second that the engine's `exec -i` carries into a running box. The link runs on such a stream, so
// the gateway cannot be faster.
func (p project) execSpeed(box string) (float64, error) {
	const size = 1_000_000_000
	container := "agentbox-" + filepath.Base(p.dir) + "-" + box
	script := fmt.Sprintf(`head -c %d /dev/zero | "$0" exec -i "$1" sh -c 'cat >/dev/null'`, size)
	times, err := p.medians(3, same([]string{"sh", "-c", script, p.engine, container}))
	if err != nil {
		return 0, err
	}
	return size / (times[0] / 1000), nil
}

// curl returns the median of one of curl's figures over a range of URLs, each on a new connection and, if there is a proxy, by CONNECT.
func (p project) curl(box, figure, urls string) (float64, error) {
	out, err := p.output(p.binary, "exec", box, "--", "sh", "-c",
		`curl -sSf -p --noproxy "${AGENTBOX_NETWORK:+none}" -H 'Connection: close' "$@" >/dev/null`,
		"curl", "-w", "%{stderr}%{"+figure+"}\n", urls)
	if err != nil {
		return 0, err
	}
	values, err := sortedNumbers(out)
	if err != nil {
		return 0, err
	}
	return values[len(values)/2], nil
}

func peakMegabytes(status []byte) float64 {
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(peak, &kibibytes)
	return kibibytes * 1024 / 1e6
}
