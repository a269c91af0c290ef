package task

import (
	"strings"
	"testing"

	"agentbox/internal/lists"
	"agentbox/launcher"
)

func TestTheMembersOfAGroup(t *testing.T) {
	const refused = "refused"
	for _, test := range []struct {
		agents, branch string
		count          int
		want           string
	}{
		{"codex", "mine", 1, "codex:"},
		{"codex", "", 2, "codex:-1 codex:-2"},
		{"codex pi", "", 1, "codex:-codex pi:-pi"},
		{"codex pi", "", 2, "codex:-codex-1 codex:-codex-2 pi:-pi-1 pi:-pi-2"},
		{"codex", "mine", 2, refused},
		{"codex", "", 0, refused},
		{"codex pi", "", MaxGroup/2 + 1, refused},
	} {
		specs := lists.Map(strings.Fields(test.agents), func(name string) Spec { return Spec{Launch: launcher.Request{Agent: name, Name: test.branch}} })
		all, err := members(specs, test.count)
		got := strings.Join(lists.Map(all, func(one member) string { return one.spec.Launch.Agent + ":" + one.label }), " ")
		if err != nil {
			got = refused
		}
		if got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
