package disk

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Pack writes a tar archive of regular files and folders. The map leads from an absolute path in the archive to the host's
// folder that goes there.
func Pack(out io.Writer, folders map[string]string) error {
	archive := tar.NewWriter(out)
	for target, dir := range folders {
		if !Exists(dir) {
			continue
		}
		err := filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
			if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
				return err
			}
			name, _ := Within(dir, file)
			if _, isTarget := folders[path.Join(target, name)]; isTarget && info.IsDir() { // it may be a mount, which cannot be changed
				return nil
			}
			header, err := tar.FileInfoHeader(info, "")
			if err != nil {
				return err
			}
			header.Name = path.Join(target, name)[1:]
			header.Format = tar.FormatPAX // this format keeps times exact
			if err := archive.WriteHeader(header); err != nil || info.IsDir() {
				return err
			}
			content, err := OpenUntrusted(dir, name)
			if err != nil {
				return err
			}
			defer content.Close()
			_, err = io.CopyN(archive, content, info.Size())
			return err
		})
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// Unpack is the reverse of Pack, for an archive that a box has made. It writes only regular files, and only inside the given
// folders.
func Unpack(in io.Reader, folders map[string]string) error {
	for archive := tar.NewReader(in); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for target, dir := range folders {
			if name, inside := Within(target, path.Join("/", header.Name)); inside && name != "." && header.Typeflag == tar.TypeReg {
				if err := unpackFile(dir, name, header, archive); err != nil {
					return err
				}
				break
			}
		}
	}
}

func unpackFile(dir, name string, header *tar.Header, content io.Reader) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// If either call fails in a way that matters, OpenFile fails too.
	_ = root.MkdirAll(path.Dir(name), 0o700)
	_ = root.Remove(name)
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
}
