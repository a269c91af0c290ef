package supervisor

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/driver"
	"agentbox/internal/link"
)

// followTranscript keeps this machine's copy of a remote task's transcript up to date, for those who watch.
func (s *supervisor) followTranscript(session *yamux.Session) {
	file, err := os.OpenFile(filepath.Join(s.files.Outbox(), driver.TranscriptFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	stream, err := link.Open(session, link.Transcript, 0)
	if err != nil {
		return
	}
	defer stream.Close()
	fmt.Fprintln(stream, size)
	_, _ = io.Copy(file, io.LimitReader(stream, driver.MaxTranscript-size))
}
