package keeper

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"agentbox/internal/activity"
	"agentbox/internal/agent"
)

// running is a shell script under a real keeper. The script's screen says "ready" or "allow?".
type running struct {
	t      *testing.T
	dir    string
	status chan int
}

func start(t *testing.T, prompt, script string) running {
	t.Helper()
	master, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(io.Discard, master) }()
	r := running{t: t, dir: t.TempDir(), status: make(chan int, 1)}
	of := &agent.Agent{Screen: activity.Rules{Dialog: `allow\?\z`, Input: `^ready.*\z`}}
	go func() {
		status, _ := Keeper{
			Session: Session{Box: "box", Agent: of, Prompt: prompt, Detached: true},
			Command: []string{"bash", "-c", script}, In: terminal, Out: terminal, Socket: filepath.Join(r.dir, "s"), Outbox: r.dir,
		}.Run()
		r.status <- status
	}()
	return r
}

func (r running) dial() Client {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("unix", filepath.Join(r.dir, "s")); err == nil {
			r.t.Cleanup(func() { _ = conn.Close() })
			_ = conn.SetDeadline(deadline)
			return Client{conn}
		}
	}
	r.t.Fatal("the keeper does not listen")
	return Client{}
}

func (r running) await(state activity.State) {
	r.t.Helper()
	if err := r.dial().Watch(func(status Status) bool { return status.State != state }); err != nil {
		r.t.Fatalf("it never became %s: %v", state, err)
	}
}

func TestAPromptWaitsForTheEndOfADialog(t *testing.T) {
	r := start(t, "first\x1b[201~\nprompt", `read -rp 'allow?' answer; read -rp 'ready ' prompt; echo "got $answer, then $prompt"; exit 7`)
	r.await(activity.Waiting)
	if receipt, err := r.dial().Send(Prompt{Text: "yes"}); err != nil || receipt.Refusal == nil {
		t.Errorf("a prompt for a dialog gives %+v, %v", receipt, err)
	}
	if _, err := r.dial().Send(Prompt{Text: "forced", Force: true}); err != nil {
		t.Fatal(err)
	}
	status := <-r.status
	transcript, _ := os.ReadFile(filepath.Join(r.dir, TranscriptFile))
	if status != 7 || !strings.Contains(string(transcript), "got forced, then first[201~ prompt") {
		t.Errorf("it ended with %d, and this transcript:\n%s", status, transcript)
	}
}

func TestAProgramsQueryIsAnsweredWhileNobodyIsThere(t *testing.T) {
	r := start(t, "", `stty -icanon -echo; printf 'ab\033[6n'; IFS= read -rd R position; [[ $position == *';3' ]]`)
	if status := <-r.status; status != 0 {
		t.Errorf("it ended with %d", status)
	}
}

func TestAJoiningTerminalGetsTheSameScreen(t *testing.T) {
	kept := newScreen(5, 20, func([]byte) {})
	for _, output := range []string{"\x1b]0;\xe2", "\x9c\xb3 title\a1\r\n2\r\n3\r\n4\r\n5\r\n\x1b[31msix\x1b[m\x1b[?2004h\x1b[2;3H"} {
		kept.write([]byte(output))
	}
	joining := vt.NewEmulator(20, 5)
	_, _ = joining.WriteString("the user's shell")
	painted := kept.paint(true)
	_, _ = joining.Write(painted)
	if kept.title != "✳ title" || kept.shown().Text != "2\n3\n4\n5\nsix" {
		t.Errorf("the kept screen is %+v", kept.shown())
	}
	sameScreen := joining.Render() == kept.emulator.Render() && joining.CursorPosition() == kept.emulator.CursorPosition()
	if above := joining.Scrollback(); !sameScreen || above.Line(above.Len()-1).String() != "1" || !strings.Contains(string(painted), "\x1b[?2004h") {
		t.Errorf("%q gives\n%s", painted, joining.String())
	}
}

func TestADialogBeforeTheEnterDoesNotCountAsTakingThePrompt(t *testing.T) {
	if testing.Short() {
		t.Skip("waits several seconds for a prompt to be typed again")
	}
	r := start(t, "x",
		`stty -icanon -echo; printf ready; read -rn1; printf '\033[2J\033[Hallow?'; sleep 1; printf '\033[2J\033[Hready'; read -r; exit 7`)
	select {
	case status := <-r.status:
		if status != 7 {
			t.Errorf("it ended with %d", status)
		}
	case <-time.After(time.Minute):
		t.Fatal("Enter was never pressed")
	}
}

func TestAForcedPromptEndsTheLastTurnsDone(t *testing.T) {
	r := start(t, "", `read -rp 'ready ' prompt`)
	r.await(activity.Done)
	if _, err := r.dial().Send(Prompt{Text: "forced", Force: true}); err != nil {
		t.Fatal(err)
	}
	_ = r.dial().Watch(func(status Status) bool {
		if status.State != activity.Working {
			t.Errorf("it is %s", status.State)
		}
		return false
	})
	<-r.status
}

func TestAPromptThatWasNeverTypedIsInTheTranscript(t *testing.T) {
	r := start(t, "my comments", `true`)
	<-r.status
	if transcript, _ := os.ReadFile(filepath.Join(r.dir, TranscriptFile)); !strings.Contains(string(transcript), "not delivered: my comments") {
		t.Errorf("the transcript is:\n%s", transcript)
	}
}
