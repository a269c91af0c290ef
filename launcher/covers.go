package launcher

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// A mount covers one spelling of a name. If the file system ignores letter case or the form of accents, as a Mac's
// does, another spelling may still reach what is covered. Only the box can tell, so it tries before its command starts.

// spelling is another way to write the path of something that the box must not see.
type spelling struct{ hidden, other string }

// spellingsToTry lists the other spellings of all that the plan hides. Inbox is where the covers come from.
func (p Plan) spellingsToTry(inbox string) (spellings []spelling) {
	var hidden []string
	for _, mount := range p.Mounts {
		isCover := mount.Source == filepath.Join(inbox, emptyFile) || mount.Source == filepath.Join(inbox, emptyFolder)
		// A .git file holds no secret, and is restored after the session. A .git folder is the repository itself.
		if path.Base(mount.Target) == ".git" {
			isCover = disk.IsDir(mount.Source)
		}
		if isCover {
			hidden = append(hidden, mount.Target)
		}
	}
	for _, name := range p.Masked {
		hidden = append(hidden, path.Join(p.Workdir, name))
	}
	for _, target := range hidden {
		for part := target; part != "/"; part = path.Dir(part) {
			for _, name := range otherSpellings(path.Base(part)) {
				if onHost, shared := p.onHost(path.Dir(part)); shared && !hasEntry(onHost, name) {
					spellings = append(spellings, spelling{target, path.Join(path.Dir(part), name, strings.TrimPrefix(target, part))})
				}
			}
		}
	}
	return spellings
}

// onHost returns the host's folder whose names the box sees at dir.
func (p Plan) onHost(dir string) (string, bool) {
	if relative, inProject := disk.Within(p.Workdir, dir); inProject && len(p.Masked) > 0 {
		return filepath.Join(p.Box.Workspace, relative), true
	}
	parent, relative, found := enclosingMount(p.Mounts, dir)
	return filepath.Join(parent.Source, relative), found && parent.Type == ""
}

func otherSpellings(name string) []string {
	swapped := strings.Map(func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, name)
	return filter(union([]string{swapped}, norm.NFC.String(name), norm.NFD.String(name)), func(other string) bool { return other != name })
}

// hasEntry reports whether a folder holds something that is spelled exactly so.
func hasEntry(dir, name string) bool {
	if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
		return false
	}
	return slices.Contains(disk.List(dir), filepath.Join(dir, name))
}

// checkCovers fails if the run has ended because one of those spellings worked.
func (r run) checkCovers(plan Plan, spellings []spelling) error {
	i, failed := r.number(uncoveredSuffix)
	if !failed || i < 0 || i >= len(spellings) {
		return nil
	}
	found := spellings[i]
	hidden, other := strings.TrimPrefix(found.hidden, plan.Workdir+"/"), strings.TrimPrefix(found.other, plan.Workdir+"/")
	problem := ui.Fail("%s cannot be hidden from the box: this file system also gives it out as %s", hidden, other)
	switch {
	case len(plan.Masked) > 0:
		return problem.Hint("add --no-overlay, which works on a copy")
	case path.Base(hidden) == ".git" || path.Base(hidden) == worktree.Folder:
		return problem.Hint("leave out --no-git-worktree, or keep the project on a volume that tells letter case apart")
	}
	return problem.Hint("move it out of the folders that the box gets, or keep them on a volume that tells letter case apart")
}
