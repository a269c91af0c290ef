package guest

import (
	"io"
	"net"
	"runtime"
	"testing"
	"time"
)

func TestAWaitingConnectionSurvivesTheHandoff(t *testing.T) {
	dir := t.TempDir()
	replace(t, &socketPath, func(name string) string { return dir + "/" + name })
	handoff, err := listenForHandoff()
	if err != nil {
		t.Fatal(err)
	}
	first := listenOnAnyPort(t)
	client, err := net.Dial("tcp", first.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(client, "early")
	_ = client.Close()
	go func() {
		handoff.handOver([]net.Listener{first})
		// A real guest exits here. In a test, the collector closes the connection that handOver leaves open.
		for ; t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			runtime.GC()
		}
	}()
	next, inherited, err := takeOver()
	if err != nil || len(inherited) != 1 {
		t.Fatalf("got %v, %v", inherited, err)
	}
	defer next.Close()
	defer inherited[0].Close()
	_ = first.Close()
	waiting, err := inherited[0].Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer waiting.Close()
	if got, _ := io.ReadAll(waiting); string(got) != "early" {
		t.Errorf("got %q", got)
	}
}
