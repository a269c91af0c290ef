package converse

import (
	"os/exec"
	"strings"
	"testing"
)

func TestNoLineIsLostWhenATranscriptIsBegunAnew(t *testing.T) {
	transcript := &tail{dir: t.TempDir(), name: "log"}
	var out strings.Builder
	for _, script := range []string{"echo 1 >log.1; echo 2 >log", "echo 3 >>log; mv log log.1; echo 4 >log", "true"} {
		command := exec.Command("sh", "-c", script)
		command.Dir = transcript.dir
		if err := command.Run(); err != nil {
			t.Fatal(err)
		}
		if err := transcript.copyTo(&out); err != nil {
			t.Fatal(err)
		}
	}
	if out.String() != "1\n2\n3\n4\n" {
		t.Errorf("got %q", out.String())
	}
}
