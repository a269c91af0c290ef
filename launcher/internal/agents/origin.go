package agents

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// A box can write its agent's folders, so a link there may be the box's way to ask for one of the user's files.
// A link is the user's if no box could write its folder when it was made, or since. No box can set that time, which is the link's ctime.
// A launch remembers such links before its own box starts, so they stay the user's until they are moved or replaced.

// symlink is one link on the way to a file.
type symlink struct {
	// path has no link in it but the last part.
	path, text string
	info       os.FileInfo
	// born is the same for all links on a file system that does not keep such times.
	born time.Time
}

// mark is a file that exists if the link is known to be the user's.
func (l symlink) mark(dirs config.Dirs) string {
	return filepath.Join(dirs.State, "links", disk.Digest(l.path, l.text, l.born.UTC().String()))
}

// leadsTo returns where the link leads if its folder is at another place.
func (l symlink) leadsTo(place string) string {
	if filepath.IsAbs(l.text) {
		return filepath.Clean(l.text)
	}
	return filepath.Join(place, l.text)
}

func (l symlink) mayBePlanted(dirs config.Dirs) bool {
	return state.Store{Dir: dirs.State}.WritableSince(l.path, disk.Changed(l.info))
}

// resolve returns the real path of a name below a real folder, and the links that lead there.
func resolve(dir, name string) (target string, links []symlink, err error) {
	const maxLinks = 40
	target = dir
	for parts := strings.Split(name, "/"); len(parts) > 0; {
		next := filepath.Join(target, parts[0])
		parts = parts[1:]
		link, isLink, err := readLink(next)
		switch {
		case err != nil:
			return "", nil, err
		case !isLink:
			target = next
			continue
		case len(links) == maxLinks:
			return "", nil, syscall.ELOOP
		case filepath.IsAbs(link.text):
			target = "/"
		}
		links = append(links, link)
		parts = append(strings.Split(link.text, "/"), parts...)
	}
	return target, links, nil
}

// readLink fails if the link is replaced meanwhile, since the text of one link must not be judged by the time of another.
func readLink(path string) (link symlink, isLink bool, err error) {
	before, err := os.Lstat(path)
	if err != nil || before.Mode().Type() != os.ModeSymlink {
		return link, false, err
	}
	text, err := os.Readlink(path)
	if err != nil {
		return link, false, err
	}
	born, _ := disk.BirthTime(path)
	after, err := os.Lstat(path)
	if err != nil || !os.SameFile(before, after) || disk.Stamp(before) != disk.Stamp(after) {
		return link, false, errors.New("it is being changed")
	}
	return symlink{path: path, text: text, info: after, born: born}, true, nil
}

// TrustLinks takes the user's word that they have made some links, and the others on their way.
func TrustLinks(host *box.Host, paths []string) error {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(host.Dir, path)
		}
		if err := trustLink(host, filepath.Clean(path)); err != nil {
			return err
		}
	}
	return nil
}

func trustLink(host *box.Host, path string) error {
	if !disk.IsLink(path) {
		return ui.Usage("%s is not a symbolic link", path).Hint("give the path of the link exactly as the warning shows it")
	}
	target, links, err := resolve("/", path)
	if err != nil {
		return ui.Fail("%s leads nowhere: %w", path, err).Hint("repair the link first")
	}
	if reason := newPrivatePaths(host.Dirs, "").refusal(target); reason != "" {
		return ui.Fail("%s leads to %s, which %s", path, target, reason).Hint("link only the files that the agent needs")
	}
	if host.DryRun {
		host.Streams.Say("would let boxes read %s", target)
		return nil
	}
	if err := writeMarks(lists.Map(links, func(link symlink) string { return link.mark(host.Dirs) })); err != nil {
		return err
	}
	host.Streams.Say("boxes can now read %s", target)
	return nil
}

func writeMarks(marks []string) error {
	var errs []error
	for _, mark := range marks {
		errs = append(errs, disk.Write(mark, nil, 0o600))
	}
	return errors.Join(errs...)
}
