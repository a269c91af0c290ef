package tripwire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// events uses inotify directly. With fsnotify, a folder keeps its old name after its parent has moved, and there is no way to
// tell that all events so far have been read.
type events struct {
	fd   int
	file *os.File
	dirs map[int32]string
	// err is set once a folder could not be watched.
	err    error
	buffer []byte
}

// openEvents starts inotify. It signals on wakeup whenever there are events to drain.
func openEvents(ctx context.Context, wakeup chan<- struct{}) (*events, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	e := &events{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), dirs: map[int32]string{}, buffer: make([]byte, 64<<10)}
	context.AfterFunc(ctx, e.close)
	raw, err := e.file.SyscallConn()
	if err != nil {
		return nil, err
	}
	go func() {
		_ = raw.Read(func(uintptr) bool {
			wake(wakeup)
			time.Sleep(5 * time.Millisecond) // a busy writer's events come in batches
			return false
		})
	}()
	return e, nil
}

func (e *events) close() { _ = e.file.Close() }

// add watches a folder by its open descriptor, since the box could replace the folder's path with a link.
func (e *events) add(dir string, fd int) {
	switch id, err := unix.InotifyAddWatch(e.fd, fmt.Sprint("/proc/self/fd/", fd), unix.IN_CREATE|unix.IN_MOVED_TO); {
	case err == nil:
		e.dirs[int32(id)] = dir
	case errors.Is(err, unix.ENOSPC):
		e.err = errors.New("there are too many folders to watch; raise fs.inotify.max_user_watches")
	default:
		e.err = fmt.Errorf("cannot watch %s: %w", dir, err)
	}
}

// drain returns the paths that have appeared, or "." if events may have been lost. The kernel queues an event before the
// writer's call returns, so every finished write is included.
func (e *events) drain() (paths []string) {
	// The loop is bounded, so that a busy writer cannot keep it going. The bound is far more than the queue holds.
	for range 256 {
		size, err := unix.Read(e.fd, e.buffer)
		if err != nil {
			return paths
		}
		for rest := e.buffer[:size]; len(rest) > 0; {
			id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))
			switch dir, known := e.dirs[id]; {
			case mask&unix.IN_Q_OVERFLOW != 0:
				paths = append(paths, ".")
			case mask&unix.IN_IGNORED != 0:
				delete(e.dirs, id)
			case known:
				paths = append(paths, path.Join(dir, name))
			}
			rest = rest[end:]
		}
	}
	return append(paths, ".")
}
