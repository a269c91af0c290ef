package ntfy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func serve(t *testing.T, handler http.HandlerFunc) Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Server{URL: server.URL, Token: "token"}
}

func TestPublishSendsTheMessageAndTheToken(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var m Message
		_ = json.NewDecoder(r.Body).Decode(&m)
		fmt.Fprintf(w, `{"id":"%s %s %s"}`, m.Topic, m.Text, r.Header.Get("Authorization"))
	})
	if id, err := s.Publish(t.Context(), Message{Topic: "topic", Text: "hello"}); id != "topic hello Bearer token" || err != nil {
		t.Errorf("got %q, %v", id, err)
	}
}

func TestPublishExplainsFailures(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{http.StatusForbidden, `{"error":"wrong token"}`, "403, wrong token"},
		{http.StatusFound, "", "302, found"}, // a redirect is not followed
		{http.StatusOK, "<html>", "not an ntfy server"},
	} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		if _, err := s.Publish(t.Context(), Message{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestSubscribeAndLacks(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/topic/json" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, `{"id":"a"}`+"\nnot JSON\n"+`{"id":"b"}`+"\n")
	})
	var ids []string
	err := s.Subscribe(t.Context(), "topic", func(e Event) bool {
		ids = append(ids, e.ID)
		return true
	})
	if !slices.Equal(ids, []string{"a", "b"}) || !errors.Is(err, errClosed) {
		t.Errorf("got %v, %v", ids, err)
	}
	if s.Lacks(t.Context(), "topic", "b") || !s.Lacks(t.Context(), "topic", "c") {
		t.Error("the server has b and lacks c")
	}
	if s.Lacks(t.Context(), "broken", "c") {
		t.Error("a failing server is not known to lack a message")
	}
}
