package logins

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
)

const maxLoginSize = 1 << 20

// file is a login that was read from a folder that boxes have written.
type file struct {
	content  []byte
	modified time.Time
}

// copyIfNewer copies a login with its time. It passes over a file that is no login.
func copyIfNewer(from, to, name string) error {
	if login, isNewer := readIfNewer(from, to, name); isNewer {
		return login.write(to, name)
	}
	return nil
}

func readIfNewer(from, to, name string) (login file, isNewer bool) {
	info, err := os.Lstat(filepath.Join(from, name))
	// With a time in the future, the file would win over every later login.
	if err != nil || info.ModTime().After(time.Now().Add(time.Minute)) {
		return file{}, false
	}
	if target, err := os.Lstat(filepath.Join(to, name)); err == nil && !info.ModTime().After(target.ModTime()) {
		return file{}, false
	}
	content, err := disk.ReadUntrusted(from, name, maxLoginSize)
	if err == nil && filepath.Ext(name) == ".json" {
		_, err = agent.Settings(name, content, nil)
	}
	return file{content: content, modified: info.ModTime()}, err == nil && len(bytes.TrimSpace(content)) > 0
}

func (f file) write(dir, name string) error {
	if err := disk.Write(filepath.Join(dir, name), f.content, 0o600); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(root.Chtimes(name, f.modified, f.modified), root.Close())
}
