package activity

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"
)

// Record follows the file in which Claude Code keeps a conversation, as lines of JSON. The zero value follows none.
type Record struct {
	path   string
	offset int64
}

// Follow turns to the present end of another file. It does nothing for the file that is already followed, or for "".
func (r *Record) Follow(path string) {
	if path == "" || path == r.path {
		return
	}
	*r = Record{path: path}
	if info, err := os.Stat(path); err == nil {
		r.offset = info.Size()
	}
}

// Path returns the file that is followed, or "".
func (r *Record) Path() string { return r.path }

// NewLines returns the whole lines that have been added since the last call.
func (r *Record) NewLines() [][]byte {
	file, err := os.Open(r.path)
	if err != nil {
		return nil
	}
	defer file.Close()
	added, _ := io.ReadAll(io.NewSectionReader(file, r.offset, 1<<30))
	added = added[:bytes.LastIndexByte(added, '\n')+1]
	r.offset += int64(len(added))
	return slices.Collect(bytes.Lines(added))
}

// NewRemarks returns what the agent has said between its calls of tools in the NewLines. A hook tells only a turn's last message.
// That message is among the remarks too if it was written down before it was known to be the last.
func (r *Record) NewRemarks() (remarks []string) {
	for _, line := range r.NewLines() {
		var entry struct {
			Type    string
			Message struct {
				StopReason string `json:"stop_reason"`
				Content    []struct{ Text string }
			}
		}
		_ = json.Unmarshal(line, &entry)
		if reason := entry.Message.StopReason; entry.Type != "assistant" || reason != "tool_use" && reason != "" {
			continue
		}
		for _, block := range entry.Message.Content {
			if block.Text != "" {
				remarks = append(remarks, block.Text)
			}
		}
	}
	return remarks
}
