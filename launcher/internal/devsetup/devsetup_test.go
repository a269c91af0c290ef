package devsetup_test

import (
	"slices"
	"testing"

	"agentbox/devcontainer"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/devsetup"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func open(t *testing.T, w *boxtest.World, options devsetup.Options) *devsetup.Devcontainer {
	options.Project = w.Host.Dir
	d, err := devsetup.Open(t.Context(), w.Host, options, &ui.Messages{})
	w.Must(err)
	w.Must(d.AskForWorkspace(t.Context(), w.Host.Dir))
	return d
}

func TestConsentIsForWhatWasAsked(t *testing.T) {
	w := boxtest.New(t)
	w.Shell(`echo '{"image": "base", "privileged": true}' >.devcontainer.json`)
	for i, c := range []struct {
		options devsetup.Options
		granted bool
	}{
		{devsetup.Options{}, false},
		{devsetup.Options{Trust: true, NoHostAccess: true}, false},
		{devsetup.Options{Trust: true}, true},
		{devsetup.Options{}, true},
		{devsetup.Options{NoHostAccess: true}, false},
	} {
		if d := open(t, w, c.options); d.Privileged != c.granted || (len(d.LeftOut()) == 0) != c.granted {
			t.Errorf("launch %d: privileged is %v, and %v is left out", i, d.Privileged, d.LeftOut())
		}
	}
	w.Shell(`echo '{"image": "base", "privileged": true, "capAdd": ["SYS_ADMIN"]}' >.devcontainer.json`)
	if d := open(t, w, devsetup.Options{}); len(d.CapAdd) > 0 {
		t.Errorf("the earlier consent has given %q", d.CapAdd)
	}
}

func TestAScriptHoldsNoSecret(t *testing.T) {
	var script devsetup.Script
	words := script.Words([]devcontainer.Text{{{Value: "a b"}, {Secret: "${localEnv:KEY}", Value: "hidden"}}, {}})
	if words != `'a b'"${agentbox_secret_0}" ''` || !slices.Equal(script.Secrets, []string{"hidden"}) {
		t.Errorf("got %s and %q", words, script.Secrets)
	}
}
