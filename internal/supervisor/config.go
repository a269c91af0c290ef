// Package supervisor is the process that is the host's end of a box's link: it serves the gateway and the bridges. It lives as
// long as the box's container, not as long as the terminal.
package supervisor

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/link"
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
	Version int `json:"version"`
	// Policy has the mode "host" in a box without a gateway.
	Policy  gateway.Policy   `json:"policy"`
	Secrets []gateway.Secret `json:"secrets,omitempty"`
	// Lacking is true if the supervisor was started without the values of some secrets.
	Lacking bool `json:"lacking,omitempty"`
	// UserList and ProjectList are the paths of the allowlists.
	UserList    string `json:"user_list"`
	ProjectList string `json:"project_list"`
	Ports       []Port `json:"ports,omitempty"`
	// Relay publishes each port on which the box listens, for as long as it listens.
	Relay   bool    `json:"relay,omitempty"`
	Bridges Bridges `json:"bridges,omitzero"`
	// Guest is the command that starts the guest in the box. Loopback lists the host's ports that the guest forwards.
	Guest    []string `json:"guest"`
	Loopback []int    `json:"loopback,omitempty"`
	// Remote is true for a task on another machine, whose link can break at any time and for any length of time.
	Remote bool `json:"remote,omitempty"`
	// Keeper is nil unless the session runs under one.
	Keeper *Keeper `json:"keeper,omitempty"`
	// Work is nil unless the box has a checkout whose commits and files are followed.
	Work *Work `json:"work,omitempty"`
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

// Bridges say what a box gets of the user's machine besides ports.
type Bridges struct {
	// Browser is BrowserOpens, BrowserAsks, or empty for a box that cannot open links.
	Browser string `json:"browser,omitempty"`
	// PasteFiles gives the box the files that the user drags onto its terminal. PasteImages gives it the clipboard's image on Ctrl-V.
	PasteFiles  bool `json:"paste_files,omitempty"`
	PasteImages bool `json:"paste_images,omitempty"`
	// SSHAgent is the socket of the user's ssh-agent.
	SSHAgent string      `json:"ssh_agent,omitempty"`
	MCP      []MCPServer `json:"mcp,omitempty"`

	// OwnLoopback is true if the box's loopback is not the user's. SharedNetwork is true if it is that of other containers.
	OwnLoopback   bool `json:"own_loopback,omitempty"`
	SharedNetwork bool `json:"shared_network,omitempty"`
	// User is the id, in the container, of the user who runs the session. Workdir is the workspace's path there.
	User    int    `json:"user,omitempty"`
	Workdir string `json:"workdir,omitempty"`
}

// The values of Bridges.Browser.
const (
	BrowserOpens = "opens"
	BrowserAsks  = "asks"
)

// HasGateway is false on the host's network.
func (c Config) HasGateway() bool { return c.Policy.Mode != "" && c.Policy.Mode != gateway.ModeHost }

// MustListenFirst reports whether the command may connect to the guest at once, so that the guest has to listen before it starts.
func (c Config) MustListenFirst() bool {
	return c.HasGateway() || len(c.Loopback) > 0 || c.Bridges.SSHAgent != ""
}

// NeedsLink reports whether anything would use the link.
func (c Config) NeedsLink(terminalAttached bool) bool {
	bridged := c.Relay || len(c.Ports) > 0 || len(c.Bridges.MCP) > 0 || terminalAttached && c.Bridges.Browser != ""
	used := c.MustListenFirst() || bridged || c.Keeper != nil || c.Work != nil
	return used && len(c.Guest) > 0
}

// HoldCommand returns the command that has the guest listen, and keep connections waiting until the supervisor has attached.
// It returns nil if nothing needs that.
func (c Config) HoldCommand() []string {
	if len(c.Guest) == 0 || !c.MustListenFirst() {
		return nil
	}
	return c.GuestCommand("hold", c.guestOptions())
}

func (c Config) guestOptions() string {
	options := link.GuestOptions{
		Proxy: c.HasGateway(), WatchPorts: c.Relay, User: c.Bridges.User, SharedNetwork: c.Bridges.SharedNetwork, SSHAgent: c.Bridges.SSHAgent != "",
	}
	options.Remote = c.Remote
	if c.Work != nil {
		options.GitDirs = c.Work.InBox
	}
	if c.Work != nil && !c.Remote { // the files of a remote box get no checkpoints
		options.Workspace = c.Bridges.Workdir
	}
	text, _ := json.Marshal(options)
	return string(text)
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

// Files are a box's files that have to do with its link.
type Files struct{ state.Box }

// Log holds the contacts.
func (f Files) Log() string { return f.Path("contacts.jsonl") }

// Limit exists while the model API answers 429.
func (f Files) Limit() string { return f.Path("limit.json") }

// Authority holds the CA's key, so it lies outside all that is mounted.
func (f Files) Authority() string { return f.Path("gateway-ca.pem") }

// Outage exists from when a supervisor has lost the engine until one finds the container running.
func (f Files) Outage() string { return f.Path("engine-outage") }

// EndedElsewhere exists once the supervisor has seen that a session on another machine is over, although its status is yet to be fetched.
func (f Files) EndedElsewhere() string { return f.Path("ended-elsewhere") }

func (f Files) linkedMark() string { return f.Path("linked") }

// IsLinked reports whether the guest of a box on another machine is answering.
func (f Files) IsLinked() bool { return disk.Exists(f.linkedMark()) && f.Running() }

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
