package checkpoint

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
)

// limits bound a store.
type limits struct {
	count int
	bytes int64
	age   time.Duration
}

var usualLimits = limits{count: 300, bytes: 2 << 30, age: 30 * 24 * time.Hour}

// keptAfterRemoval is how long the last checkpoint of a removed box stays.
const keptAfterRemoval = 7 * 24 * time.Hour

// thinOut removes checkpoints once the store is past a limit. It goes well below the limits, so that it is seldom needed.
func (s Store) thinOut(newest *Checkpoint, bounds limits) error {
	numbers := s.Numbers()
	oldest, err := os.Stat(s.file(numbers[0]))
	if err != nil || len(numbers) <= bounds.count && newest.StoreBytes <= bounds.bytes && time.Since(oldest.ModTime()) <= bounds.age {
		return err
	}
	all, err := s.List()
	if err != nil {
		return err
	}
	kept := lists.Filter(all, func(c *Checkpoint) bool { return newest.Time.Sub(c.Time) <= bounds.age })
	usage := s.measure(kept)
	for len(kept) > 2 && (len(kept) > bounds.count*3/4 || usage.bytes > bounds.bytes*3/4) {
		at := leastMissed(kept)
		usage.count(kept[at], -1)
		kept = slices.Delete(kept, at, at+1)
	}
	newest.StoreBytes = usage.bytes
	return errors.Join(s.keepOnly(kept), s.write(newest))
}

// leastMissed chooses the checkpoint that lies closest to its neighbours for its age, other than the first and the last.
// So a box that writes without pause pushes out its own latest states, and not those from before.
func leastMissed(all []*Checkpoint) (at int) {
	least, now := math.Inf(1), all[len(all)-1].Time
	for i := 1; i < len(all)-1; i++ {
		worth := all[i+1].Time.Sub(all[i-1].Time).Seconds() / (now.Sub(all[i].Time) + time.Minute).Seconds()
		switch all[i].Reason {
		case FilesChanged:
		case TurnBegan, TurnEnded: // a box can claim any number of these
			worth *= 20
		default:
			worth *= 1000
		}
		if worth < least {
			least, at = worth, i
		}
	}
	return at
}

// usage is the size of some checkpoints with their contents.
type usage struct {
	store Store
	users map[string]int
	bytes int64
}

func (s Store) measure(all []*Checkpoint) *usage {
	u := &usage{store: s, users: map[string]int{}}
	for _, c := range all {
		u.count(c, 1)
	}
	return u
}

// count adds a checkpoint if step is 1, and takes it away if step is -1.
func (u *usage) count(c *Checkpoint, step int) {
	u.bytes += int64(step) * disk.Size(u.store.file(c.Number))
	for _, checkout := range c.Checkouts {
		for _, file := range checkout.Files {
			before := u.users[file.ID]
			u.users[file.ID] += step
			if file.ID != "" && (before == 0 || before+step == 0) {
				u.bytes += int64(step) * disk.Size(objectPath(u.store.objects(), file.ID))
			}
		}
	}
}

// keepOnly removes the other checkpoints, and then the contents that none of the kept ones has.
func (s Store) keepOnly(kept []*Checkpoint) error {
	if len(kept) == 0 {
		return disk.RemoveAll(s.Dir)
	}
	for _, number := range lists.Without(s.Numbers(), lists.Map(kept, func(c *Checkpoint) int { return c.Number })) {
		if err := os.Remove(s.file(number)); err != nil {
			return err
		}
	}
	users := s.measure(kept).users
	for _, dir := range disk.List(s.objects()) {
		for _, path := range disk.List(dir) {
			if users[filepath.Base(dir)+filepath.Base(path)] == 0 {
				_ = os.Remove(path)
			}
		}
		_ = os.Remove(dir) // if it is empty, or a file that a kill has left
	}
	return nil
}

// Retire is for a box that is gone. It removes all checkpoints but those that `rm --force` has left within the last week.
func (s Store) Retire(ctx context.Context) error {
	if !disk.IsDir(s.Dir) {
		return nil
	}
	release, err := s.Lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	all, err := s.List()
	if err != nil {
		return err
	}
	return s.keepOnly(lists.Filter(all, (*Checkpoint).outlastsBox))
}

// KeepAfterRemoval makes a checkpoint outlast its box.
func (s Store) KeepAfterRemoval(number int, removed Removed) error {
	kept, err := s.Load(number)
	if err != nil {
		return err
	}
	kept.Removed = &removed
	return s.write(kept)
}

func (c *Checkpoint) outlastsBox() bool {
	return c.Removed != nil && time.Since(c.Removed.Time) <= keptAfterRemoval
}

// Orphans returns the stores whose boxes are gone.
func Orphans(boxes state.Store) (orphans []Store) {
	for _, dir := range disk.List(storesDir(boxes)) {
		if store := (Store{Dir: dir}); !disk.Exists(boxes.Box(store.BoxID()).Dir) {
			orphans = append(orphans, store)
		}
	}
	return orphans
}

// IsExpired is true for an orphan that has nothing left to keep.
func (s Store) IsExpired() bool {
	numbers := s.Numbers()
	if len(numbers) == 0 {
		return true
	}
	last, err := s.Load(numbers[len(numbers)-1])
	return err == nil && !last.outlastsBox()
}
