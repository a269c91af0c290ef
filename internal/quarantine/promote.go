package quarantine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/hazard"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// Promotion is what came out of a box.
type Promotion struct {
	// To is the new repository, or the workspace for a single file.
	To string `json:"to"`
	// Restored are the quarantined files that are there now.
	Restored []Restored `json:"restored"`
	// LeftOut are the uncommitted paths, which stay in the workspace.
	LeftOut []string `json:"left_out"`
}

// Restored is a quarantined file that a promotion has brought back.
type Restored struct {
	Path string `json:"path"`
	Kind string `json:"kind"`
	// Changed is true if it is not what was imported.
	Changed bool `json:"changed"`
}

// PromoteFile releases the newest quarantined file with a given path. file is a path from the workspace's root, or the file's
// path on the host, in the workspace or in the quarantine.
func PromoteFile(ctx context.Context, l *launcher.Launcher, name, file string) (Promotion, error) {
	box, err := l.OpenImported(ctx, name)
	if err != nil {
		return Promotion{}, err
	}
	defer box.Close()
	onHost := absolute(l.Dir, file)
	held := box.Wire.List()
	slices.Reverse(held)
	at := slices.IndexFunc(held, func(h tripwire.Held) bool {
		return h.Stored == onHost || filepath.Join(box.Record.Workspace, h.Path) == onHost
	})
	if at < 0 {
		at = slices.IndexFunc(held, func(h tripwire.Held) bool { return h.Path == path.Clean(file) })
	}
	if at < 0 {
		return Promotion{}, ui.Fail("the quarantine has no file %s", file).
			Hint("`agentbox promote %s --list` lists the paths; give one file at a time", box.Record.Name)
	}
	chosen := held[at]
	done := Promotion{To: box.Record.Workspace, Restored: []Restored{{chosen.Path, chosen.Kind, !chosen.Imported}}, LeftOut: []string{}}
	if err := box.Wire.MayRelease(chosen); err != nil {
		return done, err
	}
	if l.DryRun {
		l.Streams.Say("would put %s back from %s", chosen.Path, chosen.Stored)
		return done, nil
	}
	if err := box.Wire.Release(chosen); err != nil {
		return done, ui.Fail("cannot put %s back: %w", chosen.Path, err).Hint("it is still at %s", chosen.Stored)
	}
	l.Streams.Say("put %s back from %s; it is trusted until it changes", chosen.Path, chosen.Stored)
	if older := slices.IndexFunc(held[at+1:], func(h tripwire.Held) bool { return h.Path == chosen.Path }); older >= 0 {
		l.Streams.Warn("the quarantine had several files with this path, and that was the newest; `agentbox promote %s --list` shows the others",
			box.Record.Name)
	}
	return done, errors.Join(box.Git.IncludeInSparse(ctx, chosen.Path), box.Wire.Check(ctx))
}

