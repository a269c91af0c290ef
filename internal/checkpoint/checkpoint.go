// Package checkpoint saves states of a box's files where the box cannot reach them, and puts them back.
//
// A checkpoint names a commit, and has the exact bytes of each file that differs from that commit. So it costs what has changed.
// A running box can swap a folder for a link at any moment. No link is therefore followed here, and git never opens a file to save
// or restore it.
package checkpoint

import (
	"io/fs"
	"slices"
	"strconv"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/state"
)

// Reason is why a checkpoint was saved.
type Reason string

// The reasons.
const (
	SessionBegan Reason = "session began"
	SessionEnded Reason = "session ended"
	TurnBegan    Reason = "turn began"
	TurnEnded    Reason = "turn ended"
	FilesChanged Reason = "files changed"
	BeforeUndo   Reason = "before undo"
	AfterUndo    Reason = "after undo"
	BeforeSync   Reason = "before sync"
	Forked       Reason = "forked"
	BoxRemoved   Reason = "box removed"
)

// Checkpoint is one saved state of a workspace.
type Checkpoint struct {
	Version int       `json:"version"`
	Number  int       `json:"number"`
	Time    time.Time `json:"time"`
	Reason  Reason    `json:"reason"`
	// Prompt is the last one that the agent had taken. The box reports it, so it is not trusted.
	Prompt string `json:"prompt,omitempty"`
	// Branch is the one that the project's checkout was on, and Parent its base branch. Blocked are the paths that the box could not see.
	Branch  string   `json:"branch"`
	Parent  string   `json:"parent,omitempty"`
	Blocked []string `json:"blocked,omitempty"`
	// Checkouts are the project's, and then its submodules'.
	Checkouts []Checkout `json:"checkouts"`
	// Removed is set in the checkpoints that outlast a box that was removed by force.
	Removed *Removed `json:"removed,omitempty"`
	// StoreBytes is about how large the store was with this checkpoint in it.
	StoreBytes int64 `json:"store_bytes"`
}

// Removed is what it takes to make a removed box again.
type Removed struct {
	Record *state.Record `json:"record"`
	Origin boxgit.Origin `json:"origin"`
	Time   time.Time     `json:"time"`
}

// Checkout is the state of one repository's files.
type Checkout struct {
	// Path is the checkout's folder within the workspace.
	Path string `json:"path"`
	// Head is a commit, or "" before the first. Base is where the base branch's name pointed in the box, or "".
	Head string `json:"head"`
	Base string `json:"base,omitempty"`
	// Files are the paths that differ from Head, in order.
	Files []File `json:"files,omitempty"`
}

// File is a file or a link, the absence of one, or one that was left out.
type File struct {
	Name Name `json:"name"`
	Content
	// Stamp is the file's disk.Stamp, if any later write will change that. It spares the next checkpoint from reading the file.
	Stamp string `json:"stamp,omitempty"`
}

// Content is empty for a path that has no file.
type Content struct {
	// ID names the bytes as git would.
	ID   string      `json:"id,omitempty"`
	Mode fs.FileMode `json:"mode,omitempty"`
	// LeftOut says why the file was not saved.
	LeftOut string `json:"left_out,omitempty"`
}

// Name is a path within a checkout. It need not be UTF-8, so JSON gets it with Go's escapes.
type Name string

// MarshalText escapes the name.
func (n Name) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

// UnmarshalText is the reverse of MarshalText.
func (n *Name) UnmarshalText(text []byte) error {
	name, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = Name(name)
	return err
}

// SameState reports whether two checkpoints have the same commits and files.
func (c *Checkpoint) SameState(other *Checkpoint) bool {
	return slices.EqualFunc(c.Checkouts, other.Checkouts, func(a, b Checkout) bool {
		sameFiles := slices.EqualFunc(a.Files, b.Files, func(a, b File) bool { return a.Name == b.Name && a.Content == b.Content })
		return a.Path == b.Path && a.Head == b.Head && sameFiles
	})
}

// Main is the state of the project's own repository.
func (c *Checkpoint) Main() Checkout { return c.Checkouts[0] }

// checkout returns nil if the checkpoint, which may be nil, has none at that path.
func (c *Checkpoint) checkout(path string) *Checkout {
	if c == nil {
		return nil
	}
	if i := slices.IndexFunc(c.Checkouts, func(checkout Checkout) bool { return checkout.Path == path }); i >= 0 {
		return &c.Checkouts[i]
	}
	return nil
}

// LeftOut names each path that the checkpoint has not saved, with the reason. Ignored and blocked paths are not among them.
func (c *Checkpoint) LeftOut() (lines []string) {
	for _, checkout := range c.Checkouts {
		for _, file := range checkout.Files {
			if file.LeftOut != "" {
				lines = append(lines, checkout.inWorkspace(string(file.Name))+" ("+file.LeftOut+")")
			}
		}
	}
	return lines
}

func (c *Checkout) inWorkspace(name string) string {
	if c.Path == "." {
		return name
	}
	return c.Path + "/" + name
}

// byName takes a nil Checkout for one without files.
func (c *Checkout) byName() map[string]File {
	files := map[string]File{}
	if c != nil {
		for _, file := range c.Files {
			files[string(file.Name)] = file
		}
	}
	return files
}
