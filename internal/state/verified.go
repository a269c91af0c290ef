package state

import (
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	verifiedVersion = 1
	verifiedFile    = "verified.json"
)

// Verified is the last result of `merge --verify` for a box.
type Verified struct {
	Version int `json:"version"`
	// Commit is the box's tip, whose merge with the user's branch was tested.
	Commit  string    `json:"commit"`
	Command string    `json:"command"`
	Passed  bool      `json:"passed"`
	Time    time.Time `json:"time"`
}

// SaveVerified replaces the box's last result.
func (b Box) SaveVerified(verified Verified) error {
	verified.Version = verifiedVersion
	return disk.WriteJSON(b.Path(verifiedFile), verified)
}

// LoadVerified returns the box's last result, or nil if it has none.
func (b Box) LoadVerified() (*Verified, error) {
	path := b.Path(verifiedFile)
	damaged := ui.Fail("%s is damaged", path).Hint("delete it: `%s`", ui.Quote("rm", path))
	return disk.ReadStored[*Verified](path, verifiedVersion, disk.UnlessMissing(damaged))
}
