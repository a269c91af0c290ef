package keeper

import (
	"bytes"
	"os"

	"github.com/charmbracelet/x/ansi"

	"agentbox/internal/activity"
)

// maxTranscript is the size at which a transcript is begun anew. The one before it keeps the suffix ".1".
const maxTranscript = 8 << 20

// transcript is the file for `agentbox logs`. A session goes on even if that cannot be written.
type transcript struct {
	path string
	file *os.File
	size int64
	// partial is the program's last line, until it is complete.
	partial []byte
}

func openTranscript(path string, disabled bool) *transcript {
	t := &transcript{path: path}
	if !disabled {
		t.open()
	}
	return t
}

func (t *transcript) open() {
	t.file, _ = os.OpenFile(t.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if info, err := t.file.Stat(); err == nil {
		t.size = info.Size()
	}
}

func (t *transcript) Write(text []byte) (int, error) {
	if t.size > maxTranscript {
		_, _ = t.file.Close(), os.Rename(t.path, t.path+".1")
		t.size = 0
		t.open()
	}
	n, err := t.file.Write(text)
	t.size += int64(n)
	return n, err
}

func (t *transcript) add(speaker, text string) {
	if len(t.partial) > 0 {
		t.addOutput([]byte("\n"))
	}
	activity.WritePassage(t, speaker, text)
}

// addOutput keeps the output of a command that is no agent, as plain lines.
func (t *transcript) addOutput(output []byte) {
	const maxLine = 64 << 10
	t.partial = append(t.partial, output...)
	end := bytes.LastIndexByte(t.partial, '\n') + 1
	if len(t.partial) > maxLine {
		end = len(t.partial)
	}
	if end > 0 {
		_, _ = t.Write(bytes.ReplaceAll([]byte(ansi.Strip(string(t.partial[:end]))), []byte("\r"), nil))
		t.partial = bytes.Clone(t.partial[end:])
	}
}
