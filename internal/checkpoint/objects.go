package checkpoint

import (
	"bufio"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"

	"agentbox/internal/disk"
)

// objectWriter writes contents as git's loose objects, so that git can compare checkpoints. go-git's writer knows only SHA-1.
type objectWriter struct {
	dir        string
	hash       hash.Hash
	compressor *zlib.Writer
	// written counts the bytes that the store has gained.
	written int64
}

// useFormatOf chooses the hash of the repository that has a commit.
func (w *objectWriter) useFormatOf(commit string) {
	w.hash = sha1.New()
	if len(commit) == 2*sha256.Size {
		w.hash = sha256.New()
	}
}

func objectPath(dir, id string) string { return filepath.Join(dir, id[:2], id[2:]) }

// write fails with io.EOF if content has fewer than size bytes. Without a folder, it only works out the id.
func (w *objectWriter) write(content io.Reader, size int64) (id string, err error) {
	if w.dir == "" {
		return w.copy(io.Discard, content, size)
	}
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(w.dir, "incoming-")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	if w.compressor == nil {
		w.compressor, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed)
	}
	buffered := bufio.NewWriter(file)
	w.compressor.Reset(buffered)
	id, err = w.copy(w.compressor, content, size)
	err = errors.Join(err, w.compressor.Close(), buffered.Flush())
	stored, _ := file.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	path := objectPath(w.dir, id)
	if !disk.Exists(path) {
		w.written += stored
	}
	return id, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Rename(file.Name(), path))
}

func (w *objectWriter) copy(out io.Writer, content io.Reader, size int64) (id string, err error) {
	w.hash.Reset()
	out = io.MultiWriter(out, w.hash)
	if _, err := fmt.Fprintf(out, "blob %d\x00", size); err != nil {
		return "", err
	}
	_, err = io.CopyN(out, content, size)
	return hex.EncodeToString(w.hash.Sum(nil)), err
}

// readObject fails if the object is damaged, as zlib has a checksum.
func (s Store) readObject(id string, out io.Writer) error {
	file, err := os.Open(objectPath(s.objects(), id))
	if err != nil {
		return err
	}
	defer file.Close()
	inflated, err := zlib.NewReader(file)
	if err != nil {
		return err
	}
	content := bufio.NewReader(inflated)
	if _, err := content.ReadString(0); err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return err
}
