package boxgit

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/link"
	"agentbox/internal/proc"
	"agentbox/internal/state"
)

var someID = strings.Repeat("a1", 20)

// FuzzReport checks that whatever names a box reports, the host changes only references in that box's own folder.
func FuzzReport(f *testing.F) {
	f.Add(someID + " HEAD\n" + someID + " refs/heads/../../heads/main\n" + someID + " refs/tags/v1 " + someID + "\x00delete\nend\n")
	f.Add(someID + " refs/tags/" + strings.Repeat("é.lock", 99) + "\n" + strings.Repeat("b", 64) + " stash\nend")
	f.Add("--all HEAD\nend\n")
	f.Add("broken\n" + someID + "\n")
	allowed := regexp.MustCompile(`^(delete refs/agentbox/work/\w[-\w]{0,90}|update refs/agentbox/work/\w[-\w]{0,90} [0-9a-f]{40,64})$`)
	b, repo := &Box{folder: state.Box{Dir: f.TempDir()}}, &Repo{Place: Place{Path: "."}}
	b.Prefix = "refs/agentbox/work/"
	f.Fuzz(func(t *testing.T, text string) {
		check(t, disk.Write(filepath.Join(b.folder.Outbox(), testRun+"."+repo.Key()+".refs"), []byte(text), 0o600))
		r, err := b.readReport(repo, testRun)
		if err != nil {
			return
		}
		changes := b.newTransaction(repo)
		for _, e := range r.entries {
			changes.keep(Branch, e.name, e.id, e.id)
			changes.keep(Tag, e.name, e.id, e.id)
		}
		for _, command := range changes.commands {
			if !allowed.MatchString(command) {
				t.Errorf("git would be told to %q", command)
			}
		}
	})
}

// FuzzPushRequest checks that the user is asked only about a push of the box's own branch to one of the project's remotes.
func FuzzPushRequest(f *testing.F) {
	f.Add("origin", "refs/heads/work", someID)
	f.Add("origin", "refs/heads/main", someID)
	f.Add("origin", "refs/heads/work", "")
	f.Add("--exec=x", "refs/heads/work", someID)
	f.Add("https://a.test/r", "refs/heads/work", "+"+someID[1:])
	dir := f.TempDir()
	script := "git init -q; git config remote.origin.url https://a.test/r; git config remote.--exec=x.url https://a.test/r"
	if out, err := exec.Command("sh", "-ec", `cd "$0"; `+script, dir).CombinedOutput(); err != nil {
		f.Fatalf("%v: %s", err, out)
	}
	b, err := Open(proc.Runner{}, state.Box{Dir: f.TempDir()}, dir)
	if err != nil {
		f.Fatal(err)
	}
	b.Repos = []*Repo{{Place: Place{Path: ".", GitDir: dir + "/.git", CommonDir: dir + "/.git"}, Ref: git.Heads + "work"}}
	objectID := regexp.MustCompile(`\A([0-9a-f]{40}|[0-9a-f]{64})\z`)
	f.Fuzz(func(t *testing.T, remote, ref, commit string) {
		err := b.MayPush(t.Context(), link.Push{Remote: remote, Ref: ref, Commit: commit})
		if isOwn := remote == "origin" && ref == "refs/heads/work" && objectID.MatchString(commit); isOwn != (err == nil) {
			t.Errorf("got %v", err)
		}
	})
}
