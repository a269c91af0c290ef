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

// Pack writes a tar archive of folders, by their absolute paths in it. It takes only files and folders.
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
			header, err := tar.FileInfoHeader(info, "")
			if err != nil {
				return err
			}
			header.Name, header.Format = path.Join(target, name)[1:], tar.FormatPAX // which keeps times exact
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

// Unpack is the reverse, for an archive that a box has made. It writes only plain files, and only in those folders.
func Unpack(in io.Reader, folders map[string]string) error {
	for archive := tar.NewReader(in); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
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
	_, _ = root.MkdirAll(path.Dir(name), 0o700), root.Remove(name)
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
}
