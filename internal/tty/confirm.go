package tty

import (
	"bytes"
	"strings"
	"time"
)

const (
	// plainText ends any escape sequence or held output that the program has begun, and takes back its colours, character set and margins.
	plainText = "\x18\x1b\\\x1b[?2026l\x1b[0m\x1b(B\x0f\x1b[?7h\x1b[r"
	// BelowTheScreen keeps agentbox's words out of what a program has drawn below its cursor.
	BelowTheScreen = "\x1b[999B\r\n"
)

// Confirm puts a question below the program's screen, and reports whether the user has pressed the keys for yes in time. The program's
// output waits meanwhile, so that it cannot draw over the question. The caller has to escape the question.
func (b *Bridge) Confirm(question string, patience time.Duration) (yes bool) {
	b.screen.Lock()
	answer := make(chan bool, 1)
	b.answer.Store(&answer)
	question += "\n" + YesKeys + " says yes, and any other key says no: "
	_, _ = b.out.WriteString(plainText + BelowTheScreen + strings.ReplaceAll(question, "\n", "\x1b[K\r\n"))
	select {
	case yes = <-answer:
	case <-time.After(patience):
	case <-b.done:
	}
	b.answer.Store(nil)
	if yes {
		_, _ = b.out.WriteString("yes\r\n")
	} else {
		_, _ = b.out.WriteString("no\r\n")
	}
	b.screen.Unlock()
	b.repaint()
	return yes
}

// answerQuestion answers the open question, if there is one. An escape sequence is no answer, since the terminal sends those by itself.
func (b *Bridge) answerQuestion(typed []byte, command byte) (answered bool) {
	// In the kitty keyboard protocol, Esc and Ctrl-C are sequences too.
	isKittyKey := bytes.HasSuffix(typed, []byte("u")) && !bytes.HasPrefix(typed, []byte("\x1b[?")) && keyRelease(typed) == 0
	isKey := command != 0 || len(typed) == 1 || len(typed) > 1 && typed[0] != 0x1b || isKittyKey
	if !isKey {
		return false
	}
	answer := b.answer.Swap(nil)
	if answer != nil {
		*answer <- command == yesCommand
	}
	return answer != nil
}

// repaint changes the program's size for a moment, which makes most programs draw their screen again.
func (b *Bridge) repaint() {
	b.resize(1)
	select {
	case <-time.After(100 * time.Millisecond):
	case <-b.done:
	}
	b.resize(0)
}
