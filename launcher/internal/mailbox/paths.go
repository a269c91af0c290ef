// Package mailbox is how the host and a box's entry script talk: through files in the box's inbox and outbox.
// The box cannot write the inbox. It can write the outbox, so nothing there is trusted.
package mailbox

import (
	"errors"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/keeper"
	"agentbox/internal/state"
)

// Paths inside a box.
const (
	Inbox  = config.BoxPrivate + "/in"
	Outbox = config.BoxOutbox
	Guest  = config.BoxGuest
	Memory = config.BoxMemory
	// Cache holds the package managers' downloads, and outlasts the box.
	Cache = config.BoxPrivate + "/cache"
)

// Files in the inbox.
const (
	// EmptyFile and EmptyFolder are mounted over what a box must not see.
	EmptyFile   = "empty-file"
	EmptyFolder = "empty-folder"

	AptConfigFile    = "apt.conf"
	CABundleFile     = "ca.crt"
	DevcontainerFile = "devcontainer.sh"
	HostsFile        = "hosts"
	LifecycleFile    = "lifecycle.sh"
	NPMConfigFile    = "npmrc"
	ProjectFile      = "project.sh"
	SSHConfigFile    = "ssh-config"
	TaskFile         = "task.json"
	TimeZoneFile     = "localtime"
	// KeeperFolder holds the file that describes the session to its keeper.
	KeeperFolder = "keeper"
	// KnownHostsFile is a copy of the user's, for a box that has their ssh-agent.
	KnownHostsFile = "known-hosts"
	// PastedFolder holds the files that the user has pasted or dragged into the session.
	PastedFolder = "pasted"
	// GateFolder holds git's remote helper. The entry script puts the folder on PATH.
	GateFolder = "gate"
	// ToolsFolder holds the stand-ins for pnpm and yarn. It comes last on PATH.
	ToolsFolder = "bin"
	// SetUpFolder holds the project's set-up script, under its key. The box waits after that script while SavingFolder has a file.
	SetUpFolder  = "setup"
	SavingFolder = "saving"
	// RestoringFolder has a file while the host copies a saved set-up in. The box starts nothing until then.
	RestoringFolder = "restoring"
)

// Prefixes of the marks that lifecycle.sh leaves in the outbox.
const (
	// DonePrefix marks a lifecycle step that has succeeded.
	DonePrefix = "done."
	// lingersPrefix marks a step that was found to keep running. The mark outlasts the container.
	lingersPrefix = "lingers."
	// PlainPrefix marks a shell that sets no variable in a new container. The mark outlasts the container.
	PlainPrefix = "plain."
)

// The files that project.sh leaves in the outbox.
const (
	// SetUpPrefix, with a key, marks a set-up that the box need not run again. The mark outlasts the container.
	SetUpPrefix = "setup."
	// SetUpResult says how the set-up script has ended: done, unsaveable or failed.
	SetUpResult = "setup-result"
)

// IdleMark is a file that exists once a kept container has been started for anything but a session.
func IdleMark(folder state.Box) string { return filepath.Join(folder.Outbox(), "idle") }

// Clear removes the files in the outbox for whose names unwanted is true.
func Clear(folder state.Box, unwanted func(name string) bool) error {
	var errs []error
	for _, path := range disk.List(folder.Outbox()) {
		if unwanted(filepath.Base(path)) {
			errs = append(errs, disk.RemoveAll(path))
		}
	}
	return errors.Join(errs...)
}

// Reset empties the outbox for a new container. The transcript stays. So do the marks that outlast a container, unless its image is new too.
func Reset(folder state.Box, newImage bool) error {
	return Clear(folder, func(name string) bool {
		if id, isStatus := strings.CutSuffix(name, statusSuffix); isStatus {
			// A terminal that had joined that run may have yet to read the status.
			return time.Since(Run{Folder: folder, ID: id}.EndedAt()) >= time.Minute
		}
		outlasts := strings.HasPrefix(name, lingersPrefix) || strings.HasPrefix(name, PlainPrefix) || strings.HasPrefix(name, SetUpPrefix)
		return (newImage || !outlasts) && !strings.HasPrefix(name, keeper.TranscriptFile)
	})
}
