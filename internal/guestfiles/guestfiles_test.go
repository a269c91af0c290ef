package guestfiles

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := disk.Write(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestWritesAreListedByChangeTime(t *testing.T) {
	root, outbox := t.TempDir(), t.TempDir()
	for _, name := range []string{"deep/er/a b\nc", "backdated", "tmp/one", "tmp/two"} {
		write(t, filepath.Join(root, name), "text")
	}
	if err := os.Chtimes(filepath.Join(root, "backdated"), time.Unix(1, 0), time.Unix(1, 0)); err != nil {
		t.Fatal(err)
	}
	for offset, want := range map[time.Duration][]string{-time.Hour: {"/backdated", "/deep/er/a b\nc", "/tmp"}, time.Hour: {"/tmp"}} {
		since := fmt.Sprint(time.Now().Add(offset).Unix(), ",5") // Some locales write a decimal comma.
		if err := listWritesUnder(root, filepath.Join(outbox, "list"), since, filepath.Join(root, "tmp")); err != nil {
			t.Fatal(err)
		}
		writes, whole := ReadWrites(outbox, "list")
		got := lists.Map(writes, func(w Write) string { return strings.TrimPrefix(w.Path, root) })
		slices.Sort(got)
		if !whole || !slices.Equal(got, want) {
			t.Errorf("since %v from now: got %q, whole: %v", offset, got, whole)
		}
	}
}

func TestAnIncompleteListIsNotWhole(t *testing.T) {
	const record = "420 4 /file\x00"
	dir := t.TempDir()
	write(t, filepath.Join(dir, "cut"), record)
	write(t, filepath.Join(dir, "long"), strings.Repeat(record, MaxWrites+1)+endOfList)
	for name, want := range map[string]int{"missing": 0, "cut": 1, "long": MaxWrites} {
		writes, whole := ReadWrites(dir, name)
		if whole || len(writes) != want || want > 0 && writes[0] != (Write{Path: "/file", Mode: 0o644, Size: 4}) {
			t.Errorf("%s: got %d writes, whole: %v", name, len(writes), whole)
		}
	}
}

func TestAnInstalledGuestIsNeverReplaced(t *testing.T) {
	program := filepath.Join(t.TempDir(), "agentbox")
	files := Files{Dir: filepath.Join(t.TempDir(), "guests", "one"), sources: []string{program}}
	if err := files.Install(); err == nil || len(disk.List(filepath.Dir(files.Dir))) > 0 {
		t.Fatalf("an install without a program returned %v, or left files behind", err)
	}
	for _, version := range []string{"first", "upgraded"} {
		write(t, program, version)
		err := files.Install()
		if got, _ := os.ReadFile(filepath.Join(files.Dir, Name)); err != nil || string(got) != "first" {
			t.Errorf("%s: got %q, %v", version, got, err)
		}
	}
}

func TestADynamicGuestStartsThroughItsLoader(t *testing.T) {
	const maps = "1-2 r-xp 0 8:1 1  /bin/agentbox.so\n3-4 rw-p 0 0:0 0  [heap]\n5-6 r-xp 0 8:1 2  /lib/libc.so.6\n7-8 r-xp 0 8:1 3  /lib/ld-linux.so.2\n"
	libraries := sharedLibraries(maps, "/bin/agentbox.so")
	if !slices.Equal(libraries, []string{"/lib/libc.so.6", "/lib/ld-linux.so.2"}) {
		t.Errorf("the libraries are %q", libraries)
	}
	if got := (Files{sources: libraries}).Command("/g"); strings.Join(got, " ") != "/g/ld-linux.so.2 --library-path /g /g/agentbox-guest" {
		t.Errorf("the command is %q", got)
	}
}