// Promote makes an ordinary repository in dir from the box's commits. With force, it goes on despite uncommitted work or other
// files in dir. It overwrites nothing.
func Promote(ctx context.Context, l *launcher.Launcher, name, dir string, force bool) (done Promotion, err error) {
	box, err := l.OpenImported(ctx, name)
	if err != nil {
		return done, err
	}
	defer box.Close()
	done = Promotion{To: disk.Real(absolute(l.Dir, dir)), LeftOut: []string{}}
	uncommitted, err := box.Git.Uncommitted(ctx)
	if err != nil {
		return done, err
	}
	stashes, err := box.Git.Stashes(ctx)
	if err != nil {
		return done, err
	}
	refs, err := box.Git.Tips(ctx)
	switch {
	case err != nil:
		return done, err
	case disk.IsWithin(disk.Real(l.Dirs.State), done.To):
		return done, ui.Usage("--to: %s is in agentbox's own folder", done.To).Hint("choose a place outside it")
	case disk.Exists(done.To) && !disk.IsDir(done.To):
		return done, ui.Fail("%s is a file", done.To).Hint("name a new folder")
	case len(disk.List(done.To)) > 0 && !force:
		return done, ui.Fail("%s is not empty", done.To).Hint("name a new folder, or add --force to put the repository beside what is there")
	case box.Git.SideBranch(ctx) != nil && !force:
		_, side, _ := box.Git.Work(ctx)
		return done, ui.Fail("the work of box %s is on %s, and the new repository would check out %s",
			box.Record.Name, side, box.Git.Main().Branch()).Hint("merge it in the box, or add --force to get it as a reference only")
	case len(uncommitted) > 0 && !force:
		return done, ui.Fail("box %s has uncommitted changes:\n%s", box.Record.Name, strings.Join(ui.Shorten(uncommitted, 20), "\n")).
			Hint("commit them, or add --force to leave them behind")
	}
	done.LeftOut = append(done.LeftOut, uncommitted...)
	if done.Restored, err = committedHazards(ctx, l, box); err != nil {
		return done, err
	}
	verb := "would make"
	if !l.DryRun {
		if err := copyOut(ctx, l, box, refs, stashes, done.To); err != nil {
			return done, err
		}
		verb = "made"
		err = box.Git.MarkExported(slices.Concat(refs, stashes))
	}
	l.Streams.Say("%s an ordinary repository in %s; agentbox does not protect you from its contents there", verb, done.To)
	if slices.ContainsFunc(refs, func(ref git.Ref) bool { return strings.HasPrefix(ref.Name, box.Git.Prefix) }) {
		l.Streams.Detail("the branches and stashes that were made in the box:  %s", ui.Quote("git", "-C", done.To, "for-each-ref", box.Git.Prefix))
	}
	done.say(l.Streams)
	return done, err
}

func (p Promotion) say(streams ui.Streams) {
	if len(p.Restored) > 0 {
		streams.Warn("the new repository contains these quarantined files; read them before you open it:")
	}
	for _, file := range p.Restored {
		note := ""
		if file.Changed {
			note = ", committed after the import"
		}
		streams.Detail("%s: %s%s", file.Path, hazard.Explain(file.Kind), note)
	}
	if len(p.LeftOut) > 0 {
		streams.Warn("these uncommitted changes stay in the workspace:")
		streams.List(p.LeftOut, 15)
	}
}

// committedHazards lists the hazards that a checkout of HEAD would contain. It reads the commit and not the quarantine, because
// the box may have committed a file that was never on disk.
func committedHazards(ctx context.Context, l *launcher.Launcher, box *launcher.Imported) ([]Restored, error) {
	g := git.In(l.Runner, box.Record.Repository)
	entries, err := g.Fields(ctx, "ls-tree", "-r", "-t", "-z", "HEAD")
	changed, diffErr := g.Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", box.Record.Import.Base, "HEAD")
	slices.Sort(changed)
	paths := map[string]bool{}
	var links []string
	for _, entry := range entries {
		head, name, _ := strings.Cut(entry, "\t")
		paths[hazard.Fold(name)] = true
		if strings.HasPrefix(head, linkMode) {
			links = append(links, strings.Fields(head)[2])
		}
	}
	targets, linkErr := g.Blobs(ctx, links, 4096)
	restored := []Restored{}
	for _, entry := range entries {
		head, name, _ := strings.Cut(entry, "\t")
		kind := hazard.KindOfPath(name)
		beside := func(other string) bool { return paths[hazard.Fold(path.Join(path.Dir(name), other))] }
		switch {
		case strings.HasPrefix(head, folderMode):
			continue
		case kind != "":
		case strings.HasPrefix(head, linkMode) && hazard.MayLeadOut("", name, targets[strings.Fields(head)[2]]):
			kind = hazard.LinkOut
		case hazard.Fold(path.Base(name)) == "head" && (beside("objects") || beside("commondir")):
			kind = hazard.NestedRepository
		default:
			continue
		}
		_, isNew := slices.BinarySearch(changed, name)
		restored = append(restored, Restored{Path: name, Kind: kind, Changed: isNew})
	}
	return restored, cmp.Or(err, diffErr, linkErr)
}

