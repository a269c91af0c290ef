package link

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
)

func tcpPair(t *testing.T) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, dialErr := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	far, err = listener.AcceptTCP()
	if err = errors.Join(dialErr, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

// joined returns two connections with a stream between them. A test that fails does so by hanging.
func joined(t *testing.T) (client, server *net.TCPConn) {
	t.Helper()
	hostIn, guestOut, inErr := os.Pipe()
	guestIn, hostOut, outErr := os.Pipe()
	host, hostErr := New(hostIn, hostOut, true)
	guest, guestErr := New(guestIn, guestOut, false)
	if err := errors.Join(inErr, outErr, hostErr, guestErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = host.Close(), guest.Close() })
	opened, openErr := Open(guest, Loopback, 443)
	accepted, err := host.AcceptStream()
	if err = errors.Join(openErr, err); err != nil {
		t.Fatal(err)
	}
	if kind, port, err := (Stream{accepted}).Header(); kind != Loopback || port != 443 {
		t.Fatalf("the header reads %c, %d, %v", kind, port, err)
	}
	client, inGuest := tcpPair(t)
	server, inHost := tcpPair(t)
	go Join(inGuest, opened)
	go Join(Stream{accepted}, inHost)
	return client, server
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAllArrivesAfterAHalfClose(t *testing.T) {
	const size = 8 << 20
	client, server := joined(t)
	go func() {
		_, _ = io.Copy(io.Discard, server)
		_, _ = io.CopyN(server, endless{}, size)
		_ = server.Close()
	}()
	_ = client.CloseWrite()
	if got, err := io.Copy(io.Discard, client); got != size || err != nil {
		t.Errorf("got %d bytes, %v", got, err)
	}
}

func TestWritingFailsOnceTheOtherEndHasGone(t *testing.T) {
	for _, upload := range []bool{true, false} {
		writer, reader := joined(t)
		if !upload {
			writer, reader = reader, writer
		}
		go func() {
			_, _ = io.CopyN(io.Discard, reader, 100_000)
			_ = reader.Close()
		}()
		if _, err := io.CopyN(writer, endless{}, 1<<30); err == nil {
			t.Errorf("upload %v: all was written", upload)
		}
	}
}

func TestAFailureIsNoEnd(t *testing.T) {
	client, server := joined(t)
	Abort(server)
	if _, err := io.ReadAll(client); err == nil {
		t.Error("the client saw an orderly end")
	}
}
