// Package textfile reads the text files that people write, however their editor saved them.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agentbox/internal/ui"
)

// MaxSize is the largest file that Read accepts.
const MaxSize = 1 << 20

// Read returns a file's text without a byte order mark and with \n line ends. UTF-16 needs its mark.
func Read(path string) (string, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		return "", ui.Fail("%s is a folder, not a text file", path)
	}
	return read(file, path, info.Size())
}

// ReadFrom is Read for a stream.
func ReadFrom(stream io.Reader, name string) (string, error) { return read(stream, name, 0) }

func read(file io.Reader, path string, size int64) (string, error) {
	raw := bytes.NewBuffer(make([]byte, 0, min(size, MaxSize)+bytes.MinRead))
	if _, err := raw.ReadFrom(io.LimitReader(file, MaxSize+1)); err != nil {
		return "", err
	}
	if raw.Len() > MaxSize {
		return "", ui.Fail("%s is larger than the limit of 1 MiB", path).Hint("check that it is the file you meant")
	}
	var err error
	text := raw.Bytes()
	if len(text) > 0 && text[0] >= 0xef { // every byte order mark starts with such a byte
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return "", ui.Fail("%s is not a text file", path).Hint("save it as UTF-8")
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(text), "\r\n", "\n"), "\r", "\n"), nil
}

// ReadOptional is Read for a file that may be absent.
func ReadOptional(path string) (string, error) {
	text, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}

// Line is a non-empty line, without its comment and outer spaces.
type Line struct {
	Text string
	// Place is "file:line".
	Place string
}

// Lines reads a list that may be absent. A comment starts with # at the start of a line or after
// a space, outside quotes.
func Lines(path string) ([]Line, error) {
	text, err := ReadOptional(path)
	if err != nil {
		return nil, err
	}
	var lines []Line
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(withoutComment(strings.TrimSpace(line)))
		if line != "" {
			lines = append(lines, Line{Text: line, Place: fmt.Sprintf("%s:%d", path, i+1)})
		}
	}
	return lines, nil
}

// Setting is a KEY = VALUE line, without the value's quotes.
type Setting struct{ Key, Value, Place string }

// Settings reads an ini or TOML file that may be absent, whatever section a line is in.
func Settings(path string) (settings []Setting, err error) {
	lines, err := Lines(path)
	for _, line := range lines {
		if key, value, found := strings.Cut(line.Text, "="); found && line.Text[0] != ';' {
			settings = append(settings, Setting{strings.TrimSpace(key), strings.Trim(value, " \t\"'"), line.Place})
		}
	}
	return settings, err
}

func withoutComment(line string) string {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '"', '\'':
			if startsWord := i == 0 || strings.IndexByte(" \t=", line[i-1]) >= 0; startsWord {
				i += strings.IndexByte(line[i+1:], line[i]) + 1
			}
		case '#':
			if i == 0 || line[i-1] == ' ' || line[i-1] == '\t' {
				return line[:i]
			}
		}
	}
	return line
}
