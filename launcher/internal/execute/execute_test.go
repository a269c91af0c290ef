package execute_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/execute"
	"agentbox/launcher/internal/spec"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestAnEndedBoxSaysHowToStartIt(t *testing.T) {
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("exit", "4"))
	_, err := execute.Handler{Boxes: w.Boxes()}.Execute(t.Context(), "fix", execute.Execution{Script: ":"})
	if problem, ok := errors.AsType[*ui.Problem](err); !ok || !strings.Contains(err.Error(), "status 4") || !strings.Contains(problem.Fix, "start fix") {
		t.Errorf("got %v", err)
	}
}

func TestAnImportedBoxIsStartedOnce(t *testing.T) {
	w, starts := boxtest.New(t), 0
	w.ImportRepository()
	handler := execute.Handler{Boxes: w.Boxes(), StartImported: func(_ context.Context, name string) error {
		starts++
		_, err := w.Launch(spec.Request{Name: name, Agent: agent.None, Visit: &state.ImportedLaunch{Purpose: state.Idle}})
		return err
	}}
	for range 2 {
		if status, err := handler.Execute(t.Context(), "@stranger", execute.Execution{Command: []string{"exit", "3"}}); status != 3 || starts != 1 {
			t.Errorf("got %d and %v after %d starts", status, err, starts)
		}
	}
	w.Must(w.Backend.Remove(t.Context(), "agentbox-import-stranger"))
}
