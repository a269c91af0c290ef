package approval

import (
	"encoding/json"
	"errors"
	"io/fs"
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

// Settings say how the user is asked. They lie in the state folder, since people share their settings folder and a topic is a secret.
type Settings struct {
	Version int `json:"version"`
	Seconds int `json:"timeout_seconds,omitempty"`
	// Phone is nil before the set-up.
	Phone *Phone `json:"phone,omitempty"`
}

func settingsFile(dirs config.Dirs) string { return filepath.Join(dirs.State, "gate", "settings.json") }

// Load reads them, or returns the defaults.
func Load(dirs config.Dirs) (Settings, error) {
	settings, err := disk.ReadJSON[Settings](settingsFile(dirs))
	if settings.Version > settingsVersion {
		return Settings{}, ui.NewerFormat(settingsFile(dirs), settings.Version)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Settings{}, ui.Fail("cannot read %s: %w", settingsFile(dirs), err).Hint("delete it, and run `agentbox gate setup` again")
	}
	return settings, nil
}

// Save stores them.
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
