package layout

import (
	"path/filepath"
	"slices"
	"testing"

	"agentbox/internal/disk"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

func TestSpellingsToTry(t *testing.T) {
	project := t.TempDir()
	for _, name := range []string{"conf/.env", "key", "KEY", "1/caf\u00e9"} {
		if err := disk.Write(filepath.Join(project, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if len(disk.List(project)) != 4 {
		t.Skip("this file system ignores letter case")
	}
	l := Layout{Files: Disk{}, Workdir: "/app", Mounts: []runtime.Mount{{Source: project, Target: "/app"}}}
	for _, name := range []string{".git", "conf/.env", "key", "1/caf\u00e9"} {
		l.MountAsIs(runtime.Mount{Source: filepath.Join(l.Folder.Inbox(), mailbox.EmptyFile), Target: "/app/" + name})
	}
	var got []string
	for _, spelling := range l.Spellings() {
		got = append(got, spelling.Other)
	}
	// KEY is a file of its own, and the .git file is restored instead.
	want := []string{"/app/1/CAF\u00c9", "/app/1/cafe\u0301", "/app/CONF/.env", "/app/conf/.ENV"}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
