package disk

import (
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenReal opens a file or folder by its real path. It fails if a link has taken the place of any part of that path, even for a moment.
func OpenReal(path string) (*os.File, error) {
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	parts := strings.Split(path, "/")
	parts[0] = "/"
	current := unix.AT_FDCWD
	for i, part := range parts {
		mode := flags
		if i < len(parts)-1 {
			mode |= onlyToPassThrough
		}
		next, err := unix.Openat(current, part, mode, 0)
		if i > 0 {
			_ = unix.Close(current)
		}
		if err != nil {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
		current = next
	}
	return os.NewFile(uintptr(current), path), nil
}
