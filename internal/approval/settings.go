package approval

import (
	"encoding/json"
	"path/filepath"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const settingsVersion = 1

// How long a request may wait.
const (
	MinTimeout     = 30 * time.Second
	DefaultTimeout = 120 * time.Second
	MaxTimeout     = 600 * time.Second
)

// Settings say how the user is asked. They are kept in the state folder, because people share their settings folder and a topic is a
// secret.
type Settings struct {
	Version int `json:"version"`
	Seconds int `json:"timeout_seconds,omitempty"`
	// Phone is nil before the set-up.
	Phone *Phone `json:"phone,omitempty"`
}

func settingsFile(dirs config.Dirs) string { return filepath.Join(dirs.State, "gate", "settings.json") }

// Load reads the settings, or returns the defaults if there are none.
func Load(dirs config.Dirs) (Settings, error) {
	return disk.ReadStored[Settings](settingsFile(dirs), settingsVersion, func(err error) error {
		return disk.UnlessMissing(ui.Fail("cannot read %s: %w", settingsFile(dirs), err).Hint("delete it, and run `agentbox gate setup` again"))(err)
	})
}

// Save stores the settings.
func (s Settings) Save(dirs config.Dirs) error {
	s.Version = settingsVersion
	text, _ := json.MarshalIndent(s, "", "  ")
	return disk.WriteDurably(settingsFile(dirs), append(text, '\n'))
}

// Timeout is how long a request waits.
func (s Settings) Timeout() time.Duration {
	if s.Seconds == 0 {
		return DefaultTimeout
	}
	return min(max(time.Duration(s.Seconds)*time.Second, MinTimeout), MaxTimeout)
}
