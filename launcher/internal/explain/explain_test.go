package explain_test

import (
	"encoding/json"
	"strings"
	"testing"

	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/explain"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestAnExplanationHasNoValueFromTheHost(t *testing.T) {
	w := boxtest.New(t)
	w.Shell(`echo '{"image": "base", "remoteEnv": {"KEY": "${localEnv:ANTHROPIC_API_KEY}"}, "postStartCommand": "make"}' >.devcontainer.json`)
	e, err := explain.Explain(t.Context(), w.Host, "", false)
	w.Must(err)
	text, _ := json.Marshal(e)
	if strings.Contains(string(text), "dummy-key") || len(e.Consent) != 1 || e.Consent[0].Granted || len(e.Commands) != 1 || *e.Image != "base" {
		t.Errorf("got %s", text)
	}
}
