package approval

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"agentbox/internal/audit"
	"agentbox/internal/config"
	"agentbox/internal/ntfy"
)

func tempDirs(t *testing.T) config.Dirs {
	dirs := config.Dirs{Home: t.TempDir(), State: t.TempDir()}
	t.Setenv("HOME", dirs.Home)
	return dirs
}

func newWaiting(id, box string, left time.Duration) *waiting {
	return &waiting{Request: Request{Action: audit.Action{ID: id, Box: box}, Expires: time.Now().Add(left)}, answer: make(chan Answer, 1)}
}

func TestReply(t *testing.T) {
	var q queue
	w := newWaiting("abcd1", "", time.Hour)
	q.admit(w)
	q.admit(newWaiting("abcd2", "", -time.Hour))
	for why, r := range map[string]reply{
		"ambiguous": {ID: "abcd"}, "unknown": {ID: "wxyz"}, "expired": {ID: "abcd2"}, "not offered": {ID: "abcd1", Approved: true, Always: true},
	} {
		if _, err := q.reply(r, ByTerminal); err == nil {
			t.Errorf("a reply that is %s was accepted", why)
		}
	}
	if _, err := q.reply(reply{ID: "abcd1", Approved: true}, ByTerminal); err != nil {
		t.Fatal(err)
	}
	if answer := <-w.answer; !answer.Approved || answer.By != ByTerminal {
		t.Errorf("got %+v", answer)
	}
	if _, err := q.reply(reply{ID: "abcd1"}, ByTerminal); err == nil {
		t.Error("a request was answered twice")
	}
}

func TestEachBoxHasAShareOfTheQueue(t *testing.T) {
	var q queue
	for _, c := range []struct {
		box  string
		want int
	}{{"a", maxPerBox}, {"b", 2 * maxPerBox}, {"", maxPending}} {
		for range 2 * maxPending {
			q.admit(newWaiting("id", c.box, time.Hour))
		}
		if got := len(q.pending()); got != c.want {
			t.Errorf("after box %q, %d requests wait, want %d", c.box, got, c.want)
		}
	}
}

func TestWithoutADaemonARequestIsDeniedAndLogged(t *testing.T) {
	dirs := tempDirs(t)
	if answer := In(dirs).Ask(t.Context(), Request{}); answer.Approved || answer.By != ByFault {
		t.Errorf("got %+v", answer)
	}
	if !audit.In(dirs.State).Waiting() {
		t.Error("the denial was not logged")
	}
}

// phoneThatPresses publishes a wrong secret, and then the secret of the button with this label.
func phoneThatPresses(t *testing.T, label string) *Phone {
	pressed := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			var m ntfy.Message
			_ = json.NewDecoder(r.Body).Decode(&m)
			for _, button := range m.Buttons {
				if button.Label == label {
					pressed <- button.Body
				}
			}
			fmt.Fprint(w, `{"id":"1"}`)
			return
		}
		fmt.Fprintln(w, `{"event":"open"}`+"\n"+`{"message":"abcd.wrong"}`)
		_ = http.NewResponseController(w).Flush()
		select {
		case secret := <-pressed:
			fmt.Fprintf(w, `{"message":%q}`+"\n", secret)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	return &Phone{Server: ntfy.Server{URL: server.URL}, Topic: "topic"}
}

func TestThePhonesButtonsDecide(t *testing.T) {
	for label, want := range map[string][2]bool{"Approve once": {true, false}, "Always": {true, true}, "Deny": {false, false}} {
		q := queue{dirs: tempDirs(t)}
		if err := (Settings{Phone: phoneThatPresses(t, label)}).Save(q.dirs); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		answer := q.ask(ctx, Request{Action: audit.Action{ID: "abcd"}, OffersAlways: true})
		cancel()
		if answer.By != ByPhone || [2]bool{answer.Approved, answer.Always} != want {
			t.Errorf("%s gave %+v", label, answer)
		}
	}
}

func TestARequestTooLongToShowCanOnlyBeDenied(t *testing.T) {
	p := Phone{}.newPrompt(Request{Action: audit.Action{Command: strings.Repeat("x", maxShown)}}, nil, nil)
	if len(p.choices) != 1 || p.choices[0].Approved {
		t.Errorf("got %+v", p.choices)
	}
}
