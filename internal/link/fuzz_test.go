package link

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
)

// frame is a message of yamux. Its length is the size of its body, unless it is a window update or a ping.
func frame(kind byte, flags uint16, stream, length uint32, body string) string {
	header := binary.BigEndian.AppendUint16([]byte{0, kind}, flags)
	return string(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(header, stream), length)) + body
}

// FuzzGuestsBytes checks that the host's side ends when the guest's does, and that a stream yields only what the guest has sent.
func FuzzGuestsBytes(f *testing.F) {
	const data, windowUpdate, ping, goAway = 0, 1, 2, 3
	const opens, closes, resets = 1, 4, 8
	f.Add(frame(data, opens, 1, 5, "c\x00\x00fr") + frame(data, closes, 1, 0, ""))
	f.Add(frame(windowUpdate, opens, 1, 1<<32-1, "") + frame(data, 0, 1, 1<<31, "b\x00\x00") + frame(data, resets, 1, 0, ""))
	f.Add(frame(data, opens, 3, 1, "m") + frame(data, opens, 3, 1, "m") + frame(data, opens, 2, 0, ""))
	f.Add(frame(ping, opens, 0, 7, "") + frame(goAway, 0, 0, 1, ""))
	f.Fuzz(func(t *testing.T, sent string) {
		hostIn, guestOut, inErr := os.Pipe()
		guestIn, hostOut, outErr := os.Pipe()
		host, err := New(hostIn, hostOut, true)
		if err = errors.Join(inErr, outErr, err); err != nil {
			t.Fatal(err)
		}
		defer guestIn.Close()
		go func() {
			_, _ = io.WriteString(guestOut, sent)
			_ = guestOut.Close()
		}()
		var received atomic.Int64
		Serve(t.Context(), host, func(_ context.Context, stream net.Conn, _ Kind, _ int) {
			count, _ := io.Copy(stream, stream)
			received.Add(count)
		})
		_ = host.Close()
		if received.Load() > int64(len(sent)) || host.NumStreams() > 0 {
			t.Errorf("%d bytes gave %d, and left %d streams", len(sent), received.Load(), host.NumStreams())
		}
	})
}
