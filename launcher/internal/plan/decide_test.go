package plan

import (
	"strings"
	"testing"
)

// situation reads the words of a row of the table.
func situation(words string) Situation {
	has := func(word string) bool { return strings.Contains(words, word) }
	return Situation{
		HasContainer: !has("no container"), Running: has("idle") || has("live"), Live: has("live"),
		Kept: has("kept") || has("stays stopped"), StaysStopped: has("stays stopped"), HasTerminal: has("with a terminal"),
		Interactive: has("interactive"), Detach: has("--detach"),
		EndSession: has("end the session"), ReplaceContainer: has("--rebuild"), StaleMounts: has("stale mounts"),
	}
}

func TestDecide(t *testing.T) {
	for words, want := range map[string]Decision{
		"no container":              {Action: Create},
		"no container; interactive": {Action: Create, Terminal: true},
		"no container; --detach":    {Action: Create, Terminal: true},
		"no container; --rebuild":   {Action: Create},

		"live; interactive":       {Action: Join, Terminal: true},
		"live, kept; --rebuild":   {Action: Join},
		"live; end the session":   {Action: Replace, StopFirst: true},
		"left by a killed launch": {Action: Replace},
		"kept, idle; --rebuild":   {Action: Replace},

		"kept, stopped":                               {Action: Restart},
		"kept, stopped, with a terminal":              {Action: ExecBeside},
		"kept, stopped, with a terminal; --detach":    {Action: Restart, Terminal: true},
		"stays stopped, with a terminal; interactive": {Action: Restart, Terminal: true},
		"stays stopped; --detach":                     {Action: Restart, Warning: "cannot be joined"},

		"kept, idle":                                {Action: ExecBeside},
		"kept, idle; stale mounts":                  {Action: Restart, StopFirst: true},
		"kept, idle; interactive":                   {Action: ExecBeside, Terminal: true, Warning: "closing this one ends the session"},
		"kept, idle, with a terminal":               {Action: ExecBeside},
		"kept, idle, with a terminal; interactive":  {Action: Wake, Terminal: true},
		"kept, idle, with a terminal; --detach":     {Action: Restart, Terminal: true, StopFirst: true},
		"kept, idle, with a terminal; stale mounts": {Action: ExecBeside, StopFirst: true},

		"kept, stopped; --detach": {Action: ExecBeside, Terminal: true, Impossible: true, Warning: "closing this one"},
	} {
		got := Decide(situation(words))
		if want.Warning != "" && strings.Contains(got.Warning, want.Warning) {
			got.Warning = want.Warning
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", words, got, want)
		}
	}
}
