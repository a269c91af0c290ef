// Package prune is `agentbox self prune`.
package prune

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/setup"
	"agentbox/runtime"
)

// Pruned is something that Prune removed, or would.
type Pruned struct {
	// Kind is "image", "container", "install", "downloads", "caches", "safe-home", "checkpoints" or "leftover".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Bytes counts an image's layers also where others share them.
	Bytes int64 `json:"bytes"`
}

// pruner collects what is unused.
type pruner struct {
	*box.Host
	records []*state.Record
	pruned  []Pruned
}

// Prune removes the images, installations and leftovers that agentbox made and no box uses.
func Prune(ctx context.Context, host *box.Host) ([]Pruned, error) {
	records, unreadable := host.Store().Records()
	if len(unreadable) > 0 {
		return nil, unreadable[0] // its box may use anything
	}
	p := &pruner{Host: host, records: records, pruned: []Pruned{}}
	for _, name := range host.Backends.Used() {
		if host.Backends.Installed(name) {
			if err := p.pruneEngine(ctx, name); err != nil {
				host.Streams.Warn("%v", err)
			}
		}
	}
	p.pruneInstalls(ctx)
	p.pruneLeftovers()
	p.pruneDownloads()
	p.pruneCaches()
	p.pruneSafeHomes()
	for _, store := range lists.Filter(checkpoint.Orphans(host.Store()), checkpoint.Store.IsExpired) {
		p.remove(Pruned{Kind: "checkpoints", Name: store.Dir, Bytes: disk.Size(store.Dir)}, func() error { return store.Retire(ctx) })
	}
	return p.pruned, context.Cause(ctx)
}

func (p *pruner) remove(item Pruned, remove func() error) {
	if !p.DryRun {
		if err := remove(); err != nil {
			p.Streams.Warn("%s stays: %v", item.Name, err)
			return
		}
	}
	p.pruned = append(p.pruned, item)
}

func (p *pruner) removePath(kind, path string) {
	p.remove(Pruned{Kind: kind, Name: path, Bytes: disk.Size(path)}, func() error { return disk.RemoveAll(path) })
}

func (p *pruner) pruneEngine(ctx context.Context, name string) error {
	engine, err := p.ChooseBackend(ctx, name)
	if err != nil {
		return err
	}
	containers, err := engine.Containers(ctx, runtime.LabelState+"="+p.StateLabel())
	if err != nil {
		return err
	}
	for _, container := range containers {
		if p.isStray(container, engine.Capabilities()) {
			p.remove(Pruned{Kind: "container", Name: container.Name}, func() error { return engine.Remove(ctx, container.Name) })
		}
	}
	if engine.Capabilities().HoldsVolumes { // its images are those of another backend
		return nil
	}
	builder, err := p.NewBuilder(engine)
	if err != nil {
		return err
	}
	var inUse []string
	for _, record := range p.records {
		inUse = append(inUse, record.Image)
		if record.Container != nil {
			inUse = append(inUse, record.Container.Image)
		}
		for _, owned := range record.Owned {
			inUse = append(inUse, owned.Images...)
		}
	}
	unused, err := builder.Unused(ctx, inUse)
	for _, old := range unused {
		p.remove(Pruned{Kind: "image", Name: name + " " + old.Tag, Bytes: old.Bytes}, func() error { return builder.Remove(ctx, old.Tag) })
	}
	return err
}

// isStray is true for a container that no box will come back for. On a cluster it also waits for ever once its box has gone.
func (p *pruner) isStray(container runtime.Container, has backend.Capabilities) bool {
	folder := p.Store().Box(container.Box)
	if !has.HoldsVolumes {
		return !container.Running && !disk.Exists(folder.Dir)
	}
	record, err := folder.Load() // this is read after the list, so it knows of any launch that has made the container
	if err != nil || record == nil {
		return err == nil
	}
	g, err := p.ReadGit(record)
	return record.Container == nil && err == nil && !g.MayHaveCommits
}

