package features

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

const (
	maxBytes = 100 << 20
	maxFiles = 10_000
)

// badArchive is what is wrong with an archive itself, and not with its download.
type badArchive string

func (b badArchive) Error() string { return string(b) }

const errTooLarge = badArchive("it is larger than the limit of 100 MiB or 10,000 files")

// cappedReader fails with errTooLarge where a LimitedReader would report a normal end.
type cappedReader struct{ io.LimitedReader }

func limited(r io.Reader) io.Reader { return &cappedReader{io.LimitedReader{R: r, N: maxBytes}} }

func (c *cappedReader) Read(p []byte) (int, error) {
	if c.N <= 0 {
		return 0, errTooLarge
	}
	return c.LimitedReader.Read(p)
}

// unpack extracts a tar archive, which may be gzipped, into a new folder, and returns its digest.
func unpack(archive io.Reader, dir string) (digest string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	hash := sha256.New()
	raw := bufio.NewReader(io.TeeReader(limited(archive), hash))
	var content io.Reader = raw
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		if content, err = gzip.NewReader(raw); err != nil {
			return "", err
		}
	}
	if err := extract(tar.NewReader(limited(content)), root); err != nil {
		return "", err
	}
	_, err = io.Copy(io.Discard, raw)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

func extract(entries *tar.Reader, root *os.Root) error {
	var links []string
	var total int64
	for count := 0; ; count++ {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return checkLinks(root, links)
		case errors.Is(err, tar.ErrHeader) || count == 0 && errors.Is(err, io.ErrUnexpectedEOF):
			return badArchive("it is not a tar archive")
		case err != nil:
			return err
		}
		total += min(header.Size, maxBytes+1)
		if count >= maxFiles || total > maxBytes {
			return errTooLarge
		}
		name := path.Clean(header.Name)
		target := linkTarget(header, name)
		if !filepath.IsLocal(name) || target != "" && (path.IsAbs(header.Linkname) || !filepath.IsLocal(target)) {
			return outside(header.Name)
		}
		if err := checkLinks(root, []string{path.Dir(name), name}); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeSymlink {
			links = append(links, name)
		}
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), extractOne(entries, header, root, name)); err != nil {
			return err
		}
	}
}

// linkTarget returns the path from the archive's root that a link leads to, or "" if the entry is not a link.
func linkTarget(header *tar.Header, name string) string {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return path.Join(path.Dir(name), header.Linkname)
	case tar.TypeLink:
		return header.Linkname
	}
	return ""
}

func outside(name string) error {
	return badArchive(fmt.Sprintf("%q reaches outside its folder", name))
}

// checkLinks fails if one of names leads out of root, even by way of several links.
func checkLinks(root *os.Root, names []string) error {
	for _, name := range names {
		if _, err := root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return outside(name)
		}
	}
	return nil
}

func extractOne(content io.Reader, header *tar.Header, root *os.Root, name string) error {
	switch header.Typeflag {
	case tar.TypeXGlobalHeader:
		return nil
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	}
	return badArchive(fmt.Sprintf("%q is neither a file, a folder nor a link", name))
}
