package agents

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

const (
	// searchDepth is how many levels of a subfolder are searched for links.
	searchDepth = 3
	maxSearched = 20000
	maxItems    = 200
	maxWarnings = 20
)

func (r *setupReader) warn(format string, args ...any) {
	if warning := ui.EscapeLine(fmt.Sprintf(format, args...)); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

// refuse warns of something that the box does not get. A box can cause any number of those.
func (r *setupReader) refuse(format string, args ...any) (named bool) {
	if len(r.Warnings) >= maxWarnings {
		r.warn("the box also does not get other files of %s; there are too many to list", r.agent.Name)
		return false
	}
	r.warn(format, args...)
	return true
}

// follow returns the real path of a name below a real folder. Found is false if nothing is there, or if the box must not get it.
func (r *setupReader) follow(dir, name string) (target string, found bool) {
	target, links, err := resolve(dir, name)
	return target, err == nil && (len(links) == 0 || r.mayFollow(links, target))
}

// mayFollow reports whether the box may get what some links lead to, and warns if not.
func (r *setupReader) mayFollow(links []symlink, target string) bool {
	if reason := r.private().refusal(target); reason != "" {
		r.refuse("the box does not get %s: it leads to %s, which %s", links[0].path, target, reason)
		return false
	}
	return r.areUsers(links, target)
}

// areUsers reports whether the user has made all of some links, and warns if not.
func (r *setupReader) areUsers(links []symlink, target string) bool {
	for _, link := range links {
		if r.rememberIfUsers(link) {
			continue
		}
		if r.refuse("the box does not get %s: it leads to %s by a link that a box may have made", link.path, target) {
			r.doubtful = lists.Union(r.doubtful, link.path)
		}
		return false
	}
	return true
}

// rememberIfUsers reports whether a link is the user's. If so, later launches know that too.
func (r *setupReader) rememberIfUsers(link symlink) bool {
	mark := link.mark(r.dirs)
	if disk.Exists(mark) || slices.Contains(r.newMarks, mark) {
		return true
	}
	if link.mayBePlanted(r.dirs) {
		return false
	}
	r.newMarks = append(r.newMarks, mark)
	return true
}

// searchFolder finds the links in one of the agent's folders that would lead nowhere in a box.
func (r *setupReader) searchFolder(dir string, folder agent.Folder) {
	for _, entry := range r.list(dir) {
		switch name := entry.Name(); {
		case slices.Contains(folder.Private, name):
		case len(folder.Searched) == 0 || slices.Contains(folder.Searched, name):
			r.searchEntry(dir, folder.Path, entry, searchDepth)
		default:
			r.searchEntry(dir, folder.Path, entry, 0)
		}
	}
}

func (r *setupReader) list(dir string) []fs.DirEntry {
	if r.searched > maxSearched {
		r.warn("%s's folders hold more than %d files, so some of their links may lead nowhere in the box", r.agent.Name, maxSearched)
		return nil
	}
	entries, _ := os.ReadDir(dir)
	r.searched += len(entries)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".git" })
}

// search looks in a real folder, which the box has at place.
func (r *setupReader) search(dir, place string, depth int) {
	if depth == 0 || filepath.Base(dir) == "node_modules" {
		return
	}
	for _, entry := range r.list(dir) {
		r.searchEntry(dir, place, entry, depth-1)
	}
}

func (r *setupReader) searchEntry(dir, place string, entry fs.DirEntry, depth int) {
	origin := filepath.Join(dir, entry.Name())
	if entry.IsDir() {
		r.search(origin, path.Join(place, entry.Name()), depth)
	}
	if entry.Type() != fs.ModeSymlink {
		return
	}
	link, isLink, _ := readLink(origin)
	if !isLink {
		return
	}
	r.rememberIfUsers(link) // a later box may need it, even if this one does not
	if r.boxHas(link.leadsTo(place)) {
		return
	}
	target, links, err := resolve(dir, entry.Name())
	unchanged := err == nil && len(links) > 0 && links[0].text == link.text
	if unchanged && r.mayFollow(links, target) {
		r.addItem(origin, target, link.leadsTo(place), depth)
	}
}

// boxHas reports whether a place is in one of the agent's folders, by the box's path or the host's, or in an item.
func (r *setupReader) boxHas(place string) bool {
	inFolder := func(folder agent.Folder) bool {
		return disk.IsWithin(folder.Path, place) || disk.IsWithin(folder.OnHost(r.dirs.Home), place)
	}
	inItem := func(item Item) bool { return disk.IsWithin(item.Place, place) }
	return slices.ContainsFunc(r.agent.Folders, inFolder) || slices.ContainsFunc(r.Items, inItem)
}

// addItem gives the box a real path. It is copied where a mount will not do: a box could swap it for a link just before
// the engine mounts it, and a VM may share nothing but the home folder.
func (r *setupReader) addItem(origin, target, place string, depth int) {
	info, err := os.Lstat(target)
	switch {
	case err != nil || !info.IsDir() && !info.Mode().IsRegular():
		r.refuse("the box does not get %s: it leads to %s, which is neither a file nor a folder", origin, target)
	case len(r.Items) >= maxItems:
		r.refuse("the box does not get %s: it gets at most %d linked files and folders", origin, maxItems)
	case (state.Store{Dir: r.dirs.State}).EverWritable(target) || !disk.IsWithin(disk.Real(r.dirs.Home), target):
		r.addCopy(origin, target, place)
	default:
		r.Items = append(r.Items, Item{Origin: origin, Source: target, Place: place})
		if info.IsDir() {
			r.search(target, place, depth)
		}
	}
}
