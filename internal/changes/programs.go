package changes

import (
	"io"
	"path"
	"slices"

	"agentbox/internal/disk"
)

// The first bytes of a compiled program or library.
const (
	elfMagic       = "\x7fELF"
	machOMagic     = "\xcf\xfa\xed\xfe"
	universalMagic = "\xca\xfe\xba\xbe"
)

// LinuxOnly lists the package folders that the changes would break on system, which is a value of GOOS. These are the folders
// in which the box has installed programs for Linux, or removed programs for macOS.
func (l Layer) LinuxOnly(list []Change, system string) (folders []string) {
	if system == "linux" {
		return nil
	}
	groups, _ := l.Sort(list)
	for _, group := range groups {
		if group.What == packages && slices.ContainsFunc(group.Changes, l.favoursLinux) {
			folders = append(folders, group.Path)
		}
	}
	return folders
}

func (l Layer) favoursLinux(c Change) bool {
	if c.New != nil {
		return programMagic(l.Files(), c.Path, c.New) == elfMagic
	}
	magic := programMagic(l.Project, c.Path, c.Old)
	return magic == machOMagic || magic == universalMagic
}

// programMagic returns the first four bytes of a file that may be compiled code, or "".
func programMagic(dir, name string, entry *Entry) string {
	if !entry.IsFile() || entry.Mode&0o111 == 0 && !slices.Contains([]string{".node", ".so", ".dylib", ".bundle"}, path.Ext(name)) {
		return ""
	}
	file, err := disk.OpenUntrusted(dir, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	magic, _ := io.ReadAll(io.LimitReader(file, 4))
	return string(magic)
}
