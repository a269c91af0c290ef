package disk

import "golang.org/x/sys/unix"

// Clone is Copy, but shares the file's blocks until one side is written, where the file system can.
func Clone(from, to string) error {
	if unix.Clonefile(from, to, unix.CLONE_NOFOLLOW) == nil {
		return nil
	}
	return Copy(from, to)
}
