package setup

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
)

// Cache is a project's folder in agentbox's cache, for either its safe boxes or its other ones.
type Cache string

// CachesDir holds the Cache of every project.
func CachesDir(dirs config.Dirs) string { return filepath.Join(dirs.Cache, "projects") }

// CacheOf returns the folder that a box shares with the project's other boxes of its kind.
func CacheOf(dirs config.Dirs, id state.Identity, safe bool) Cache {
	project := id.Repository
	if project == "" {
		project = id.Project
	}
	name := disk.HashName(project)
	if safe {
		name += "-safe"
	}
	return Cache(filepath.Join(CachesDir(dirs), name))
}

// Packages is the part that boxes mount. No box sees the saved set-ups.
func (c Cache) Packages() string { return filepath.Join(string(c), "packages") }

func (c Cache) setUps() string { return filepath.Join(string(c), "set-ups") }

// MakeCache is the operation that makes the folder of the package caches.
type MakeCache struct {
	apply.HostOnly
	Cache Cache
}

func (MakeCache) Describe() []string { return nil }

func (m MakeCache) Apply(context.Context, *apply.Target) error {
	return os.MkdirAll(m.Cache.Packages(), 0o700)
}

// Scratch is where a worktree's saved set-up is put together. A kill can leave the folder behind.
func Scratch(id state.Identity) string {
	return filepath.Join(filepath.Dir(id.Workspace), ".setup-"+id.ID)
}

// Share is the operation that gives a new worktree the saved result of its set-up. If there is none, the box runs the script,
// and the operation saves the result before the box's command starts.
type Share struct {
	apply.HostOnly
	Cache Cache
	Box   state.Identity
	// Key names the set-up in the box, and SavedKey among the saved ones.
	Key, SavedKey string
	// Rebuild runs the script even if its result is saved.
	Rebuild bool
}

func (Share) Describe() []string {
	return []string{"copy in what " + config.SetUpFile + " has made before, or else save what it makes"}
}

func (s Share) saved() saved { return saved(filepath.Join(s.Cache.setUps(), s.SavedKey)) }

// unsaveableMark says that the script's result could not be saved last time, so that waiting for another box would gain nothing.
func (s Share) unsaveableMark() string { return string(s.saved()) + ".unsaveable" }

func (s Share) Apply(ctx context.Context, t *apply.Target) (err error) {
	b, release := t.Box, func() {}
	if !disk.IsDir(string(s.saved())) && !disk.Exists(s.unsaveableMark()) {
		release, err = disk.Lock(ctx, string(s.saved())+".lock", func() { b.Streams.Say("waiting for another box to run the set-up") })
		if err != nil {
			return err
		}
		release = sync.OnceFunc(release)
		t.OnEnd(release)
	}
	if disk.IsDir(string(s.saved())) && !s.Rebuild {
		release()
		files, err := s.saved().open(s.Box.Workspace)
		if err == nil {
			return s.restore(ctx, t, files)
		}
		b.Streams.Say("%v, so the script runs again", err)
	}
	if !s.hasOnlyUsersCommits(ctx, b) {
		release()
		return nil
	}
	if disk.Exists(s.unsaveableMark()) {
		release()
	}
	return s.saveWhenDone(ctx, t, release)
}

// restore copies the files while the container starts.
func (s Share) restore(ctx context.Context, t *apply.Target, files savedFiles) error {
	done := filepath.Join(t.Box.Folder.Outbox(), mailbox.SetUpPrefix+s.Key)
	return holdBox(ctx, t, mailbox.RestoringFolder, func(ctx context.Context, streams ui.Streams) {
		defer streams.SayIfSlow("copying in the saved set-up")()
		err := files.copyTo(ctx, s.Box.Workspace, Scratch(s.Box))
		if err == nil {
			err = disk.Write(done, nil, 0o600)
		}
		if err != nil && ctx.Err() == nil {
			streams.Say("the saved set-up could not be copied, so the script runs again: %v", err)
		}
	})
}

// holdBox does some work in the background. Until that is over, a folder of the inbox has a mark at which the box waits.
func holdBox(ctx context.Context, t *apply.Target, folder string, work func(context.Context, ui.Streams)) error {
	streams := t.Box.Streams
	streams.Raw = streams.Interactive()
	hold, err := mailbox.NewHold(t.Box.Folder, folder)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var working sync.WaitGroup
	working.Go(func() {
		defer func() { _ = hold.Release() }() // the box goes on either way
		work(ctx, streams)
	})
	t.OnEnd(func() {
		cancel()
		working.Wait()
	})
	return nil
}

// hasOnlyUsersCommits reports whether the user's checkout has all of the branch's commits. The script may run anything in the
// branch, so a result from an agent's or a stranger's commits must not reach other boxes.
func (s Share) hasOnlyUsersCommits(ctx context.Context, b *box.Box) bool {
	return git.In(b.Host.Runner, s.Box.Project).IsAncestor(ctx, git.Heads+s.Box.Name, "HEAD")
}

// saveWhenDone saves the script's result before the box's command can change it.
func (s Share) saveWhenDone(ctx context.Context, t *apply.Target, release func()) error {
	before, err := listWorkspace(s.Box.Workspace)
	if err != nil {
		return err
	}
	folder := t.Box.Folder
	return holdBox(ctx, t, mailbox.SavingFolder, func(ctx context.Context, streams ui.Streams) {
		defer release()
		switch awaitResult(ctx, folder) {
		case "unsaveable":
			_ = disk.Write(s.unsaveableMark(), nil, 0o600)
		case "done":
			if err := s.save(ctx, before); err != nil && ctx.Err() == nil {
				_ = disk.Write(s.unsaveableMark(), nil, 0o600)
				streams.Say("the set-up is not saved for the next box: %v", err)
			}
		}
	})
}

func (s Share) save(ctx context.Context, before listing) error {
	if err := s.saved().save(ctx, s.Box.Workspace, before); err != nil {
		return err
	}
	return os.RemoveAll(s.unsaveableMark())
}

// awaitResult returns the word with which project.sh reports the script's end, or "" once ctx has ended.
func awaitResult(ctx context.Context, folder state.Box) string {
	for {
		text, _ := disk.ReadUntrusted(folder.Outbox(), mailbox.SetUpResult, 16)
		if result, complete := strings.CutSuffix(string(text), "\n"); complete {
			return result
		}
		select {
		case <-ctx.Done():
			return ""
		case <-time.After(20 * time.Millisecond):
		}
	}
}