func (p *pruner) pruneInstalls(ctx context.Context) {
	for _, name := range agent.Names(p.Dirs) {
		each, err := agent.Lookup(p.Dirs, name)
		if err != nil {
			continue
		}
		cache := each.Cache(p.Dirs.Cache)
		if !disk.IsDir(cache.Dir) {
			continue
		}
		release := func() {}
		if !p.DryRun {
			if release, err = disk.Lock(ctx, cache.LockFile(), func() { p.Streams.Say("waiting for another agentbox to install %s", name) }); err != nil {
				return
			}
		}
		if inUse, known := agents.InstallsInUse(p.Store()); known {
			for _, dir := range cache.Unused(inUse) {
				p.removePath("install", dir)
			}
		}
		release()
	}
}

// pruneLeftovers removes what a killed launch left. Anything recent may belong to a launch that is under way.
func (p *pruner) pruneLeftovers() {
	const oldEnough = 24 * time.Hour
	builds, boxes := disk.List(filepath.Join(p.Dirs.Cache, "builds")), disk.List(filepath.Join(p.Dirs.State, "boxes"))
	boxes = slices.DeleteFunc(boxes, func(dir string) bool {
		// A deleted record leaves commits and conversations that the next launch takes up again.
		return slices.ContainsFunc([]string{"box.json", "git", "history"}, func(name string) bool { return disk.Exists(filepath.Join(dir, name)) })
	})
	drafts, _ := filepath.Glob(filepath.Join(p.Store().ImportsDir(), state.DraftPrefix+"*"))
	builds = append(builds, drafts...)
	// A container may mount the guest of any version that has made one.
	if !slices.ContainsFunc(p.records, func(r *state.Record) bool { return r.Container != nil }) {
		current, _ := guestfiles.Find(p.Dirs.Cache)
		builds = append(builds, lists.Filter(disk.List(filepath.Join(p.Dirs.Cache, "guests")), func(dir string) bool { return dir != current.Dir })...)
	}
	for _, path := range append(builds, boxes...) {
		if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > oldEnough {
			p.removePath("leftover", path)
		}
	}
}

// pruneDownloads removes the package caches of projects that have no staged box now.
func (p *pruner) pruneDownloads() {
	for _, dir := range disk.List(filepath.Join(p.Dirs.Cache, "downloads")) {
		if !slices.ContainsFunc(p.records, func(r *state.Record) bool { return r.Stage != nil && r.Stage.Cache == dir }) {
			p.removePath("downloads", dir)
		}
	}
}

// pruneCaches removes the package caches and saved set-ups that no container mounts. A set-up may have put things
// in those caches, so the boxes that have used them run it again.
func (p *pruner) pruneCaches() {
	for _, dir := range disk.List(setup.CachesDir(p.Dirs)) {
		users := lists.Filter(p.records, func(r *state.Record) bool { return setup.CacheOf(p.Dirs, r.Identity, r.Safe) == setup.Cache(dir) })
		if slices.ContainsFunc(users, mayHaveContainer) {
			continue
		}
		p.remove(Pruned{Kind: "caches", Name: dir, Bytes: disk.Size(dir)}, func() error {
			for _, record := range users {
				if err := mailbox.Clear(p.Store().Box(record.ID), func(name string) bool { return strings.HasPrefix(name, mailbox.SetUpPrefix) }); err != nil {
					return err
				}
			}
			return disk.RemoveAll(dir)
		})
	}
}

// mayHaveContainer is also true for a box whose first launch is under way, and has no image yet.
func mayHaveContainer(r *state.Record) bool { return r.Container != nil || r.Image == "" }

// pruneSafeHomes removes the home folder that a project's safe boxes share, once the project has no box. The agents' folders stay.
func (p *pruner) pruneSafeHomes() {
	for _, dir := range disk.List(filepath.Join(p.Dirs.State, "safe")) {
		home := filepath.Join(dir, "home")
		if disk.IsDir(home) && !slices.ContainsFunc(p.records, func(r *state.Record) bool { return p.SafeDir(r.Identity) == dir }) {
			p.removePath("safe-home", home)
		}
	}
}
