package recall_test

import (
	"slices"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/recall"
	"agentbox/launcher/internal/spec"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestAOneOffCommandLeavesTheMemoryAsItIs(t *testing.T) {
	w := boxtest.New(t)
	oneOff := boxtest.Command("true")
	oneOff.LastLaunch = &state.LastLaunch{}
	for _, request := range []spec.Request{
		{Name: "fix", LastLaunch: &state.LastLaunch{Flags: []string{"--no-ssh"}}},
		oneOff,
		{Name: "fix", Args: []string{"-p", "hello"}, LastLaunch: &state.LastLaunch{}},
	} {
		_, err := w.Launch(request)
		w.Must(err)
		memory, err := recall.Branch(t.Context(), w.Boxes(), "fix")
		if err != nil || !slices.Equal(memory.Flags, []string{"--agent=claude-code", "--no-ssh"}) || memory.Live {
			t.Fatalf("after %+v: got %+v and %v", request, memory, err)
		}
	}
}

func TestAnOlderRecordKeepsItsProtections(t *testing.T) {
	record := &state.Record{Agent: "codex", Safe: true, Net: "none", Flags: []string{"--block-folder=keys"}}
	record.Kind = state.Worktree
	if got := strings.Join(recall.Of(record).Flags, " "); got != "--agent=codex --block-folder=keys --safe --net=none" {
		t.Errorf("got %s", got)
	}
}

func TestAConversationIsContinuedOnlyIfThereIsOne(t *testing.T) {
	w := boxtest.New(t)
	request := spec.Request{Name: "fix", Returning: true}
	result, err := w.Launch(request)
	w.Must(err)
	for _, want := range []bool{false, true} {
		_, err = w.Launch(request)
		w.Must(err)
		if strings.Contains(w.Said(), "continuing its conversation") != want {
			t.Errorf("continuing should be %v", want)
		}
		w.Must(disk.Write(w.Host.Store().Box(result.BoxID).Path("history/claude-code/projects/app/1.jsonl"), nil, 0o600))
	}
}
