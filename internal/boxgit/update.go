package boxgit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// This file brings a private git dir up to date with the host. The host cannot write there, so it leaves a sync file for git.sh.

// Update is a change that git.sh is to make once.
type Update struct {
	// ID is what git.sh writes to updatedFile when it has made the change.
	ID string `json:"id"`
	// Tags is true if the box has been given new ones.
	Tags bool `json:"tags,omitempty"`
	// Reset ends any merge or rebase, and puts the box back on its branch with nothing staged.
	Reset bool `json:"reset,omitempty"`
}

const updatedFile = "agentbox-updated"

// renewUpdate returns the update to which a change is to be added.
func (p *Private) renewUpdate() *Update {
	if p.Update == nil {
		p.Update = &Update{}
	}
	p.Update.ID = disk.RandomName()
	return p.Update
}

// forgetTakenUpdate comes before anything reads or adds to the update.
func (b *Box) forgetTakenUpdate(repo *Repo) {
	if repo.Private == nil || repo.Private.Update == nil {
		return
	}
	if taken, _ := disk.ReadUntrusted(PrivateDir(b.folder, repo.Place), updatedFile, 64); strings.TrimSpace(string(taken)) == repo.Private.Update.ID {
		repo.Private.Update = nil
	}
}

// OperationInBox returns the merge, rebase or pick that the box's git has left unfinished, or "".
func (b *Box) OperationInBox(repo *Repo) git.Operation {
	b.forgetTakenUpdate(repo)
	if private := repo.Private; private == nil || private.Update != nil && private.Update.Reset {
		return ""
	}
	return git.OperationIn(PrivateDir(b.folder, repo.Place))
}

// follow gives the box what it lacks of the host's tip, and makes that the agreed one.
func (b *Box) follow(ctx context.Context, repo *Repo, tip string, history History, inPlace bool) error {
	private := repo.Private
	b.forgetTakenUpdate(repo)
	if tip != "" && (tip != repo.Agreed || history > private.History) {
		g, err := b.newCommits(ctx, repo, tip, history, inPlace)
		if err == nil {
			err = b.copyToStore(ctx, repo, g, nil, tip)
		}
		if err != nil {
			return err
		}
		private.TriedBase = private.TriedBase && history == private.History
		private.History = history
	}
	if tip != repo.Agreed && tip != private.Tip {
		private.Floor = tip
		private.Known = union(private.Known, []string{tip})
	}
	if !private.TriedBase && len(private.Bases) == 0 {
		base := nonEmpty(b.sharedWithBase(ctx, repo, tip))
		if lacking, err := b.lacking(ctx, repo, base); err == nil && len(lacking) < len(base) {
			b.nameBase(repo, base[0])
		}
	}
	private.TriedBase = true
	return b.pin(ctx, repo, tip)
}

// newCommits picks what a box gets when the host's branch has moved to tip.
func (b *Box) newCommits(ctx context.Context, repo *Repo, tip string, history History, inPlace bool) (g commitSet, err error) {
	linked := false
	// What the user commits in their own checkout is the project's history, not the box's.
	if !inPlace {
		g, linked, err = b.since(ctx, repo, repo.Agreed, tip)
	}
	if !inPlace && err == nil && !linked && tip != repo.namedBase().ID && b.sharedWithBase(ctx, repo, tip) == repo.namedBase().ID {
		g, linked, err = b.since(ctx, repo, repo.namedBase().ID, tip) // the user has rewritten some of the branch's own commits
	}
	if err != nil || linked && history == 0 {
		return g, err
	}
	deep, err := b.generations(ctx, repo, tip, history)
	return combine(g, deep), err
}

// Offer is Prepare for a session that is running. It gives the box the commits that the user has made on its branch since the last
// call, unless both sides have moved. It reports whether git.sh has anything to do. Collect first, and call EndOffer afterwards.
func (b *Box) Offer(ctx context.Context, inPlace bool) (offered bool, err error) {
	for _, repo := range b.checkouts() {
		if repo.Private == nil || repo.Private.Broken || b.Workdir == "" {
			continue
		}
		tip, err := b.tip(ctx, repo)
		if err != nil {
			return false, err
		}
		head, _ := b.head(ctx, repo)
		isFollowed := head == repo.Ref && tip != "" && b.OperationInBox(repo) == "" && b.Operation(ctx, repo.Place) == ""
		if !isFollowed || tip == repo.Agreed && repo.Private.Update == nil || b.hasRaced(ctx, repo, tip) {
			continue
		}
		if inPlace && tip != repo.Agreed {
			repo.Base = tip
		}
		if err := b.follow(ctx, repo, tip, repo.Private.History, inPlace); err != nil {
			return false, err
		}
		if err := b.writeSync(ctx, repo, true); err != nil {
			return false, err
		}
		offered = true
	}
	return offered, b.Save()
}

