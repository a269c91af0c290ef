// Package trust remembers what the user has allowed a project: what its devcontainer asks, the edits
// that a box has made to that, and its allowlists.
package trust

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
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

// LoadConsent reads the stored answers for a configuration file. A damaged store counts as having no answers.
func LoadConsent(stateDir, file string) (*Consent, error) {
	path := filepath.Join(stateDir, "consent", disk.HashName(file)+".json")
	stored, err := disk.ReadStored[Consent](path, formatVersion, disk.Ignore)
	if err != nil {
		return nil, err
	}
	if stored.File != file {
		stored = Consent{}
	}
	stored.Version = formatVersion
	stored.File = file
	stored.path = path
	return &stored, nil
}

// Answer returns the stored answer for a set of requests. It is known only if all of ids were granted, or all were refused.
func (c *Consent) Answer(ids []string) (yes, known bool) {
	granted := len(lists.Without(ids, c.Granted)) == 0
	refused := len(lists.Without(ids, c.Refused)) == 0
	return granted, granted || refused
}

// Save replaces the stored answers.
func (c *Consent) Save() error { return disk.WriteJSON(c.path, c) }

// Forget removes the stored answers.
func (c *Consent) Forget() error {
	c.Granted, c.Refused = nil, nil
	if err := os.Remove(c.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
