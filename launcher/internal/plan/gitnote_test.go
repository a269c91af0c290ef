package plan

import (
	"strings"
	"testing"

	"agentbox/internal/boxgit"
)

func TestTheGitNoteSaysOnlyWhatHoldsForTheBox(t *testing.T) {
	for phrase, abilities := range map[string]gitAbilities{
		"whole history":       {history: boxgit.AllHistory},
		"last 50 generations": {history: 49},
		"`agentbox sync`":     {hasBase: true},
		"`git diff main`":     {hasBase: true},
		"asks the user":       {pushes: true},
		"commit hooks run":    {hooks: true},
	} {
		if note := abilities.note(); !strings.Contains(note, phrase) {
			t.Errorf("%+v: %q is not in\n%s", abilities, phrase, note)
		}
		if strings.Contains(gitAbilities{}.note(), phrase) {
			t.Errorf("a box without %+v is told %q", abilities, phrase)
		}
	}
}
