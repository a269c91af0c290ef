package guestfiles

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzListOfWrites checks that a list is bounded, and that one which has lost its end never counts as whole.
func FuzzListOfWrites(f *testing.F) {
	f.Add("420 12 /etc/a name\x00x -1 \x1b\x00end\x00", uint16(1))
	f.Add("0 0 /a\x00", uint16(MaxWrites+1))
	f.Add("420 12 /home/backend\x00", uint16(1))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, part string, times uint16) {
		text := strings.Repeat(part, min(int(times), 1<<20/(len(part)+1)))
		if err := os.WriteFile(filepath.Join(dir, "writes"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		writes, whole := ReadWrites(dir, "writes")
		if len(writes) > MaxWrites || whole && !strings.HasSuffix("\x00"+text, "\x00end\x00") {
			t.Errorf("got %d writes, and whole is %v", len(writes), whole)
		}
	})
}
