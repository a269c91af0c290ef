package state

import (
	"encoding/json"
	"slices"
	"time"
)

// recordVersion changes when an older agentbox could no longer use a record.
const recordVersion = 1

// Kinds of workspace.
const (
	Worktree = "worktree"
	InPlace  = "in-place"
	Staged   = "staged"
	Imported = "imported"
)

// Identity says which box this is and where its files are.
type Identity struct {
	ID string `json:"id"`
	// Name is the branch of a worktree box, and starts with @ for an imported one.
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Project is the main checkout, or the folder of an in-place box outside git.
	Project string `json:"project"`
	// Repository is the common git dir, if there is one.
	Repository string `json:"repository,omitempty"`
	Workspace  string `json:"workspace"`
}

// Record is what agentbox remembers of a box. Only the engine knows whether the box's container exists or runs.
type Record struct {
	Version int `json:"version"`
	Identity
	// RepositoryStamp is the FolderStamp of Repository, by which the box knows it after a move.
	RepositoryStamp string `json:"repository_stamp,omitempty"`
	Agent           string `json:"agent"`
	Engine          string `json:"engine"`
	// Image is that of the last session.
	Image   string    `json:"image"`
	Created time.Time `json:"created"`
	// LastRun is the run of the last session, and Ended when that session ended, if that is known.
	LastRun string    `json:"last_run,omitempty"`
	Ended   time.Time `json:"ended,omitzero"`
	Started time.Time `json:"started"`
	// Net and Safe are the last session's. Net is empty in a record from before there were modes.
	Net  string `json:"net,omitempty"`
	Safe bool   `json:"safe,omitempty"`
	// Flags are the last launch's other flags that a hint has to repeat.
	Flags []string `json:"flags,omitempty"`
	// LastLaunch is nil for a box that only tasks, or an earlier release, have launched.
	LastLaunch *LastLaunch `json:"last_launch,omitempty"`
	// WorktreeFolder holds the box's worktree, if --worktree-dir has put that outside the checkout.
	WorktreeFolder string `json:"worktree_folder,omitempty"`
	// Origin is set if agentbox has made the box's branch. It is written before the branch is, so that a kill cannot lose it.
	Origin *Origin `json:"origin,omitempty"`
	// Unchecked is when a session began whose files could not be checked for hazards, as the workspace had gone.
	Unchecked time.Time `json:"unchecked,omitzero"`
	// Container is nil when the box is known to have none.
	Container *Container `json:"container,omitempty"`
	// Session is nil once the last session's end has been dealt with.
	Session *Session `json:"session,omitempty"`
	// ExitStatus is that of the last session, if it is known.
	ExitStatus *int `json:"exit_status,omitempty"`
	// Forwarded names the host variables of the last session.
	Forwarded []string `json:"forwarded,omitempty"`
	// Mountpoints were made in the workspace for mounts, and go when the container does.
	Mountpoints []string `json:"mountpoints,omitempty"`
	// Owned has an entry for each engine on which the box has more than its container.
	Owned []Owned `json:"owned,omitempty"`
	// Stage is set for a staged box.
	Stage *Stage `json:"stage,omitempty"`
	// Job is the last attempt at a task that ran in the box.
	Job *Job `json:"job,omitempty"`
	// Import is set for an imported box.
	Import *Import `json:"import,omitempty"`
}

// Origin is where a branch was made.
type Origin struct {
	Commit string `json:"commit"`
	// Parent is the reference that led to the commit, or "".
	Parent string `json:"parent,omitempty"`
}

// LastLaunch is how the user last launched a box, for returning to it.
type LastLaunch struct {
	// Flags are those from the command line and from variables.
	Flags []string `json:"flags"`
	// Variables are the flags that variables gave, also those that the command line overrode.
	Variables []string `json:"variables,omitempty"`
	// Unstored names the variables that --env gave a value, which may be secret.
	Unstored []string `json:"unstored,omitempty"`
	// Dir is the folder of the launch, from the project's root if it lies in that.
	Dir string `json:"dir,omitempty"`
}

