package disk

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Size adds up the files in a tree.
func Size(path string) (bytes int64) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}

// ChangedSince reports whether anything in a tree has been made, changed or removed after a time.
// What cannot be read counts as changed.
func ChangedSince(path string, since time.Time) (changed bool) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		changed = errors.Is(err, fs.ErrPermission) || err == nil && Changed(info).After(since)
		if changed {
			return fs.SkipAll
		}
		return nil
	})
	return changed
}

// List returns the paths in a folder, which may be absent.
func List(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths
}

// Exists reports whether path names anything, a dangling link included.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsDir reports whether path leads to a folder.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Within returns path relative to dir, and whether it is dir or lies below it.
func Within(dir, path string) (string, bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// Real resolves the links in as much of path as exists.
func Real(path string) string {
	const maxPath = 4096 // nothing longer can be opened
	if len(path) > maxPath {
		return path
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Real(parent), filepath.Base(path))
	}
	return path
}

// RandomName returns a short name that nothing else has.
func RandomName() string { return strings.ToLower(rand.Text()[:12]) }

// HashName returns a short name that stands for exactly these parts.
func HashName(parts ...string) string { return Digest(parts...)[:16] }

// Digest is the full-length form of HashName. Use it where someone could gain by finding a collision.
func Digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprint(hash, len(part), ":")
		hash.Write([]byte(part))
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// IsLink reports whether path is a symbolic link.
func IsLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSymlink
}

// MountPoints lists this process's mount points on Linux, and returns nothing elsewhere.
func MountPoints() (points []string) {
	table, _ := os.ReadFile("/proc/self/mounts")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 1 {
			points = append(points, unescape.Replace(fields[1]))
		}
	}
	return points
}

// HasMountsBelow reports whether part of a tree lies on another mount.
func HasMountsBelow(dir string) bool {
	return slices.ContainsFunc(MountPoints(), func(point string) bool { return strings.HasPrefix(point, dir+"/") })
}

// IsWithin reports whether path is dir or lies below it.
func IsWithin(dir, path string) bool {
	_, inside := Within(dir, path)
	return inside
}

// HasLink reports whether a symbolic link lies anywhere on a relative path below dir.
func HasLink(dir, relative string) bool {
	for name := relative; name != "."; name = filepath.Dir(name) {
		if IsLink(filepath.Join(dir, name)) {
			return true
		}
	}
	return false
}

// Nearest returns the real path of dir or, if there is no such folder yet, of the nearest folder above it.
func Nearest(dir string) string {
	for !IsDir(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return Real(dir)
}
