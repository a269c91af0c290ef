package merge

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/launcher/internal/session"
)

// throwaway is a box that exists for one check. A mark in the state folder, which has the box's name, is made before the box and
// removed after it. The merge holds a lock on the mark, so a mark without a lock is that of a merge that was killed.
type throwaway struct {
	Repository string `json:"repository"`
	// Candidate is the reference of the commit that is checked.
	Candidate string `json:"candidate"`

	mark    string
	release func()
}

func (t throwaway) name() string { return filepath.Base(t.mark) }

func (h Handler) marksDir() string { return filepath.Join(h.Dirs.State, "throwaway") }

// newThrowaway makes the mark. The box is still to be launched.
func (h Handler) newThrowaway(repository, candidateRef string) (throwaway, error) {
	t := throwaway{Repository: repository, Candidate: candidateRef, mark: filepath.Join(h.marksDir(), "agentbox-verify-"+disk.RandomName())}
	if err := os.MkdirAll(h.marksDir(), 0o700); err != nil {
		return t, err
	}
	file, err := disk.CreateLocked(t.mark)
	if err != nil {
		return t, err
	}
	t.release = func() { _ = file.Close() }
	if err := json.NewEncoder(file).Encode(t); err != nil {
		return t, errors.Join(err, os.Remove(t.mark), file.Close())
	}
	return t, nil
}

// removeAbandoned removes the throwaway boxes of merges that were killed.
func (h Handler) removeAbandoned(ctx context.Context) {
	for _, mark := range disk.List(h.marksDir()) {
		t, err := disk.ReadJSON[throwaway](mark)
		if err != nil || t.Candidate == "" || disk.Held(mark) {
			continue
		}
		t.mark, t.release = mark, func() {}
		if h.DryRun {
			h.Streams.Say("would remove box %s, which an earlier merge has left", t.name())
			continue
		}
		h.Streams.Say("removing box %s, which an earlier merge has left", t.name())
		h.removeThrowaway(ctx, t)
	}
}

// removeThrowaway also works after an interrupt. If it fails, the mark stays, and the next merge tries again.
func (h Handler) removeThrowaway(ctx context.Context, t throwaway) {
	defer proc.Protect()()
	defer t.release()
	if err := h.erase(context.WithoutCancel(ctx), t); err != nil {
		h.Streams.Warn("the throwaway box %s stays until the next merge: %v", t.name(), err)
		return
	}
	_ = os.Remove(t.mark)
}

// erase keeps nothing of the box, not even commits that the command has made there.
func (h Handler) erase(ctx context.Context, t throwaway) error {
	record, err := h.Store().Box(h.Store().Locate(state.WorktreeID(t.Repository, t.name()))).Load()
	if err != nil {
		return err
	}
	if record != nil {
		t.Repository = record.Repository // the box may have followed its repository to another place
		if err := h.eraseQuietly(ctx, record); err != nil {
			return err
		}
	}
	if !disk.IsDir(t.Repository) {
		return nil
	}
	repository := git.In(h.Host.Runner, t.Repository)
	refs, err := repository.Refs(ctx, git.Heads+t.name(), boxgit.RefsPattern(t.name()), t.Candidate)
	if err != nil || len(refs) == 0 {
		return err
	}
	var commands []string
	for _, ref := range refs {
		commands = append(commands, "delete "+ref.Name)
	}
	_, err = repository.Lines(ctx, commands, "update-ref", "--stdin")
	return err
}

// eraseQuietly drops the messages of a removal, which tell how to get what it has kept.
func (h Handler) eraseQuietly(ctx context.Context, record *state.Record) error {
	nowhere, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer nowhere.Close()
	host := *h.Host
	host.Streams.Err = nowhere
	b, err := session.Boxes{Host: &host}.OpenWork(ctx, record)
	if err != nil {
		return err
	}
	defer b.Unlock()
	return session.Erase(ctx, b)
}
