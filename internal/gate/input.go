package gate

import (
	"io"
	"os"
	"strings"
)

const maxInput = 1 << 20

// peek returns all that is still to come from a stream, if that can be seen without taking it away.
func peek(stream *os.File) (text string, known bool) {
	info, err := stream.Stat()
	if err != nil {
		return "", false
	}
	var content []byte
	switch null, _ := os.Stat(os.DevNull); {
	case os.SameFile(info, null):
		return "", true
	case info.Mode().Type() == os.ModeNamedPipe:
		content, known = peekPipe(int(stream.Fd()))
	case info.Mode().IsRegular() && info.Size() <= maxInput:
		offset, _ := stream.Seek(0, io.SeekCurrent)
		content, err = io.ReadAll(io.NewSectionReader(stream, offset, maxInput))
		known = err == nil
	}
	return strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n"), known
}
