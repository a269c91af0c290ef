package tripwire

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/hazard"
	"agentbox/internal/ui"
)

const (
	trustedVersion = 1
	maxTrustedSize = 4 << 20
)

// trusted holds the digest of each file that the user has released from the quarantine, by its path.
type trusted struct {
	Version int               `json:"version"`
	Files   map[string]string `json:"files"`
}

func (w Wire) trustedFile() string { return filepath.Join(w.Dir, "trusted.json") }

func (w Wire) readTrusted() (trusted, error) {
	damaged := ui.Fail("%s is damaged", w.trustedFile()).Hint("delete that file, and promote its files again")
	t, err := disk.ReadStored[trusted](w.trustedFile(), trustedVersion, disk.UnlessMissing(damaged))
	if t.Files == nil {
		t.Files = map[string]string{}
	}
	return t, err
}

// content is a file's data, or a link's target.
type content struct {
	data   []byte
	isLink bool
}

func readContent(dir, name string) (content, error) {
	if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
		return content{[]byte(target), true}, nil
	}
	data, err := disk.ReadUntrusted(dir, name, maxTrustedSize)
	return content{data: data}, err
}

func (c content) digest() string {
	if c.isLink {
		return disk.Digest("link", string(c.data))
	}
	return disk.Digest("file", string(c.data))
}

// covers reports whether the user has released this path, and its content has not changed since.
func (t trusted) covers(workspace, name string) bool {
	if t.Files[name] == "" {
		return false
	}
	unchanged := func() bool {
		now, err := readContent(workspace, name)
		return err == nil && now.digest() == t.Files[name]
	}
	if unchanged() {
		return true
	}
	time.Sleep(30 * time.Millisecond) // Git may be in the middle of rewriting the file with the same content.
	return unchanged()
}

// MayRelease returns an error that says why held cannot go back into the workspace, or nil if it can.
func (w Wire) MayRelease(held Held) error {
	target, _ := os.Readlink(held.Stored)
	switch {
	case held.Kind == hazard.NestedRepository || held.Kind == tooDeep || held.Kind == gitPipe:
		return ui.Fail("%s is %s, which the box could change without agentbox noticing", held.Path, held.What()).Hint("it stays at %s", held.Stored)
	case target != "" && held.Kind != hazard.LinkOut:
		return ui.Fail("%s is a link to %s, whose content the box could change without agentbox noticing", held.Path, target).
			Hint("replace the link with a copy of that file, and promote the copy")
	case disk.Exists(filepath.Join(w.Workspace(), held.Path)):
		return ui.Fail("the workspace has %s already", held.Path).Hint("move that away first")
	}
	return nil
}

// Release puts a held file back into the workspace, and trusts the file until it changes. The workspace gets a copy, since the
// box may still hold the original open.
func (w Wire) Release(held Held) error {
	t, err := w.readTrusted()
	if err != nil {
		return err
	}
	c, err := readContent(filepath.Split(held.Stored))
	info, statErr := os.Lstat(held.Stored)
	if err = errors.Join(err, statErr); err != nil {
		return err
	}
	name := "release-" + disk.RandomName()
	defer os.Remove(filepath.Join(w.Dir, name))
	if c.isLink {
		err = os.Symlink(string(c.data), filepath.Join(w.Dir, name))
	} else {
		err = os.WriteFile(filepath.Join(w.Dir, name), c.data, info.Mode().Perm()|0o600)
	}
	t.Version = trustedVersion
	t.Files[held.Path] = c.digest()
	if err == nil {
		err = disk.WriteJSON(w.trustedFile(), t)
	}
	if err == nil {
		err = rename(w.Dir, name, w.Workspace(), held.Path)
	}
	if err != nil {
		return err
	}
	return os.Remove(held.Stored)
}
