package errand_test

import (
	"strings"
	"testing"
	"time"

	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/catchup"
	"agentbox/launcher/internal/errand"
	"agentbox/launcher/internal/stop"
	"agentbox/launcher/internal/undo"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestSyncAndUndoWaitForTheErrandOfAKilledSync(t *testing.T) {
	for name, command := range map[string]func(*testing.T, errand.Runner) error{
		"sync": func(t *testing.T, runner errand.Runner) error {
			_, err := catchup.Handler{Runner: runner}.Sync(t.Context(), []string{"fix"}, catchup.Options{})
			return err
		},
		"undo": func(t *testing.T, runner errand.Runner) error {
			return undo.Handler{Runner: runner}.Undo(t.Context(), "fix", undo.Options{Number: new(1)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, request := boxtest.New(t), boxtest.Command("wait")
			w.CallsOf(boxtest.Command("true"))
			request.Detach, request.Errand = true, true
			w.CallsOf(request)
			ended := make(chan error, 1)
			go func() { ended <- command(t, errand.Runner{Boxes: w.Boxes()}) }()
			for !strings.Contains(w.Said(), "waiting for an earlier command to finish in box fix") {
				select {
				case err := <-ended:
					t.Fatalf("it has run beside the errand, and gave %v", err)
				case <-time.After(10 * time.Millisecond):
				}
			}
			w.Must(stop.Handler{Boxes: w.Boxes(), Streams: w.Host.Streams}.Stop(t.Context(), nil, true))
			w.Must(<-ended)
		})
	}
}
