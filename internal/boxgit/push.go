package boxgit

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/git"
	"agentbox/internal/link"
)

// remotes lists the host's remotes whose names have only letters, digits, dashes and underscores.
func remotes(host git.Config) (names []string) {
	for _, name := range host.Subsections("remote", "url") {
		if name != "" && name[0] != '-' && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_") == "" {
			names = append(names, name)
		}
	}
	return names
}

// putRemotes gives the box the names of the host's remotes. Their addresses, which may hold a password, stay outside.
func putRemotes(host git.Config, put func(key, value string)) {
	names := remotes(host)
	for _, name := range names {
		put("remote."+name+".url", link.PushScheme+"::"+name)
		put("remote."+name+".fetch", "+refs/heads/*:refs/remotes/"+name+"/*")
		// The host sends Git LFS files too. The box's own LFS hook would fail the push, so it is pointed at the private git dir.
		put("remote."+name+".lfspushurl", "file://"+BoxDirs+"/"+Place{Path: "."}.Key())
	}
	if usual := host.Get("remote.pushdefault"); slices.Contains(names, usual) {
		put("remote.pushdefault", usual)
	} else if len(names) == 1 {
		put("remote.pushdefault", names[0])
	}
	put("push.default", "current")
	put("lfs.allowincompletepush", "true") // the box lacks the files of older commits
}

// Forbidden is a push that the user is not even asked about.
type Forbidden string

func (f Forbidden) Error() string { return string(f) }

// Push is a push that is ready to run. It names a commit, so nothing that the box does from now on changes it.
type Push struct {
	// Args are the arguments for git.
	Args []string
	URLs []string
	// Subjects are those of the commits that the remote is not known to have, the newest first.
	Subjects []string
	// Replaces is the remote's tip if a publication rewrites that, and else "".
	Replaces string

	git            git.Git
	remote, commit string
	// lfs is nil without Git LFS, and else the text of .lfsconfig from before the box's work.
	lfs *string
}

// MayPush makes the checks of a push that need none of the box's commits.
func (b *Box) MayPush(ctx context.Context, request link.Push) error {
	repo := b.Main()
	if repo == nil || repo.Ref == detached {
		return Forbidden("the box has no branch of its own to push")
	}
	switch host, err := b.config(ctx, repo); {
	case err != nil:
		return err
	case !slices.Contains(remotes(host), request.Remote):
		return Forbidden(fmt.Sprintf("the project has no remote %.40q", request.Remote))
	case request.Ref != repo.Ref:
		return Forbidden("a box can push only its own branch, " + repo.Branch())
	case !git.IsObjectID(request.Commit):
		return Forbidden("a box cannot delete a branch on a remote")
	}
	return nil
}

// PlanPush prepares a push that MayPush has allowed. Collect the box's commits first.
func (b *Box) PlanPush(ctx context.Context, request link.Push) (Push, error) {
	repo := b.Main()
	tip, err := b.tip(ctx, repo)
	if err != nil {
		return Push{}, err
	}
	if !b.objects(repo).IsAncestor(ctx, request.Commit, tip) {
		return Push{}, Forbidden(fmt.Sprintf(
			"commit %s is not on the host's branch %s, which may have diverged from the box's branch", git.ShortID(request.Commit), repo.Branch()))
	}
	p, urlErr := b.newPush(ctx, request.Remote, request.Commit)
	p.Args = []string{"push", request.Remote, request.Commit + ":" + repo.Ref}
	if request.Force { // the lease keeps it from overwriting commits that the host has not seen
		p.Args = slices.Insert(p.Args, 1, "--force-with-lease="+repo.Ref)
	}
	p.Subjects, err = p.git.Lines(ctx, nil, "rev-list", "--no-commit-header", "--format=%h %s",
		request.Commit, "--not", "--remotes="+request.Remote, "--")
	return p, errors.Join(urlErr, err)
}

// newPush returns a push that lacks its Args and Subjects. Remote is a remote's name, or a URL.
func (b *Box) newPush(ctx context.Context, remote, commit string) (p Push, err error) {
	repo := b.Main()
	p = Push{git: b.objects(repo).WithEnv("GIT_TERMINAL_PROMPT=0"), remote: remote, commit: commit}
	addresses := []string{remote}
	if !strings.Contains(remote, "://") {
		addresses, err = p.git.Lines(ctx, nil, "remote", "get-url", "--push", "--all", remote)
		p.git = p.git.With("-c", "remote."+remote+".mirror=false")
	}
	for _, address := range addresses {
		if parsed, err := url.Parse(address); err == nil && strings.HasPrefix(parsed.Scheme, "http") {
			parsed.User = nil
			address = parsed.String()
		} else if !strings.Contains(address, ":") && !filepath.IsAbs(address) {
			// A relative path starts at the main checkout, but this git runs in the git dir.
			p.git = p.git.With("-c", "url."+filepath.Join(filepath.Dir(repo.CommonDir), address)+".insteadOf="+address)
		}
		p.URLs = append(p.URLs, address)
	}
	p.git = p.git.With("-c", "push.followTags=false", "-c", "push.recurseSubmodules=no")
	if UsesLFS(repo.CommonDir) {
		p.lfs = new("")
		if repo.Base != "" {
			*p.lfs, _ = p.git.Output(ctx, "cat-file", "blob", repo.Base+":.lfsconfig")
		}
	}
	return p, err
}

// Run pushes, and returns what the remote has said, such as where to open a pull request.
func (p Push) Run(ctx context.Context) (said string, err error) {
	if p.lfs != nil {
		if err := p.sendLFS(ctx); err != nil {
			return "", fmt.Errorf("the host cannot send the Git LFS files: %w", err)
		}
	}
	output, err := p.git.Transcript(ctx, p.Args...)
	var kept, failures []string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "remote: "):
			kept = append(kept, line)
		case strings.HasPrefix(line, "!"), strings.HasPrefix(line, "fatal: "), strings.HasPrefix(line, "ssh: "), strings.Contains(line, "denied"):
			failures = append(failures, line)
		}
	}
	if err != nil {
		err = fmt.Errorf("the host's push has failed: %w", errors.Join(errors.New(strings.Join(failures, "; ")), context.Cause(ctx)))
	}
	return strings.Join(kept, "\n"), err
}

// sendLFS does the job of git-lfs's pre-push hook. Git-lfs reads its server's address from the checkout,
// so it is given a temporary checkout that the box has not written.
func (p Push) sendLFS(ctx context.Context) error {
	tree, err := os.MkdirTemp("", "agentbox-lfs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tree)
	if err := os.WriteFile(filepath.Join(tree, ".lfsconfig"), []byte(*p.lfs+"\n"), 0o600); err != nil {
		return err
	}
	return p.git.At(tree).With("--work-tree="+tree).Run(ctx, "lfs", "push", p.remote, p.commit)
}
