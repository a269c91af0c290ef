// Package credentials finds the user's keys, registry logins and mirrors, and keeps the agents' keys.
package credentials

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"github.com/zalando/go-keyring"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	savedVersion = 1
	service      = "agentbox"
)

var errNoKeychain = errors.New("no keychain is available in this login session")

// Saved is an agent's key. Its file has the value only where there is no keychain.
type Saved struct {
	Version int `json:"version"`
	// Variable is the environment variable from which the agent reads the key.
	Variable string `json:"variable"`
	Keychain bool   `json:"keychain"`
	Value    string `json:"value,omitempty"`
}

// Keys are the saved keys of one state folder.
type Keys struct {
	StateDir string
}

// Path is the file that says what is saved for an agent.
func (k Keys) Path(agent string) string { return filepath.Join(k.StateDir, "keys", agent+".json") }

func (k Keys) account(agent string) string { return agent + "@" + disk.HashName(disk.Real(k.StateDir)) }

// hasKeychain reports whether this session can have a keychain. Without the check, the keyring library would start a session
// bus that nobody else would use.
func hasKeychain() bool {
	dir := os.Getenv("XDG_RUNTIME_DIR")
	return runtime.GOOS == "darwin" || os.Getenv("DBUS_SESSION_BUS_ADDRESS") != "" || dir != "" && disk.Exists(filepath.Join(dir, "bus"))
}

// Find says what is saved, without opening the keychain. It returns nil if nothing is.
func (k Keys) Find(agent string) (*Saved, error) {
	damaged := ui.Fail("%s is damaged", k.Path(agent)).Hint("run `agentbox auth login --agent %s` again", agent)
	return disk.ReadStored[*Saved](k.Path(agent), savedVersion, disk.UnlessMissing(damaged))
}

// Load is like Find, but also fetches the key's value from the keychain if it is kept there.
func (k Keys) Load(agent string) (*Saved, error) {
	saved, err := k.Find(agent)
	if saved == nil || !saved.Keychain {
		return saved, err
	}
	err = errNoKeychain
	if hasKeychain() {
		saved.Value, err = keyring.Get(service, k.account(agent))
	}
	if err != nil {
		return nil, ui.Fail("cannot read %s's key from the keychain: %w", agent, err).Hint("unlock the keychain, or set %s", saved.Variable)
	}
	return saved, nil
}

// Save keeps a key, and says whether it is in the keychain.
func (k Keys) Save(agent, variable, value string) (inKeychain bool, err error) {
	if _, err := k.Find(agent); errors.Is(err, ui.ErrNewerFormat) {
		return false, err
	}
	saved := Saved{Version: savedVersion, Variable: variable}
	if hasKeychain() {
		err := keyring.Set(service, k.account(agent), value)
		saved.Keychain = err == nil
	}
	if !saved.Keychain {
		saved.Value = value
	}
	return saved.Keychain, disk.WriteJSON(k.Path(agent), saved)
}

// Remove forgets a key, if there is one.
func (k Keys) Remove(agent string) error {
	saved, err := k.Find(agent)
	if errors.Is(err, ui.ErrNewerFormat) {
		return err
	}
	if saved != nil && saved.Keychain {
		err := errNoKeychain
		if hasKeychain() {
			err = keyring.Delete(service, k.account(agent))
		}
		if err != nil && !errors.Is(err, keyring.ErrNotFound) {
			return ui.Fail("cannot remove %s's key from the keychain: %w", agent, err).Hint("unlock the keychain, and try again")
		}
	}
	return os.RemoveAll(k.Path(agent))
}
