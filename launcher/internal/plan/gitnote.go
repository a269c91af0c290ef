package plan

import (
	"fmt"
	"path"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/state"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
)

// noteFolder is in the inbox, and holds the note on git for an agent that reads it from a file.
const noteFolder = "note"

// gitAbilities is what a box's git can do.
type gitAbilities struct {
	history boxgit.History
	// hasBase is true for a branch that was made from another, whose newer commits `agentbox sync` brings.
	hasBase       bool
	pushes, hooks bool
}

// giveGitNote tells the agent what its git can and cannot do, and returns the agent's arguments with those that this takes.
// A staged box gets no note, since its git is thrown away.
func (p *planner) giveGitNote(arguments []string) []string {
	s := p.spec
	hasGit := s.History != boxgit.NoGit && len(p.observed.Snapshot.Places) > 0 && s.Box.Kind != state.Staged
	if !hasGit || !s.Agent.TakesNote {
		return arguments
	}
	abilities := gitAbilities{
		history: s.History, hasBase: s.Box.Kind == state.Worktree, hooks: s.Hooks,
		pushes: s.Network != nil && s.Network.Gate != nil && s.Network.Gate.Push && !isRemote(p.observed),
	}
	given := s.Agent.Note.Give(abilities.note(), arguments, path.Join(mailbox.Inbox, noteFolder))
	p.plan.Env = append(p.plan.Env, given.Env...)
	if given.File != "" {
		file := session.InboxFile{Name: path.Join(noteFolder, given.File), Content: given.Content}
		p.agentOperations = append(p.agentOperations, session.WriteFiles{Remove: []string{noteFolder}, Files: []session.InboxFile{file}})
	}
	return given.Args
}

// note has no name from the repository in it, so that nobody can instruct the agent by naming a branch.
func (g gitAbilities) note() string {
	lines := []string{
		"You work in an agentbox container, which has a git repository of its own.",
		"Commit on the current branch. Your commits reach the user's repository by themselves.",
		"You may amend or rebase your own commits, but never one that came from the user's repository.",
		g.historyLine(),
	}
	if g.hasBase {
		lines = append(lines,
			"If `git branch -a` lists the base branch, such as main, then `git diff main` and `git log main..` show this branch's work.",
			"You cannot fetch or pull. For newer commits of the base branch, the user runs `agentbox sync` outside the container.")
	} else {
		lines = append(lines, "You cannot fetch or pull, and you do not have the user's other branches.")
	}
	if g.pushes {
		lines = append(lines, "If `git remote` lists a remote, `git push` asks the user for approval. It works for the current branch only.")
	} else {
		lines = append(lines, "No remote is set up, so leave pushing to the user.")
	}
	if g.hooks {
		lines = append(lines, "The project's commit hooks run when you commit. Fix what they report, and do not bypass them.")
	} else {
		lines = append(lines, "The project's commit hooks are not set up for you, so do not count on them to check a commit.")
	}
	return strings.Join(lines, "\n- ")
}

func (g gitAbilities) historyLine() string {
	const missing = ", so `git log` and `git blame` may not show older work."
	switch g.history {
	case boxgit.AllHistory:
		return "You have the branch's whole history."
	case 0:
		return "The history begins at the commit from which the container started" + missing
	}
	return fmt.Sprintf("The history begins with the last %s generations of commits from before the container started%s", g.history, missing)
}
