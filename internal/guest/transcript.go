package guest

import (
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/driver"
)

// sendTranscript reads an offset from the stream, and then sends the task's transcript from there on as it grows.
func sendTranscript(stream io.ReadWriter) {
	var offset int64
	if _, err := fmt.Fscanln(stream, &offset); err != nil {
		return
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		file, err := os.Open(path.Join(config.BoxOutbox, driver.TranscriptFile))
		if err != nil {
			continue
		}
		sent, err := io.Copy(stream, io.NewSectionReader(file, offset, math.MaxInt64-offset))
		_ = file.Close()
		if err != nil {
			return
		}
		offset += sent
	}
}
