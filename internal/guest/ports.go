package guest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/link"
)

// reportPorts tells the host on which ports the box listens, whenever that changes.
func reportPorts(session *yamux.Session, o options) {
	stream, err := link.Open(session, link.Listening, 0)
	if err != nil {
		return
	}
	watcher := portWatcher{options: o, proc: "/proc"}
	var reported []int
	for ; err == nil && !session.IsClosed(); time.Sleep(200 * time.Millisecond) {
		if !watcher.mayHaveChanged() {
			continue
		}
		if ports := watcher.ports(); reported == nil || !slices.Equal(ports, reported) {
			reported = ports
			err = json.NewEncoder(stream).Encode(ports)
		}
	}
}

// portWatcher finds the box's servers. The kernel has no event for that.
type portWatcher struct {
	options
	proc string
	// isOwn remembers for the inode of each listening socket whether a process of the box has it.
	isOwn map[string]bool
	// counts are the numbers of TCP sockets at the time of the last reading.
	counts []string
	readAt time.Time
}

// mayHaveChanged spares most readings of the tables of sockets, each of which takes the kernel milliseconds. Its count of the sockets
// takes microseconds, but misses one socket opening just as another closes.
func (w *portWatcher) mayHaveChanged() bool {
	var counts []string
	for _, name := range []string{"/net/sockstat", "/net/sockstat6"} {
		text, _ := os.ReadFile(w.proc + name)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > 2 && strings.HasPrefix(line, "TCP") {
				counts = append(counts, fields[2])
			}
		}
	}
	if slices.Equal(counts, w.counts) && time.Since(w.readAt) < 10*time.Second {
		return false
	}
	w.counts, w.readAt = counts, time.Now()
	return true
}

// ports returns the ports, sorted, on which the box's user listens and which a client of the box's loopback would reach.
func (w *portWatcher) ports() []int {
	ports, isOwn := []int{}, map[string]bool{}
	for _, socket := range slices.Concat(listeningSockets(w.proc+"/net/tcp"), listeningSockets(w.proc+"/net/tcp6")) {
		if _, isGuests := w.routes()[loopbackAddress(socket.port)]; isGuests || socket.user != w.User {
			continue
		}
		own, known := w.isOwn[socket.inode]
		if !known {
			own = !w.SharedNetwork || w.someProcessHas(socket.inode)
		}
		isOwn[socket.inode] = own
		if own {
			ports = append(ports, socket.port)
		}
	}
	w.isOwn = isOwn
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (w *portWatcher) someProcessHas(inode string) bool {
	descriptors, _ := filepath.Glob(w.proc + "/[0-9]*/fd/*")
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		target, _ := os.Readlink(descriptor)
		return target == "socket:["+inode+"]"
	})
}

type listeningSocket struct {
	port, user int
	inode      string
}

// loopbackSpellings are 0.0.0.0, 127.0.0.1, ::, ::1 and ::ffff:127.0.0.1, as the kernel's tables spell them on amd64 and arm64.
var loopbackSpellings = []string{
	"00000000", "0100007F", "00000000000000000000000000000000", "00000000000000000000000001000000", "0000000000000000FFFF00000100007F",
}

// listeningSockets reads one of the kernel's tables of TCP sockets, which proc_net(5) describes.
func listeningSockets(table string) (sockets []listeningSocket) {
	const listenState = "0A"
	text, _ := os.ReadFile(table)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) < 10 || fields[3] != listenState {
			continue
		}
		address, portText, _ := strings.Cut(fields[1], ":")
		port, _ := strconv.ParseUint(portText, 16, 16)
		user, _ := strconv.Atoi(fields[7])
		if slices.Contains(loopbackSpellings, address) {
			sockets = append(sockets, listeningSocket{port: int(port), user: user, inode: fields[9]})
		}
	}
	return sockets
}
