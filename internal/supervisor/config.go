// Package supervisor is the process that serves a box's gateway and ports on the host. It lives as
// long as the box's container, not as long as the terminal.
package supervisor

import (
	"slices"
	"strconv"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/mirror"
	"agentbox/internal/state"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
)

// Name is the program name under which agentbox is a supervisor.
const Name = "agentbox-supervisor"

const configVersion = 1

// Config is all that a supervisor needs apart from the secrets' values. It is stored, so that any
// later command can start one again.
type Config struct {
	Version int              `json:"version"`
	Policy  gateway.Policy   `json:"policy"`
	Secrets []gateway.Secret `json:"secrets,omitempty"`
	// Lacking is true if the supervisor was started without the values of some secrets.
	Lacking bool `json:"lacking,omitempty"`
	// UserList and ProjectList are the paths of the allowlists.
	UserList    string `json:"user_list"`
	ProjectList string `json:"project_list"`
	Ports       []Port `json:"ports,omitempty"`
	// Relay publishes each port on which the box listens, for a browser's login to call back to.
	Relay bool `json:"relay,omitempty"`
	// Guest is the command that starts the guest in the box. Loopback lists the host's ports that the guest forwards.
	Guest    []string `json:"guest"`
	Loopback []int    `json:"loopback,omitempty"`
	// Mirror is nil unless the box gets the user's edits as they are made.
	Mirror *mirror.Mirror `json:"mirror,omitempty"`
	// Tripwire is nil unless the workspace is imported.
	Tripwire *tripwire.Wire `json:"tripwire,omitempty"`
	// Gate is nil unless the user can be asked.
	Gate *Gate `json:"gate,omitempty"`
	// Env is NAME=VALUE for every command in the box.
	Env []string `json:"env,omitempty"`
	// Learn is true if the session's hosts are to be offered for the list. Began and LogOffset say where they start in the log.
	Learn     bool      `json:"learn,omitempty"`
	Began     time.Time `json:"began,omitzero"`
	LogOffset int64     `json:"log_offset"`
}

// Gate says how a box is named in its requests, and whether it may ask for a push.
type Gate struct {
	Box    string `json:"box"`
	Folder string `json:"folder"`
	Push   bool   `json:"push"`
}

// GuestCommand returns the command that starts the guest with these arguments, followed by the Loopback ports.
func (c Config) GuestCommand(args ...string) []string {
	command := slices.Concat(c.Guest, args)
	for _, port := range c.Loopback {
		command = append(command, strconv.Itoa(port))
	}
	return command
}

// Port publishes the port Box of the box. Host is the port of the host's loopback to try first.
type Port struct {
	Host int `json:"host"`
	Box  int `json:"box"`
}

// Files are a box's files that have to do with its gateway.
type Files struct{ state.Box }

// Log holds the contacts.
func (f Files) Log() string { return f.Path("contacts.jsonl") }

// Limit exists while the model API answers 429.
func (f Files) Limit() string { return f.Path("limit.json") }

// Authority holds the CA's key, so it lies outside all that is mounted.
func (f Files) Authority() string { return f.Path("gateway-ca.pem") }

// Outage exists from when a supervisor has lost the engine until one finds the container running.
func (f Files) Outage() string { return f.Path("engine-outage") }

// NoticesFile is in the inbox, and holds the last refusals.
const NoticesFile = "refusals"

// Load returns the stored configuration.
func (f Files) Load() (Config, error) {
	path := f.Path("gateway.json")
	return disk.ReadStored[Config](path, configVersion, func(err error) error {
		return ui.Fail("cannot read the box's network settings in %s: %w", path, err).Hint("stop the box, and launch it again")
	})
}

// Save stores the configuration.
func (f Files) Save(config Config) error {
	config.Version = configVersion
	return disk.WriteJSON(f.Path("gateway.json"), config)
}
