package state

import (
	"os"
	"path/filepath"
	"testing"
)

func TestABoxKeepsItsIDAndLeavesItsOldPlaceFree(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	save := func(id, repository string) {
		if err := store.Box(id).Save(&Record{Identity: Identity{ID: id, Kind: Worktree, Name: "b", Repository: repository}}); err != nil {
			t.Fatal(err)
		}
	}
	first := WorktreeID("/old/.git", "b")
	if got := store.Locate(first); got != first {
		t.Fatalf("a new box gets %s, not its usual id", got)
	}
	save(first, "/new/.git")
	if got := store.Locate(WorktreeID("/new/.git", "b")); got != first {
		t.Errorf("the moved box is looked for under %s", got)
	}
	second := store.Locate(first)
	if second == first {
		t.Fatal("a box in the old place would take the moved one's folder")
	}
	save(second, "/old/.git")
	if got := store.Locate(first); got != second {
		t.Errorf("the box in the old place is looked for under %s", got)
	}
}

func TestFolderStampFollowsARenameOnly(t *testing.T) {
	old, moved := filepath.Join(t.TempDir(), "old"), filepath.Join(t.TempDir(), "moved")
	if err := os.Mkdir(old, 0o700); err != nil {
		t.Fatal(err)
	}
	stamp := FolderStamp(old)
	if stamp == "" {
		t.Skip("this file system has no birth times")
	}
	if err := os.Rename(old, moved); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(old, 0o700); err != nil {
		t.Fatal(err)
	}
	if FolderStamp(moved) != stamp || FolderStamp(old) == stamp {
		t.Errorf("was %s; the moved folder has %s, and the new one %s", stamp, FolderStamp(moved), FolderStamp(old))
	}
}
