// Package sshserver is an SSH server for one connection on a pair of streams. It runs in a box, as the session's user and with the
// session's environment. It asks for no login: only someone who can already run commands in the box can start it.
package sshserver

import (
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// streams makes a connection of a reader and a writer. The SSH library sets no deadlines.
type streams struct {
	net.Conn
	in  io.Reader
	out io.WriteCloser
}

func (s streams) Read(b []byte) (int, error)  { return s.in.Read(b) }
func (s streams) Write(b []byte) (int, error) { return s.out.Write(b) }
func (s streams) Close() error                { return s.out.Close() }
func (s streams) LocalAddr() net.Addr         { return &net.UnixAddr{Net: "pipe"} }
func (s streams) RemoteAddr() net.Addr        { return s.LocalAddr() }

// Serve serves a client until it disconnects.
func Serve(in io.Reader, out io.WriteCloser) error {
	_, key, err := ed25519.GenerateKey(nil)
	signer, signerErr := ssh.NewSignerFromKey(key)
	if err := errors.Join(err, signerErr); err != nil {
		return err
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	_, channels, requests, err := ssh.NewServerConn(streams{in: in, out: out}, config)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	var sessions sync.WaitGroup
	for channel := range channels {
		switch channel.ChannelType() {
		case "session":
			sessions.Go(func() { serveSession(channel) })
		case "direct-tcpip", "direct-streamlocal@openssh.com":
			go forward(channel)
		default:
			_ = channel.Reject(ssh.UnknownChannelType, "only sessions and local forwarding are served")
		}
	}
	sessions.Wait()
	return nil
}

// forward serves `ssh -L` and `ssh -D`, for the box's own loopback and unix sockets.
func forward(request ssh.NewChannel) {
	server, err := dialTarget(request)
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer server.Close()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	go func() {
		ssh.DiscardRequests(requests) // this returns when the client has closed the channel
		_ = server.SetReadDeadline(time.Now())
	}()
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(server, channel)
		_ = server.(interface{ CloseWrite() error }).CloseWrite()
	})
	_, _ = io.Copy(channel, server)
	_ = channel.CloseWrite()
	sending.Wait()
}

func dialTarget(request ssh.NewChannel) (net.Conn, error) {
	var target struct {
		Name string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(request.ExtraData(), &target); err != nil {
		return nil, err
	}
	if request.ChannelType() != "direct-tcpip" {
		return net.Dial("unix", target.Name)
	}
	if ip, _ := netip.ParseAddr(target.Name); target.Name != "localhost" && !ip.IsLoopback() {
		return nil, errors.New("only the box's loopback can be reached")
	}
	return net.Dial("tcp", net.JoinHostPort(target.Name, strconv.Itoa(int(target.Port))))
}
