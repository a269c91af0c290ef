package boxgit

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// Script is the box's side, for the entry script to source.
//
//go:embed git.sh
var Script []byte

const (
	maxListSize = 8 << 20
	maxPackSize = 4 << 30
)

// ErrNoReport means that a run ended without reporting on its git dirs.
var ErrNoReport = errors.New("the box did not report its commits")

// report is what a box says of one private git dir. None of it is trusted.
type report struct {
	entries []entry
	written time.Time
	broken  bool
}

// entry is an object and what the box calls it: a reference, "HEAD", "detached", "stash", "staged" or "reflog".
type entry struct {
	id, name string
	// commit is id with any tag peeled off.
	commit string
}

func (b *Box) readReport(repo *Repo, run string) (r report, err error) {
	name := run + "." + repo.Key()
	text, err := disk.ReadUntrusted(b.folder.Outbox(), name+".refs", maxListSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	r.broken = lines[0] == "broken"
	if !r.broken && lines[len(lines)-1] != "end" {
		if complaint, _ := disk.ReadUntrusted(b.folder.Outbox(), name+".error", 4<<10); len(complaint) > 0 {
			return r, fmt.Errorf("git failed in the box: %s", strings.TrimSpace(string(complaint)))
		}
		return r, ErrNoReport
	}
	if info, err := os.Lstat(filepath.Join(b.folder.Outbox(), name+".refs")); err == nil {
		r.written = disk.Changed(info)
	}
	for _, line := range lines[:len(lines)-1] {
		id, name, _ := strings.Cut(line, " ")
		if !git.IsObjectID(id) {
			return r, fmt.Errorf("its report holds %.60q, which is no object id", id)
		}
		r.entries = append(r.entries, entry{id: id, name: name})
	}
	return r, nil
}

// DropReport removes a run's report from the outbox.
func (b *Box) DropReport(run string) {
	for _, repo := range b.Repos {
		for _, suffix := range []string{".refs", ".all", ".pack", ".error"} {
			_ = os.Remove(filepath.Join(b.folder.Outbox(), run+"."+repo.Key()+suffix))
		}
	}
}

// takePack has git check the box's pack in a temporary folder, and only then moves the pack into the repository.
func (b *Box) takePack(ctx context.Context, repo *Repo, run string) error {
	pack, err := disk.OpenUntrusted(b.folder.Outbox(), run+"."+repo.Key()+".pack")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer pack.Close()
	if info, err := pack.Stat(); err != nil || info.Size() > maxPackSize {
		return errors.Join(err, errors.New("they are larger than the limit of 4 GiB"))
	}
	objects := filepath.Join(repo.CommonDir, "objects")
	quarantine, err := os.MkdirTemp(objects, "tmp_objdir-agentbox-") // a name that git gc clears away
	if err != nil {
		return err
	}
	defer os.RemoveAll(quarantine)
	var out strings.Builder
	err = b.objects(repo).Pipe(ctx, pack, &out,
		"index-pack", "--stdin", "--strict", fmt.Sprint("--max-input-size=", maxPackSize), filepath.Join(quarantine, "new.pack"))
	if err != nil {
		return fmt.Errorf("git refuses them: %w", err)
	}
	_, hash, _ := strings.Cut(strings.TrimSpace(out.String()), "\t")
	for _, suffix := range []string{".pack", ".idx"} {
		if err := os.Rename(filepath.Join(quarantine, "new"+suffix), filepath.Join(objects, "pack", "pack-"+hash+suffix)); err != nil {
			return err
		}
	}
	return nil
}

// resolve finds each entry's commit, and drops those that name none. Only a reflog may name a missing object.
func (b *Box) resolve(ctx context.Context, repo *Repo, entries []entry) ([]entry, error) {
	var questions []string
	for _, e := range entries {
		questions = append(questions, e.id, e.id+"^{commit}")
	}
	answers, err := b.objects(repo).Lines(ctx, questions, "cat-file", "--batch-check=%(objectname)")
	if err != nil || len(answers) != len(questions) {
		return nil, errors.Join(err, errors.New("git cannot look them up"))
	}
	for i, e := range entries {
		if answers[2*i] != e.id && e.name != "reflog" {
			return nil, fmt.Errorf("%s (%s) is missing from what the box sent", git.ShortID(e.id), e.name)
		}
		if commit := answers[2*i+1]; commit == e.id || git.IsObjectID(commit) && strings.HasPrefix(e.name, "refs/tags/") {
			entries[i].commit = commit
		}
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return e.commit == "" }), nil
}

// RefsChanged reports whether the box's references may have changed since the last call. A report
// takes several git calls, so most commands go without one. A box that hides a change only delays its collection.
func (b *Box) RefsChanged() bool {
	const maxEntries = 2000
	if b.Main() == nil {
		return false
	}
	var stamps []string
	note := func(name string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			stamps = append(stamps, name, disk.Stamp(info))
		}
		if len(stamps) > maxEntries {
			stamps = append(stamps, disk.RandomName())
			return fs.SkipAll
		}
		return nil
	}
	for _, repo := range b.Repos {
		for _, name := range []string{"HEAD", "packed-refs", "logs/HEAD", "refs"} {
			_ = filepath.Walk(filepath.Join(PrivateDir(b.folder, repo.Place), name), note)
		}
	}
	file := b.folder.Path("git-stamp")
	now := disk.HashName(stamps...)
	if last, _ := os.ReadFile(file); string(last) == now {
		return false
	}
	_ = disk.Write(file, []byte(now), 0o600)
	return true
}
