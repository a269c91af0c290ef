package layout

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/mailbox"
)

// Spellings lists other ways to write the paths that are hidden from the box.
//
// A mount covers one spelling of a name. If the file system ignores letter case or the form of accents, as a Mac's does,
// another spelling may still reach what is covered. Only the box can tell, so it tries them before its command starts.
func (l *Layout) Spellings() (spellings []mailbox.Spelling) {
	for _, target := range l.hiddenPaths() {
		for part := target; part != "/"; part = path.Dir(part) {
			onHost, shared := l.onHost(path.Dir(part))
			for _, name := range otherSpellings(path.Base(part)) {
				if shared && !l.hasEntry(onHost, name) {
					other := path.Join(path.Dir(part), name, strings.TrimPrefix(target, part))
					spellings = append(spellings, mailbox.Spelling{Hidden: target, Other: other})
				}
			}
		}
	}
	return spellings
}

func (l *Layout) hiddenPaths() (hidden []string) {
	covers := []string{filepath.Join(l.Folder.Inbox(), mailbox.EmptyFile), filepath.Join(l.Folder.Inbox(), mailbox.EmptyFolder)}
	for _, mount := range l.Mounts {
		hides := slices.Contains(covers, mount.Source)
		// A .git file holds no secret, and is restored after the session. A .git folder is the repository itself.
		if path.Base(mount.Target) == ".git" {
			hides = l.Files.IsDir(mount.Source)
		}
		if hides {
			hidden = append(hidden, mount.Target)
		}
	}
	for _, name := range l.Masked {
		hidden = append(hidden, path.Join(l.Workdir, name))
	}
	return hidden
}

// onHost returns the host's folder whose names the box sees at dir.
func (l *Layout) onHost(dir string) (string, bool) {
	if relative, inProject := disk.Within(l.Workdir, dir); inProject && len(l.Masked) > 0 {
		return filepath.Join(l.Box.Workspace, relative), true
	}
	parent, relative, found := Enclosing(l.Mounts, dir)
	return filepath.Join(parent.Source, relative), found && parent.Type == ""
}

func otherSpellings(name string) []string {
	swapped := strings.Map(func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, name)
	return lists.Without(lists.Union([]string{swapped}, norm.NFC.String(name), norm.NFD.String(name)), []string{name})
}

// hasEntry reports whether a folder holds something that is spelled exactly so.
func (l *Layout) hasEntry(dir, name string) bool {
	entry := filepath.Join(dir, name)
	return l.Files.Exists(entry) && slices.Contains(l.Files.List(dir), entry)
}

// ExplainUncovered is the error for a spelling that has reached a hidden path.
func (l *Layout) ExplainUncovered(found mailbox.Spelling) error {
	hidden, other := strings.TrimPrefix(found.Hidden, l.Workdir+"/"), strings.TrimPrefix(found.Other, l.Workdir+"/")
	problem := ui.Fail("%s cannot be hidden from the box: this file system also gives it out as %s", hidden, other)
	switch {
	case len(l.Masked) > 0:
		return problem.Hint("add --no-overlay, which works on a copy")
	case path.Base(hidden) == ".git" || path.Base(hidden) == worktree.Folder:
		return problem.Hint("leave out --no-git-worktree, or keep the project on a volume that tells letter case apart")
	}
	return problem.Hint("move it out of the folders that the box gets, or keep them on a volume that tells letter case apart")
}
