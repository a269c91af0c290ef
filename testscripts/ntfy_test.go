package testscripts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"agentbox/internal/ntfy"
)

type ntfyKey struct{}

// ntfy start [FLAGS…]   starts a real server on loopback at $NTFY, the same address each time. It has no memory unless told
// ntfy kill
func cmdNtfy(ts *testscript.TestScript, args []string) {
	server, _ := ts.Value(ntfyKey{}).(*exec.Cmd)
	kill := func() {
		if server.Process != nil && server.ProcessState == nil {
			_, _ = server.Process.Kill(), server.Wait()
		}
	}
	kill()
	if args[0] == "kill" {
		return
	}
	if ts.Getenv("NTFY") == "" {
		cmdFreePort(ts, []string{"NTFY"})
		ts.Setenv("NTFY", "http://127.0.0.1:"+ts.Getenv("NTFY"))
		ts.Defer(kill)
	}
	*server = *exec.Command("ntfy", append([]string{"serve", "--config", os.DevNull, "--listen-http", strings.TrimPrefix(ts.Getenv("NTFY"), "http://"),
		"--visitor-request-limit-exempt-hosts", "127.0.0.1"}, args[1:]...)...)
	ts.Check(server.Start())
	await(ts, "the ntfy server", func() bool {
		response, err := http.Get(ts.Getenv("NTFY") + "/v1/health")
		return err == nil && response.Body.Close() == nil
	})
}

func await(ts *testscript.TestScript, what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("waited in vain for %s", what)
		}
	}
}

// phone PATTERN [BUTTON] does what the app does with $TOPIC, logged in with $TOKEN. It waits for a message that matches and that it has
// not shown yet, prints it with its buttons, and presses one.
func cmdPhone(ts *testscript.TestScript, args []string) {
	var found struct {
		ID string
		ntfy.Message
	}
	await(ts, "a message like "+args[0], func() bool {
		request, err := http.NewRequest(http.MethodGet, ts.Getenv("NTFY")+"/"+ts.Getenv("TOPIC")+"/json?poll=1", nil)
		ts.Check(err)
		if token := ts.Getenv("TOKEN"); token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		for messages := json.NewDecoder(response.Body); messages.More(); {
			found.Message = ntfy.Message{}
			ts.Check(messages.Decode(&found))
			if ts.Getenv("SHOWN_"+found.ID) == "" && regexp.MustCompile(args[0]).MatchString(found.Title+"\n"+found.Text) {
				return true
			}
		}
		return false
	})
	ts.Setenv("SHOWN_"+found.ID, "yes")
	fmt.Fprintf(ts.Stdout(), "%s\n%s\n", found.Title, found.Text)
	for _, button := range found.Buttons {
		fmt.Fprintf(ts.Stdout(), "[%s] %s\n", button.Label, button.Body)
	}
	if len(args) == 1 {
		return
	}
	at := slices.IndexFunc(found.Buttons, func(button ntfy.Button) bool { return button.Label == args[1] })
	if at < 0 {
		ts.Fatalf("there is no button %q", args[1])
	}
	request, err := http.NewRequest(http.MethodPost, found.Buttons[at].URL, strings.NewReader(found.Buttons[at].Body))
	ts.Check(err)
	for name, value := range found.Buttons[at].Headers {
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	ts.Check(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		ts.Fatalf("the button got %s", response.Status)
	}
}
