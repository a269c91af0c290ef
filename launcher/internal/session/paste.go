package session

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"agentbox/internal/desktop"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
)

const (
	maxPastedFile  = 100 << 20
	maxPastedFiles = 20
)

// paster hands a box what the user pastes or drags onto its terminal. It copies each item into the inbox, and the program gets
// the copy's path as pasted text. So a box has no way to ask for the clipboard or for a file.
type paster struct {
	inbox string
	// workspace is at workdir in the box.
	workspace, workdir string
	// home is the user's.
	home string
}

// place returns a new path for an item, on the host and in the box.
func (p paster) place(name string) (onHost, inBox string) {
	plainName := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name)
	relative := path.Join(mailbox.PastedFolder, disk.RandomName()[:6], plainName)
	return filepath.Join(p.inbox, relative), path.Join(mailbox.Inbox, relative)
}

func (p paster) clipboardImage() string {
	image := desktop.ClipboardImage(context.Background())
	onHost, inBox := p.place("clipboard.png")
	if image == nil || len(image) > maxPastedFile || disk.Write(onHost, image, 0o644) != nil {
		return ""
	}
	return inBox
}

// draggedFiles replaces a text that is nothing but the paths of files. It returns "" for any other text.
func (p paster) draggedFiles(text string) string {
	files := draggedPaths(text)
	for _, file := range files {
		if !disk.IsWithin(p.workspace, file) && !p.mayCopy(file) {
			return ""
		}
	}
	var inBox []string
	for _, file := range files {
		if relative, inside := disk.Within(p.workspace, file); inside {
			inBox = append(inBox, path.Join(p.workdir, relative))
			continue
		}
		onHost, copied := p.place(filepath.Base(file))
		if os.MkdirAll(filepath.Dir(onHost), 0o700) != nil || disk.Copy(file, onHost) != nil {
			return ""
		}
		inBox = append(inBox, copied)
	}
	if len(inBox) == 0 {
		return ""
	}
	return ui.Quote(inBox...) + text[len(strings.TrimRight(text, " ")):]
}

// mayCopy is true for the user's own documents. A pasted path may be meant as text, and a box can put one on the clipboard through the
// terminal, so the places of credentials are left out: hidden files and folders, and ~/Library apart from its cloud drives.
func (p paster) mayCopy(file string) bool {
	resolved := disk.Real(file)
	info, err := os.Stat(resolved)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxPastedFile || disk.Owner(info) != os.Getuid() {
		return false
	}
	// A link in a box's folder may be that box's work.
	if disk.IsLink(file) || strings.Contains(resolved, "/.") || strings.HasPrefix(resolved, "/proc/") {
		return false
	}
	inLibrary, isInLibrary := disk.Within(strings.ToLower(filepath.Join(p.home, "Library")), strings.ToLower(resolved))
	return !isInLibrary || strings.HasPrefix(inLibrary, "mobile documents/") || strings.HasPrefix(inLibrary, "cloudstorage/")
}

// draggedPaths reads a text as terminals write dropped files: one absolute path as it is, or several in a shell's quoting.
func draggedPaths(text string) (paths []string) {
	text = strings.TrimRight(text, " ")
	if !strings.HasPrefix(strings.TrimLeft(text, `'"`), "/") || strings.ContainsFunc(text, unicode.IsControl) {
		return nil
	}
	if disk.Exists(text) && filepath.IsAbs(text) {
		return []string{filepath.Clean(text)}
	}
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(text)) {
		if err != nil || !isPlainText(word) {
			return nil
		}
		fields, err := expand.Fields(&expand.Config{}, word)
		if err != nil || len(fields) != 1 || !filepath.IsAbs(fields[0]) || len(paths) == maxPastedFiles {
			return nil
		}
		paths = append(paths, filepath.Clean(fields[0]))
	}
	return paths
}

// isPlainText is false for a word in which a shell would expand anything.
func isPlainText(word *syntax.Word) bool {
	for node := range syntax.Preorder(word) {
		switch node := node.(type) {
		case *syntax.Word, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.Lit:
			if strings.Contains(node.Value, "{") {
				return false
			}
		default:
			return false
		}
	}
	return true
}