// Owned names the services, networks and volumes that go when the box does. Some may not exist.
type Owned struct {
	Engine     string   `json:"engine"`
	Containers []string `json:"containers,omitempty"`
	Networks   []string `json:"networks,omitempty"`
	Volumes    []string `json:"volumes,omitempty"`
	// Images are those that the services last used.
	Images []string `json:"images,omitempty"`
	// Running is true while the services may be running.
	Running bool `json:"running,omitempty"`
}

// OwnedHere returns the entry of Owned for the box's present engine, and adds one if there is none.
func (r *Record) OwnedHere() *Owned {
	at := slices.IndexFunc(r.Owned, func(owned Owned) bool { return owned.Engine == r.Engine })
	if at < 0 {
		at = len(r.Owned)
		r.Owned = append(r.Owned, Owned{Engine: r.Engine})
	}
	return &r.Owned[at]
}

// Container is what was fixed when the box's container was made.
type Container struct {
	Name     string `json:"name"`
	Image    string `json:"image"`
	Keep     bool   `json:"keep"`
	Terminal bool   `json:"terminal"`
	// MadeFor is the workspace that the container mounts. It is empty unless the box has moved since.
	MadeFor string `json:"made_for,omitempty"`
	// Install is the agent installation that the container mounts.
	Install  string    `json:"install,omitempty"`
	Settings []Setting `json:"settings"`
	// Targets are the container's mount points in the home folder.
	Targets []string `json:"targets"`
	// Extras are the mounts of the user's set-up for the agent, which Targets leaves out. A later session can do without them.
	Extras []Mount `json:"extras,omitempty"`
	// Writable are the real paths of the user's folders that the container can write.
	Writable []string `json:"writable,omitempty"`
	// Covered are the paths in the workspace that the container cannot write, because something is mounted there.
	Covered []string `json:"covered"`
	// Gateway is true if the container has no network but the gateway.
	Gateway bool `json:"gateway,omitempty"`
	// Link is the link.Version of the guest that the container mounts, or 0.
	Link int `json:"link,omitempty"`
	// OwnNetwork is true if the container has a network of its own in place of the host's, because its engine is in a VM.
	OwnNetwork bool `json:"own_network,omitempty"`
	// Sudo is true if the box's user can become root.
	Sudo bool `json:"sudo,omitempty"`
	// SafeAgent holds the agent's folders of a safe box.
	SafeAgent string `json:"safe_agent,omitempty"`
	// Remote is set if the container is on another machine.
	Remote *Remote `json:"remote,omitempty"`
	// Services are the containers to start before this container, in that order.
	Services []string `json:"services,omitempty"`

	// Devcontainer is the path of the configuration that the container was made from. The fields below are set only with it.
	Devcontainer string `json:"devcontainer,omitempty"`
	// StaysStopped is true if the container is kept for what its create-time commands did, and so stays stopped between sessions.
	StaysStopped bool `json:"rests,omitempty"`
	// Fingerprint is a hash of that configuration, and Granted identifies what the user allowed it.
	Fingerprint string   `json:"fingerprint,omitempty"`
	Granted     []string `json:"granted,omitempty"`
	// Facts are the facts of the container's image.
	Facts json.RawMessage `json:"facts,omitempty"`
	// Direct are the paths in the workspace that the container's mounts use. No link may lie on them.
	Direct []string `json:"direct,omitempty"`
}

// Mount is a real path of the host, and its place in a container.
type Mount struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

// Session is one run of the box's agent.
type Session struct {
	Run   string    `json:"run"`
	Began time.Time `json:"began"`
	// Main is true if the session is the container's main process, which outlives the launcher.
	Main     bool      `json:"main"`
	Settings []Setting `json:"settings"`
	// Shell is true if the session is a shell that reads commands from its terminal.
	Shell bool `json:"shell,omitempty"`
	// Purpose is Errand, one of those of an imported box, or empty.
	Purpose string `json:"purpose,omitempty"`
}

// Errand is the purpose of a session that runs a command of agentbox's own. It gets no summary, and leaves the last exit status.
const Errand = "errand"

// Setting is a choice that a second launch must share to join the box.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
