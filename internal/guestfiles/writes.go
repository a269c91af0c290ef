package guestfiles

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
)

// Write is something that a box has written outside its mounts.
type Write struct {
	Path string
	Mode fs.FileMode
	Size int64
}

// MaxWrites is the most writes that a list holds.
const MaxWrites = 20_000

const endOfList = "end\x00"

// ReadWrites reads the list that a guest has left. Whole is false if it is missing or cut short.
func ReadWrites(dir, name string) (writes []Write, whole bool) {
	text, _ := disk.ReadUntrusted(dir, name, 32<<20)
	for record := range strings.SplitSeq(string(text), "\x00") {
		if fields := strings.SplitN(record, " ", 3); len(fields) == 3 && len(writes) < MaxWrites {
			mode, _ := strconv.ParseUint(fields[0], 10, 32)
			size, _ := strconv.ParseInt(fields[1], 10, 64)
			writes = append(writes, Write{Path: fields[2], Mode: fs.FileMode(mode), Size: size})
		}
	}
	return writes, strings.HasSuffix("\x00"+string(text), "\x00"+endOfList) && len(writes) < MaxWrites
}

type writeScanner struct {
	since   time.Time
	mounts  map[string]bool
	walkers sync.WaitGroup
	slots   chan struct{}

	mu    sync.Mutex
	out   *bufio.Writer
	count int
}

// ListWrites saves in file a list of what has changed outside the mounts after since, a Unix time in seconds. It compares the
// inodes' change times, which the box cannot set back. The folder scratch is listed as one entry.
func ListWrites(file, since, scratch string) error { return listWritesUnder("/", file, since, scratch) }

func listWritesUnder(root, file, since, scratch string) error {
	seconds, err := strconv.ParseFloat(strings.ReplaceAll(since, ",", "."), 64)
	if err != nil {
		return err
	}
	_ = os.Chmod(path.Dir(file), 0o700)
	_ = disk.RemoveAll(file)
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	const clockTick = 10 * time.Millisecond // file times lag by up to that
	s := &writeScanner{
		since:  time.UnixMicro(int64(seconds * 1e6)).Add(-clockTick),
		mounts: map[string]bool{},
		slots:  make(chan struct{}, 4),
		out:    bufio.NewWriter(out),
	}
	for _, point := range disk.MountPoints() {
		s.mounts[point] = true
	}
	s.mounts[scratch] = true
	if len(disk.List(scratch)) > 0 {
		s.report(scratch, fs.ModeDir|0o700, disk.Size(scratch))
	}
	s.walk(root)
	s.walkers.Wait()
	_, _ = s.out.WriteString(endOfList)
	return errors.Join(s.out.Flush(), out.Close())
}

func (s *writeScanner) report(name string, mode fs.FileMode, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	if s.count <= MaxWrites {
		fmt.Fprintf(s.out, "%d %d %s\x00", uint32(mode), size, name)
	}
}

func (s *writeScanner) walk(dir string) {
	file, err := os.Open(dir)
	var entries []fs.DirEntry
	if err == nil {
		entries, _ = file.ReadDir(-1)
		_ = file.Close()
	}
	// An empty folder is listed itself. So is a folder that was made unreadable to hide what is in it.
	if len(entries) == 0 {
		s.check(dir)
	}
	// Nothing can be new in a folder that the user neither owns nor may write. Skipping its files saves most of the system calls.
	var stat unix.Stat_t
	writable := unix.Lstat(dir, &stat) == nil && int(stat.Uid) == os.Getuid() || unix.Access(dir, unix.W_OK) == nil
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name()); {
		case s.mounts[name]:
		case entry.IsDir():
			select {
			case s.slots <- struct{}{}:
				s.walkers.Go(func() {
					s.walk(name)
					<-s.slots
				})
			default:
				s.walk(name)
			}
		case writable:
			s.check(name)
		}
	}
}

func (s *writeScanner) check(name string) {
	if info, err := os.Lstat(name); err == nil && disk.Changed(info).After(s.since) {
		s.report(name, info.Mode(), info.Size())
	}
}