// hasRaced is true if the box works on commits that were set aside. Only its next session leaves those.
func (b *Box) hasRaced(ctx context.Context, repo *Repo, hostTip string) bool {
	private := repo.Private
	isReset := private.Update != nil && private.Update.Reset
	return !isReset && private.Tip != "" && private.Tip != repo.Agreed && !b.objects(repo).IsAncestor(ctx, private.Tip, hostTip)
}

// EndOffer removes the sync files, so that no later command applies them again.
func (b *Box) EndOffer() {
	for _, repo := range b.Repos {
		_ = b.replaceSyncFile(repo, "")
	}
}

// writeSync leaves the variables with which git.sh updates the private git dir, if there is anything to do. In a live box, the branch
// is moved only if it is still where the box has last reported it.
func (b *Box) writeSync(ctx context.Context, repo *Repo, live bool) error {
	private, tip := repo.Private, repo.Agreed
	var variables strings.Builder
	if tip != private.Tip || len(private.Deepened) > 0 || private.Update != nil {
		behind := ""
		if private.Update != nil && private.Update.Reset || b.objects(repo).IsAncestor(ctx, private.Tip, tip) {
			behind = private.Tip
		}
		fmt.Fprintf(&variables, "ref=%s tip=%s behind=%s shallow=(%s) deepened=(%s)\n",
			ui.Quote(repo.Ref), tip, behind, strings.Join(private.Shallow, " "), strings.Join(private.Deepened, " "))
		if live {
			fmt.Fprintf(&variables, "live=on expected=%s\n", private.Tip)
		}
		variables.WriteString(b.updateVariables(repo))
	}
	if skipped := skipWorktreePathspecs(private.Hidden, private.Filters); variables.Len() > 0 || len(skipped) > 0 {
		fmt.Fprintf(&variables, "tree=%s untouchable=(%s)\n", ui.Quote(filepath.Join(b.Workdir, repo.Path)), ui.Quote(skipped...))
	}
	return errors.Join(b.replaceSyncFile(repo, variables.String()), b.writeKnown(repo))
}

func (b *Box) updateVariables(repo *Repo) string {
	update, base := repo.Private.Update, repo.namedBase()
	if update == nil {
		return ""
	}
	given := lists.Map(repo.Private.Bases, func(name Name) string { return name.ID })
	variables := fmt.Sprintf("update=%s base_ref=%s base=%s given_bases='%s'\n", update.ID, ui.QuotePOSIX(base.Ref), base.ID, strings.Join(given, " "))
	if update.Reset {
		variables += "reset=on\n"
	}
	if update.Tags {
		variables += "tags=" + ui.QuotePOSIX(formatNames(b.givenTags(repo))) + "\n"
	}
	return variables
}

// skipWorktreePathspecs matches the files that the box's git must leave alone: the hidden ones, and those that need a filter of the host.
func skipWorktreePathspecs(hidden, filters []string) (pathspecs []string) {
	for _, name := range hidden {
		pathspecs = append(pathspecs, ":(literal)"+name)
	}
	for _, filter := range filters {
		pathspecs = append(pathspecs, ":(attr:filter="+filter+")")
	}
	return pathspecs
}

// replaceSyncFile names the file after its content, because a VM's file sharing can go on
// serving the old content of a name that it has seen.
func (b *Box) replaceSyncFile(repo *Repo, variables string) error {
	current := b.store(repo, "sync."+disk.HashName(variables))
	for _, file := range disk.List(b.store(repo)) {
		if strings.HasPrefix(filepath.Base(file), "sync") && file != current {
			if err := os.Remove(file); err != nil {
				return err
			}
		}
	}
	if variables == "" {
		return nil
	}
	return disk.WriteIfChanged(current, []byte(variables))
}
