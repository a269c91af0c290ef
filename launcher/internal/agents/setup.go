package agents

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
)

// UsersSetup is what a box needs of the user's set-up for an agent, beyond the agent's own folders.
type UsersSetup struct {
	Items []Item
	// Commands are those that the agent runs by itself, such as hooks.
	Commands []Command
	// LocalGuards are the files in the user's checkout that protect the user, and that a worktree may lack.
	LocalGuards []string
	// Warnings name what the box does not get.
	Warnings []string
	// newMarks are for the links that this launch is the first to know as the user's.
	newMarks []string
}

// Item is a file or folder of the user's that a box gets read-only.
type Item struct {
	// Origin is the link or the file that asks for it, and Source is its real path.
	Origin, Source string
	// Place is where the agent looks for it in the box. It is absolute, or relative to the box's home.
	Place string
	// Copy is nil if Source itself is to be mounted.
	Copy *Copy
}

// Command is a line for a shell in the agent's settings.
type Command struct {
	// Setting names its file and key.
	Setting, Line string
}

// setupReader follows only the user's own links.
type setupReader struct {
	UsersSetup
	dirs    config.Dirs
	agent   agent.Agent
	project string
	private func() privatePaths
	// doubtful are the links that a box may have planted.
	doubtful []string
	searched int
}

func newSetupReader(dirs config.Dirs, of agent.Agent, id state.Identity) *setupReader {
	private := sync.OnceValue(func() privatePaths { return newPrivatePaths(dirs, id.Repository) })
	return &setupReader{dirs: dirs, agent: of, project: id.Project, private: private}
}

// ReadSharedSetup is for a box that shares the user's agent folders.
func ReadSharedSetup(dirs config.Dirs, of agent.Agent, id state.Identity) UsersSetup {
	r := newSetupReader(dirs, of, id)
	for _, folder := range of.Folders {
		dir := disk.Real(folder.OnHost(dirs.Home))
		r.searchFolder(dir, folder)
		r.readCommands(dir, folder)
		r.readDenyRules(dir, folder)
	}
	for _, name := range of.Reads {
		if target, found := r.follow(disk.Real(dirs.Home), name); found {
			r.addItem(filepath.Join(dirs.Home, name), target, name, searchDepth)
		}
	}
	r.findLocalGuards()
	return r.result()
}

// ReadRules is for a box with agent folders of its own. It gets copies of the user's instructions and deny rules.
func ReadRules(dirs config.Dirs, of agent.Agent, id state.Identity) UsersSetup {
	r := newSetupReader(dirs, of, id)
	for _, folder := range of.Folders {
		dir := disk.Real(folder.OnHost(dirs.Home))
		r.copyInstructions(dir, folder)
		if rules := r.readDenyRules(dir, folder); rules != nil {
			r.Items = append(r.Items, *rules)
		}
		r.warnOfGuards(dir, folder)
	}
	r.findLocalGuards()
	return r.result()
}

// ReadKeyFile is for a file of credentials that the user's environment names. The box gets it at the same path, if it exists.
func ReadKeyFile(dirs config.Dirs, path string) UsersSetup {
	r := &setupReader{dirs: dirs}
	target, links, err := resolve("/", path)
	info, statErr := os.Lstat(target)
	if !filepath.IsAbs(path) || err != nil || statErr != nil || !info.Mode().IsRegular() {
		return UsersSetup{}
	}
	if r.areUsers(links, target) {
		r.addItem(path, target, filepath.Clean(path), 0)
	}
	return r.result()
}

// Add joins another part to the set-up.
func (s *UsersSetup) Add(more UsersSetup) {
	s.Items = append(s.Items, more.Items...)
	s.Warnings = append(s.Warnings, more.Warnings...)
	s.newMarks = append(s.newMarks, more.newMarks...)
}

func (r *setupReader) result() UsersSetup {
	if len(r.doubtful) > 0 {
		r.warn("if you made %s yourself, run `agentbox config trust-link %s`", itOrThem(len(r.doubtful)), ui.Quote(r.doubtful...))
	}
	return r.UsersSetup
}

func itOrThem(links int) string {
	if links == 1 {
		return "that link"
	}
	return "those links"
}

// CheckKeptExtras refuses a kept container whose next start would mount something else than it was made with.
func CheckKeptExtras(record *state.Record, files layout.Files) error {
	for _, extra := range record.Container.Extras {
		if files.Missing(extra.Source) || files.Real(extra.Source) != extra.Source {
			return ui.Fail("box %s mounts %s, which has gone or is behind a link now", record.Name, extra.Source).Hint(box.RebuildHint)
		}
	}
	return nil
}

// RememberLinks is the operation that notes which links are the user's, before the box can add any.
type RememberLinks struct {
	apply.HostOnly
	Setup UsersSetup
}

func (RememberLinks) Describe() []string { return nil }

func (r RememberLinks) Apply(context.Context, *apply.Target) error {
	return writeMarks(r.Setup.newMarks)
}
