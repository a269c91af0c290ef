package supervisor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/crypto/ssh"

	"agentbox/internal/activity"
	"agentbox/internal/keeper"
	"agentbox/internal/link"
	"agentbox/internal/notify"
	"agentbox/internal/ui"
)

// These tests send what a box might. Nothing in them listens, dials or starts a program.

// scriptedStream is a stream on which a box sends a text and then ends.
type scriptedStream struct {
	net.Conn
	sent   io.Reader
	answer bytes.Buffer
}

func streamOf(sent string) *scriptedStream { return &scriptedStream{sent: strings.NewReader(sent)} }

func (s *scriptedStream) Read(p []byte) (int, error)      { return s.sent.Read(p) }
func (s *scriptedStream) Write(p []byte) (int, error)     { return s.answer.Write(p) }
func (s *scriptedStream) SetReadDeadline(time.Time) error { return nil }

// idleListener holds no real port.
type idleListener int

func (idleListener) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (idleListener) Close() error              { return nil }
func (l idleListener) Addr() net.Addr          { return &net.TCPAddr{Port: int(l)} }

// hostsServer is a port of the user's that the box has been given.
const hostsServer = 5432

// offlineSupervisor has a publisher for which every port is free that it has not published itself.
func offlineSupervisor(t *testing.T) *supervisor {
	s := newSupervisor(t, nil)
	s.Loopback, s.ports.reserved = []int{hostsServer}, []int{hostsServer}
	s.ports.listen = func(port int) (net.Listener, error) {
		if slices.ContainsFunc(s.ports.open, func(open publication) bool { return open.Host == port }) {
			return nil, errors.New("in use")
		}
		return idleListener(port), nil
	}
	return s
}

// withoutPauses returns a context in which the pauses between a box's reports are over at once.
func withoutPauses() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func FuzzBridgesThatAreOff(f *testing.F) {
	for kind, sent := range map[link.Kind]string{
		link.Listening: "[3000]\n", link.Browser: "https://a.test", link.SSHAgent: "\x00\x00\x00\x01\x0b", link.MCP: "files\n{}\n",
		link.Proxy: "CONNECT a.test:443 HTTP/1.1\r\n\r\n", link.Keeper: `{"Op":"send"}`, link.Transcript: "0\n",
	} {
		f.Add(byte(kind), sent)
	}
	f.Fuzz(func(t *testing.T, kind byte, sent string) {
		if link.Kind(kind) == link.Loopback {
			t.Skip("the port alone decides, and not what is sent")
		}
		s, stream := offlineSupervisor(t), streamOf(sent)
		s.work = newWorkWatch()
		s.serve(withoutPauses(), stream, link.Kind(kind), 0)
		wanted := ""
		if link.Kind(kind) == link.Browser {
			wanted = "this box may not use the browser"
		}
		if stream.answer.String() != wanted || len(s.ports.open) > 0 {
			t.Errorf("the box got %q and the ports %v", &stream.answer, s.ports.open)
		}
	})
}

func FuzzListeningPorts(f *testing.F) {
	f.Add("[80,443,5432,8080]\n[8080,-1,0,65535,65536]\n")
	f.Add("[65534,65535,65535]\nnull\n{}\n[1]")
	f.Add("[" + strings.Join(strings.Split("123456789", ""), "01,1,") + strings.Repeat(",7", 40) + "]\n")
	f.Fuzz(func(t *testing.T, sent string) {
		s := offlineSupervisor(t)
		s.Relay = true
		named, _ := s.ports.publishNamed([]Port{{Host: 3000, Box: 3000}})
		s.followPorts(withoutPauses(), streamOf(sent))
		if len(s.ports.open) > 1+maxAutomaticPorts || s.ports.open[0].Port != named[0] {
			t.Fatalf("the ports are %v", s.ports.open)
		}
		for _, open := range s.ports.open {
			if open.Host < firstUnprivilegedPort || open.Host == hostsServer || open.Host > 65535 || open.Box < 1 || open.Box > 65535 {
				t.Errorf("%+v is published", open.Port)
			}
		}
	})
}

// endsInNumber matches the hosts that a browser reads as an IPv4 address, by the URL Standard.
var endsInNumber = regexp.MustCompile(`(?i)(^|\.)([0-9]+|0x[0-9a-f]*)\.?$`)

var plainLink = regexp.MustCompile(`^https?://[-\w.:\[\]]+([/?#][^\x00-\x20]*)?$`)

