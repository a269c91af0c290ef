package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

const formatVersion = 1

// Store holds one box's checkpoints: a file for each, and their contents as git's loose objects. It lies outside the box's folder,
// since it can outlast the box.
type Store struct{ Dir string }

// StoreOf returns the store of the box with that id.
func StoreOf(boxes state.Store, id string) Store {
	return Store{Dir: filepath.Join(storesDir(boxes), id)}
}

func storesDir(boxes state.Store) string { return filepath.Join(boxes.Dir, "checkpoints") }

// BoxID is that of the store's box.
func (s Store) BoxID() string { return filepath.Base(s.Dir) }

func (s Store) objects() string { return filepath.Join(s.Dir, "objects") }

func (s Store) file(number int) string { return filepath.Join(s.Dir, strconv.Itoa(number)+".json") }

// Lock must be held from a Capture until its Add, and during a Restore. If the box's lock is needed too, take that one first.
func (s Store) Lock(ctx context.Context) (release func(), err error) {
	return disk.Lock(ctx, filepath.Join(filepath.Dir(s.Dir), "..", "locks", "checkpoints-"+s.BoxID()), func() {})
}

// Numbers lists the checkpoints, the oldest first.
func (s Store) Numbers() (numbers []int) {
	for _, path := range disk.List(s.Dir) {
		if number, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(path), ".json")); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// ErrUnknown means that a store has no checkpoint of that number.
var ErrUnknown = errors.New("no such checkpoint")

// Load reads one checkpoint.
func (s Store) Load(number int) (*Checkpoint, error) {
	path := s.file(number)
	damaged := ui.Fail("%s is damaged", path).Hint("choose another checkpoint")
	loaded, err := disk.ReadStored[*Checkpoint](path, formatVersion, func(err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return ErrUnknown
		}
		return damaged
	})
	if err == nil && (loaded == nil || len(loaded.Checkouts) == 0) {
		return nil, damaged
	}
	return loaded, err
}

// List reads all checkpoints but the damaged ones, the oldest first.
func (s Store) List() (all []*Checkpoint, err error) {
	for _, number := range s.Numbers() {
		loaded, err := s.Load(number)
		if errors.Is(err, ui.ErrNewerFormat) {
			return nil, err
		}
		if err == nil {
			all = append(all, loaded)
		}
	}
	return all, nil
}

// Last returns the newest checkpoint that can be read, or nil.
func (s Store) Last() (*Checkpoint, error) {
	for _, number := range slices.Backward(s.Numbers()) {
		if loaded, err := s.Load(number); err == nil || errors.Is(err, ui.ErrNewerFormat) {
			return loaded, err
		}
	}
	return nil, nil
}

// Add stores what Capture has returned, with its Reason set, and returns the checkpoint that has that state. That is the last one
// if nothing has changed since. Without a prompt, a checkpoint within a session gets that of the last one.
func (s Store) Add(captured *Checkpoint) (*Checkpoint, error) {
	last, err := s.Last()
	if err != nil {
		return nil, err
	}
	next, reason := *captured, captured.Reason
	next.Version, next.Number, next.Time = formatVersion, 1, time.Now()
	if numbers := s.Numbers(); len(numbers) > 0 {
		next.Number = numbers[len(numbers)-1] + 1
	}
	if last == nil {
		return &next, s.write(&next)
	}
	if next.Prompt == "" && reason == SessionEnded && last.Reason != SessionBegan {
		next.Prompt = last.Prompt
	}
	hasSameNames := last.Branch == next.Branch && last.Parent == next.Parent && last.Main().Base == next.Main().Base
	if last.SameState(&next) && hasSameNames && slices.Equal(last.Blocked, next.Blocked) && next.Removed == nil {
		saysMore := last.Reason == FilesChanged && reason != FilesChanged || last.Reason == TurnBegan && reason == TurnEnded
		if !saysMore {
			return last, nil
		}
		last.Reason, last.Prompt = reason, cmp.Or(next.Prompt, last.Prompt)
		return last, s.write(last)
	}
	text, _ := json.Marshal(next)
	next.StoreBytes += last.StoreBytes + int64(len(text))
	if err := s.write(&next); err != nil {
		return nil, err
	}
	return &next, s.thinOut(&next, usualLimits)
}

func (s Store) write(c *Checkpoint) error { return disk.WriteJSON(s.file(c.Number), c) }
