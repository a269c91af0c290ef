// Package ntfy publishes to and listens on an ntfy server.
package ntfy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Server is an ntfy server, with its access token if it needs one.
type Server struct {
	URL   string `json:"server"`
	Token string `json:"token,omitempty"`
}

// Message is a notification.
type Message struct {
	Topic    string   `json:"topic"`
	Title    string   `json:"title"`
	Text     string   `json:"message"`
	Priority int      `json:"priority,omitempty"`
	Buttons  []Button `json:"actions,omitempty"`
}

// High is the priority that shows a message over whatever is on the screen.
const High = 4

// Button makes the phone send a request.
type Button struct {
	Action  string            `json:"action"`
	Label   string            `json:"label"`
	URL     string            `json:"url"`
	Body    string            `json:"body"`
	Headers map[string]string `json:"headers,omitempty"`
	Clear   bool              `json:"clear"`
}

// Event is a line from the server.
type Event struct {
	ID   string `json:"id"`
	Kind string `json:"event"`
	Text string `json:"message"`
}

// Opened is the kind of a subscription's first event.
const Opened = "open"

// Button returns a button that publishes text to a topic. The phone's app does not add its own login to the request, so the button
// carries the token.
func (s Server) Button(label, topic, text string) Button {
	button := Button{Action: "http", Label: label, URL: s.URL + "/" + topic, Body: text, Clear: true}
	if s.Token != "" {
		button.Headers = map[string]string{"Authorization": "Bearer " + s.Token}
	}
	return button
}

func (s Server) send(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// A connection that is kept would wake an idle daemon, and be stale after a sleep.
	request.Close = true
	if s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	// Unlike an http.Client, the transport follows no redirect, and keeps the address with its secret topic out of errors.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal struct{ Error string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&refusal)
	reason := cmp.Or(refusal.Error, strings.ToLower(http.StatusText(response.StatusCode)))
	return nil, fmt.Errorf("the server answered %d, %.200s", response.StatusCode, reason)
}

// Publish sends a message and returns its id.
func (s Server) Publish(ctx context.Context, m Message) (id string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Second, errors.New("the server does not answer"))
	defer cancel()
	body, _ := json.Marshal(m)
	reply, err := s.send(ctx, http.MethodPost, "/", body)
	if err != nil {
		return "", err
	}
	defer reply.Close()
	var published Event
	_ = json.NewDecoder(io.LimitReader(reply, 64<<10)).Decode(&published)
	if published.ID == "" {
		return "", errors.New("the server at that address is not an ntfy server")
	}
	return published.ID, nil
}

// recent asks for the messages of a period that covers the longest wait for an answer. It is a duration, so that this machine's clock and
// the server's need not agree.
const recent = "/json?since=11m"

// Subscribe calls handle with a topic's recent events and then its new ones, until handle returns false or the connection fails.
func (s Server) Subscribe(ctx context.Context, topic string, handle func(Event) bool) error {
	return s.events(ctx, "/"+topic+recent, handle)
}

// Lacks is true if the server is known not to have that recent message.
func (s Server) Lacks(ctx context.Context, topic, id string) bool {
	return errors.Is(s.events(ctx, "/"+topic+recent+"&poll=1", func(e Event) bool { return e.ID != id }), errClosed)
}

var errClosed = errors.New("the server has closed the connection")

func (s Server) events(ctx context.Context, path string, handle func(Event) bool) error {
	// The server sends a keepalive every 45 seconds.
	const connectTimeout, idleTimeout = 10 * time.Second, 55 * time.Second
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(connectTimeout, func() { cancel(errors.New("the server does not answer")) })
	defer stall.Stop()
	body, err := s.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		var event Event
		stall.Reset(idleTimeout)
		if json.Unmarshal(lines.Bytes(), &event) == nil && !handle(event) {
			return nil
		}
	}
	return cmp.Or(lines.Err(), errClosed)
}
