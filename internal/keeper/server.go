package keeper

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"agentbox/internal/activity"
)

func (k *keeper) serve(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go k.serveClient(client)
	}
}

func (k *keeper) serveClient(client net.Conn) {
	defer client.Close()
	lines := linesOf(client)
	var r request
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &r) != nil {
		return
	}
	switch r.Op {
	case opWatch:
		follow(k, client, 0, func() Status { return k.status })
	case opLook:
		follow(k, client, 100*time.Millisecond, k.screen.picture)
	case opView:
		k.view(client, lines, r.Size)
	case opSend:
		_ = json.NewEncoder(client).Encode(k.accept(r.Prompt))
	case opDetails:
		_ = json.NewEncoder(client).Encode(k.details())
	case opHook:
		k.hear(r.Event)
		_ = json.NewEncoder(client).Encode(struct{}{})
	}
}

// follow sends a client the value that read gives under the lock, and each later one, with a pause after each.
func follow[T comparable](k *keeper, client net.Conn, pause time.Duration, read func() T) {
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, client)
		close(gone)
	}()
	var sent *T
	for {
		k.mu.Lock()
		value, updated := read(), k.updated
		k.mu.Unlock()
		if sent == nil || value != *sent {
			sent = &value
			_ = json.NewEncoder(client).Encode(value)
			time.Sleep(pause)
		}
		select {
		case <-updated:
		case <-gone:
			return
		}
	}
}

func (k *keeper) hear(event activity.Event) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.showsAgent = k.showsAgent || event.Kind == activity.Started
	k.tracker.Hear(event, time.Now())
	k.transcribe(event)
	k.update()
	k.changed() // for the tracker's next reading
}

// transcribe adds an event to the transcript, after what the agent has said on the way there.
func (k *keeper) transcribe(event activity.Event) {
	for _, remark := range k.record.NewRemarks() {
		if strings.TrimSpace(remark) != strings.TrimSpace(event.Text) {
			k.transcript.add("agent", remark)
		}
	}
	k.record.Follow(event.Record)
	k.transcript.add(event.Speaker(), event.Text)
}

func (k *keeper) details() Details {
	k.mu.Lock()
	defer k.mu.Unlock()
	return Details{Status: k.status, Reading: k.reading, Record: k.record.Path(), Screen: k.screen.shown().Text}
}

// view serves a terminal until it leaves, or the program ends.
func (k *keeper) view(client net.Conn, input *bufio.Scanner, size Input) {
	k.mu.Lock()
	if k.ended {
		k.mu.Unlock()
		return
	}
	k.viewers[0].present = false // whoever was at the container's own terminal has most likely left
	v := k.addViewer(client, nil)
	v.present, v.behind = true, true
	k.mu.Unlock()
	k.take(v, size)
	k.mu.Lock()
	v.behind = false
	if !k.ended {
		v.show(slices.Concat(k.screen.paint(true), k.titleSequence()))
	}
	k.mu.Unlock()

	_ = readEach(input, func(input Input) bool {
		k.take(v, input)
		return true
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.ended {
		k.viewers = slices.DeleteFunc(k.viewers, func(other *viewer) bool { return other == v })
		close(v.output)
		k.noteViewers()
	}
}