func FuzzBrowserLink(f *testing.F) {
	for _, seed := range []string{
		"https://a.test/x y?redirect_uri=http://localhost:5432/#z", "HTTP://LocalHost.:5173/", "http://[::1]:22", "http://app.localhost:5432",
		"file:///etc/passwd", "http://a.test\\@b.test", "http://a.test?redirect_uri=//127.0.0.1:80", "http://a.test?redirect_uri=//[::]:1455",
		"http://127.1:8080", "http://0x7f000001:8080", "http://2130706433", "http://0:8080", "http://[::ffff:0.0.0.0]:8080", "http://localhost:0",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		s := offlineSupervisor(t)
		s.Bridges.OwnLoopback = true
		_, _ = s.ports.publishNamed([]Port{{Host: 15173, Box: 5173}})
		address, err := parseLink(sent)
		if err != nil || s.moveToHostPort(t.Context(), address) != nil {
			return
		}
		opened, err := url.Parse(address.String())
		if err != nil || len(sent) > maxLinkLength || !plainLink.MatchString(address.String()) {
			t.Fatalf("%q would be opened: %v", address, err)
		}
		host := strings.TrimSuffix(strings.ToLower(opened.Hostname()), ".")
		ip, _ := netip.ParseAddr(host)
		if endsInNumber.MatchString(host) && !ip.IsValid() {
			t.Errorf("a browser would read %q as another address", host)
		}
		isLocal := strings.HasSuffix("."+host, ".localhost") || ip.Unmap().IsLoopback() || ip.Unmap().IsUnspecified()
		if port, _ := strconv.Atoi(opened.Port()); isLocal && port != 15173 && port != hostsServer {
			t.Errorf("%q leads to a port of the user's that the box was not given", opened)
		}
		synctest.Test(t, func(t *testing.T) {
			port := callBackPort(address)
			s.ports.publishBriefly(port, callBackTime)
			if s.ports.hostPort(port) != 0 && (port < firstUnprivilegedPort || port == hostsServer) {
				t.Errorf("the call back of %q is published", address)
			}
			time.Sleep(callBackTime + time.Second)
			if s.ports.hostPort(5173) != 15173 || len(s.ports.open) != 1 {
				t.Errorf("after the call back's time, the ports are %v", s.ports.open)
			}
		})
	})
}

func FuzzKeepersStatus(f *testing.F) {
	f.Add(`{"State":"working","Turns":1,"Prompt":"go"}` + "\n" + `{"State":"done","Turns":1,"Message":"\u001b]52;c;eA==\u0007\u202e\n\u009b"}`)
	f.Add(`{"State":"\u001b[2J","Turns":-1}` + "\n" + `{"State":"waiting","Message":"` + strings.Repeat("界", 700) + `"}`)
	f.Add(strings.Repeat(`{"State":"failed"}`+"\n"+`{"State":"waiting"}`+"\n", 8))
	f.Fuzz(func(t *testing.T, sent string) {
		const maxMessage, noticesPerMinute = 2000 + len("…"), 10
		s := offlineSupervisor(t)
		s.Keeper = &Keeper{}
		synctest.Test(t, func(t *testing.T) {
			w, work, notices := s.newActivityWatch(t.Context()), newWorkWatch(), make(chan notify.Notice, 100)
			w.notify = func(notice notify.Notice) { notices <- notice }
			began := time.Now()
			_ = keeper.Client{Conn: streamOf(sent)}.Watch(func(status keeper.Status) bool {
				w.take(status)
				work.noteTurn(status)
				stored := s.files.Activity()
				if stored.State.Urgency() < 0 || len(stored.Message) > maxMessage || stored.AtGate || stored.Final {
					t.Errorf("%+v is stored", stored)
				}
				time.Sleep(time.Second)
				return time.Since(began) < 50*time.Second
			})
			if len(notices) > noticesPerMinute {
				t.Errorf("the user got %d notices within a minute", len(notices))
			}
			for len(notices) > 0 {
				notice := <-notices
				if line := notice.Line(200); line != ui.EscapeLine(line) || ansi.StringWidth(line) > 200 || notice.State == activity.Working {
					t.Errorf("a notice of the state %q says %q", notice.State, line)
				}
			}
			for len(work.turns) > 0 {
				if due := <-work.turns; len(due.Prompt) > maxMessage || !utf8.ValidString(due.Prompt) {
					t.Errorf("a checkpoint gets the prompt %q", due.Prompt)
				}
			}
		})
	})
}

// FuzzChanges checks that any number of reports comes to one piece of work of each kind.
func FuzzChanges(f *testing.F) {
	f.Add("f")
	f.Add(strings.Repeat("r\x00", 300) + "f")
	f.Fuzz(func(t *testing.T, sent string) {
		synctest.Test(t, func(t *testing.T) {
			work := newWorkWatch()
			work.follow(t.Context(), strings.NewReader(sent))
			if len(work.files) != min(1, strings.Count(sent, "f")) || len(work.refs) != min(1, strings.Count(sent, "r")) || len(work.turns) > 0 {
				t.Errorf("%d checkpoints and %d collections are due", len(work.files)+len(work.turns), len(work.refs))
			}
		})
	})
}

func FuzzSSHAgentRequest(f *testing.F) {
	for _, seed := range []string{"\x0b", "\x0dkey", "\x11key", "\x14library", "\x1b" + bindExtension + "host", "\x1b\x00\x00\x00\x05query"} {
		f.Add(ssh.Marshal(struct{ Message string }{seed}))
	}
	f.Add([]byte("\xff\xff\xff\xff\x0b"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		request, err := readAgentMessage(bytes.NewReader(sent))
		if err != nil || !isAllowedAgentRequest(request[4:]) {
			return
		}
		var framed struct{ Message []byte }
		if err := ssh.Unmarshal(request, &framed); err != nil || len(framed.Message) > 256<<10 {
			t.Fatalf("%q is not one message: %v", request, err)
		}
		var extension struct {
			Name string `sshtype:"27"`
			Rest []byte `ssh:"rest"`
		}
		binds := ssh.Unmarshal(framed.Message, &extension) == nil && extension.Name == "session-bind@openssh.com"
		if kind := framed.Message[0]; kind != 11 && kind != 13 && !binds {
			t.Errorf("%q would reach the user's agent", request)
		}
	})
}
