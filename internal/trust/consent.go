// Package trust remembers what the user has allowed a project: what its devcontainer asks, the edits
// that a box has made to that, and its allowlists.
package trust

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"agentbox/internal/disk"
)

const formatVersion = 1

// Consent is the user's standing answers for one configuration. It holds the ids of what was asked.
type Consent struct {
	Version int    `json:"version"`
	File    string `json:"file"`
	// Refused has only what the user does not want to be asked about again.
	Granted []string `json:"granted"`
	Refused []string `json:"refused"`

	path string
}

// LoadConsent takes a damaged file for no answer.
func LoadConsent(stateDir, file string) (*Consent, error) {
	path := filepath.Join(stateDir, "consent", disk.HashName(file)+".json")
	stored, err := disk.ReadStored[Consent](path, formatVersion, disk.Ignore)
	if err != nil {
		return nil, err
	}
	if stored.File != file {
		stored = Consent{}
	}
	stored.Version, stored.File, stored.path = formatVersion, file, path
	return &stored, nil
}

// Answer is known only if one answer covers all of ids.
func (c *Consent) Answer(ids []string) (yes, known bool) {
	all := func(list []string) bool {
		return !slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(list, id) })
	}
	return all(c.Granted), all(c.Granted) || all(c.Refused)
}

// Save replaces the stored answers.
func (c *Consent) Save() error { return disk.WriteJSON(c.path, c) }

// Forget removes them.
func (c *Consent) Forget() error {
	c.Granted, c.Refused = nil, nil
	if err := os.Remove(c.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
