// Package goapi compiles only while every exported Go name of the last release keeps its type.
package goapi

import (
	"testing"

	"agentbox/internal/boxgit"
	"agentbox/internal/changes"
	"agentbox/internal/config"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/image"
	"agentbox/internal/link"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// The public packages mention these internal types. A caller can use their values but cannot name
// them, so a type may move or get another name: change its line here, and nothing in names_test.go.
type (
	boxgitBox        = boxgit.Box
	boxgitHistory    = boxgit.History
	boxgitPush       = boxgit.Push
	changesChange    = changes.Change
	changesLayer     = changes.Layer
	configDirs       = config.Dirs
	configVariable   = config.Variable
	gatewayContact   = gateway.Contact
	gatewayLimit     = gateway.Limit
	gatewayRule      = gateway.Rule
	guestfilesWrite  = guestfiles.Write
	imageSource      = image.Source
	linkPush         = link.Push
	procCommand      = proc.Command
	procProcess      = proc.Process
	procRunner       = proc.Runner
	stateIdentity    = state.Identity
	stateImport      = state.Import
	stateJob         = state.Job
	stateRecord      = state.Record
	stateStaging     = state.Staging
	stateVisit       = state.ImportedLaunch
	supervisorConfig = supervisor.Config
	tripwireWire     = tripwire.Wire
	uiStreams        = ui.Streams
	worktreePlan     = worktree.Plan
)

func expectValue[T comparable](t *testing.T, name string, current, released T) {
	t.Helper()
	if current != released {
		t.Errorf("%s is %#v, but was released as %#v", name, current, released)
	}
}