// copyOut makes the repository in a scratch folder, and moves it into place when it is whole.
func copyOut(ctx context.Context, l *launcher.Launcher, box *launcher.Imported, refs, stashes []git.Ref, dir string) (err error) {
	existed := disk.Exists(dir)
	scratch := dir + disk.Unfinished + disk.RandomName()
	if existed {
		scratch = filepath.Join(dir, disk.Unfinished+disk.RandomName())
	}
	if err := os.MkdirAll(scratch, 0o777); err != nil {
		return ui.Fail("cannot make %s: %w", dir, err).Hint("choose another place with --to")
	}
	defer func() { _ = disk.RemoveAll(scratch) }()
	if err := fillRepository(ctx, l, box, refs, stashes, scratch); err != nil {
		return ui.Fail("cannot make the repository: %w", err).Hint("the box is unchanged")
	}
	if !existed {
		return os.Rename(scratch, dir)
	}
	entries := disk.List(scratch)
	for _, entry := range entries {
		if clash := filepath.Join(dir, filepath.Base(entry)); disk.Exists(clash) {
			return ui.Fail("%s exists, and promote overwrites nothing", clash).Hint("name a new folder")
		}
	}
	for _, entry := range entries {
		err = errors.Join(err, os.Rename(entry, filepath.Join(dir, filepath.Base(entry))))
	}
	return err
}

// fillRepository makes a repository in dir with the box's references and stashes, and checks out HEAD.
func fillRepository(ctx context.Context, l *launcher.Launcher, box *launcher.Imported, refs, stashes []git.Ref, dir string) error {
	from := git.In(l.Runner, box.Record.Repository)
	to := git.In(l.Runner, dir).With("-c", "protocol.file.allow=always", "-c", "protocol.version=2")
	format, err := from.Output(ctx, "rev-parse", "--show-object-format")
	if err == nil {
		err = to.Run(ctx, "init", "--quiet", "--object-format="+format)
	}
	var refspecs []string
	var head string
	for _, ref := range refs {
		if ref.Name == "HEAD" {
			refspecs = append(refspecs, "HEAD")
			head = ref.ID
		} else if ref.Name != boxgit.StashRef || len(stashes) == 0 {
			refspecs = append(refspecs, ref.Name+":"+ref.Name)
		}
	}
	for _, stash := range stashes { // Version 2 of git's protocol can fetch a commit that no reference names.
		refspecs = append(refspecs, stash.ID)
	}
	if err == nil {
		_, err = to.Lines(ctx, refspecs,
			"fetch", "--quiet", "--update-head-ok", "--update-shallow", "--no-tags", "--no-recurse-submodules", "--stdin", box.Record.Repository)
	}
	steps := [][]string{{"update-ref", "--no-deref", "HEAD", head}}
	if branch, _ := from.Output(ctx, "symbolic-ref", "--quiet", "HEAD"); branch != "" {
		steps[0] = []string{"symbolic-ref", "HEAD", branch}
	}
	for _, stash := range slices.Backward(stashes) {
		steps = append(steps, []string{"update-ref", "--create-reflog", "-m", cmp.Or(stash.Name, "stash"), boxgit.StashRef, stash.ID})
	}
	if source := box.Record.Import.Source; !path.IsAbs(source) {
		steps = append(steps, []string{"remote", "add", "origin", source})
	}
	for _, args := range steps {
		if err == nil {
			err = to.Run(ctx, args...)
		}
	}
	if err != nil {
		return err
	}
	// The files come last, so that only a sealed git ever runs beside them.
	sealed, err := sealedGit(ctx, l.Runner, dir)
	if err != nil {
		return err
	}
	return sealed.Run(ctx, checkOutHead...)
}
