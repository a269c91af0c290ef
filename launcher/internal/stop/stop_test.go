package stop_test

import (
	"errors"
	"slices"
	"testing"

	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/stop"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestStopGoesOnAfterAFailure(t *testing.T) {
	w, request := boxtest.New(t), boxtest.Command("wait")
	request.Detach = true
	for _, request.Name = range []string{"a", "b"} {
		w.CallsOf(request)
	}
	stops := 0
	w.Backend.Fail = func(method string) error {
		if method == "Stop" {
			stops++
			if stops == 1 {
				return errors.New("busy")
			}
		}
		return nil
	}
	handler := stop.Handler{Boxes: w.Boxes(), Streams: w.Host.Streams}
	if err := handler.Stop(t.Context(), nil, true); err == nil || err.Error() != "these boxes may still be running: a" {
		t.Errorf("got %v", err)
	}
	if left := w.Backend.Leftovers(); !slices.Equal(left, []string{"agentbox-project-a"}) {
		t.Errorf("%q are left", left)
	}
	w.Must(handler.Stop(t.Context(), []string{"a"}, false))
}
