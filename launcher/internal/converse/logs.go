package converse

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/driver"
	"agentbox/internal/keeper"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
)

// Logs writes a box's conversations as escaped text. With follow it goes on until the session has ended.
// If the last session never got as far as its command, Logs says why.
func Logs(ctx context.Context, boxes session.Boxes, name string, follow bool, out io.Writer) error {
	record, err := boxes.Find(ctx, name)
	if err != nil {
		return err
	}
	b := boxes.Peek(record.ID, record)
	transcript := &tail{dir: b.Folder.Outbox(), name: keeper.TranscriptFile}
	if settings, _ := b.Supervisor().Load(); settings.Keeper != nil && settings.Keeper.Task {
		transcript.name = driver.TranscriptFile
	}
	w := waiter{boxes: boxes, record: record}
	for {
		live := follow && b.Supervisor().Running()
		if follow && !live {
			if live, err = w.reconnect(ctx); err != nil {
				return err
			}
		}
		if err := transcript.copyTo(out); err != nil {
			return err
		}
		if !live {
			break
		}
		if !proc.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	if !explainStart(b, out) && transcript.offset == 0 {
		b.Streams.Say("box %s has no log yet; agentbox keeps one only for an interactive agent, and for a command started with --detach", record.Name)
	}
	return nil
}

// explainStart writes the output of a session that has not reached its command, and reports whether there is such a session.
func explainStart(b *box.Box, out io.Writer) bool {
	run := mailbox.Run{Folder: b.Folder, ID: b.Record.LastRun}
	if stage := run.Stage(); run.ID == "" || stage == "" || stage == mailbox.StageRunning {
		return false
	}
	_, _ = io.WriteString(out, ui.Escape(strings.ReplaceAll(string(run.Log(0)), "\r", "")))
	if status, ended := run.Status(); ended {
		session.ExplainEarlyEnd(b, session.Connection{Run: run, Program: "the session's program"}, status)
	} else {
		b.Streams.Say("the session has not started its command yet")
	}
	return true
}

// tail reads what a box adds to a file, also after the box has begun that file anew.
type tail struct {
	dir, name string
	offset    int64
	last      os.FileInfo
}

// copyTo first writes the rest of the file's earlier part, which has the suffix ".1", unless that has been read.
func (t *tail) copyTo(out io.Writer) error {
	earlier, err := os.Lstat(filepath.Join(t.dir, t.name+".1"))
	if err == nil && (t.last == nil || os.SameFile(earlier, t.last)) {
		if err := t.copyFile(t.name+".1", out); err != nil {
			return err
		}
	}
	return t.copyFile(t.name, out)
}

func (t *tail) copyFile(name string, out io.Writer) error {
	const maxAtOnce = 16 << 20
	file, err := disk.OpenUntrusted(t.dir, name)
	if err != nil {
		return nil // there is no transcript yet
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if t.last != nil && (!os.SameFile(info, t.last) || info.Size() < t.offset) {
		t.offset = 0
	}
	t.last, t.offset = info, max(t.offset, info.Size()-maxAtOnce)
	text, err := io.ReadAll(io.NewSectionReader(file, t.offset, maxAtOnce))
	if err != nil {
		return err
	}
	t.offset += int64(len(text))
	_, err = io.WriteString(out, ui.Escape(string(text)))
	return err
}
