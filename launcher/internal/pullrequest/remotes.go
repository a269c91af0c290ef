package pullrequest

import (
	"cmp"
	"context"
	"slices"

	"agentbox/internal/forge"
	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// remote is one of the repository's remotes. Its Repository is empty if its address is not that of a forge.
type remote struct {
	forge.Repository
	name, address string
}

// trackingRef is where the repository keeps a branch of the remote.
func (r remote) trackingRef(branch string) string { return git.Remotes + r.name + "/" + branch }

// remotes is what the user's repository says of its remotes.
type remotes struct {
	all    []remote
	config git.Config
	// gitDir is the repository's, for hints.
	gitDir string
}

// forgeSetting is the setting of git by which the user says what a host of their own runs.
func forgeSetting(host string) string { return "agentbox." + host + ".forge" }

func (h Handler) gitIn(gitDir string) git.Git {
	return git.InCheckout(h.Host.Runner, gitDir, gitDir).WithEnv("GIT_TERMINAL_PROMPT=0")
}

func (h Handler) readRemotes(ctx context.Context, gitDir string) (r remotes, err error) {
	r.gitDir = gitDir
	if r.config, err = h.gitIn(gitDir).Config(ctx); err != nil {
		return r, err
	}
	for _, name := range r.config.Subsections("remote", "url") {
		one := remote{name: name}
		// The address as written may be a short form that url.*.insteadOf expands, or the forge for which that names a mirror.
		expanded, _ := h.gitIn(gitDir).Output(ctx, "remote", "get-url", "--", name)
		for _, address := range slices.Compact([]string{expanded, r.config.Get("remote." + name + ".url")}) {
			repository, ok := forge.Identify(ctx, h.Host.Runner, address)
			repository.Kind = cmp.Or(repository.Kind, forge.Kind(r.config.Get(forgeSetting(repository.Host))))
			if ok && (one.Host == "" || one.Kind == "" && repository.Kind != "") {
				one.Repository, one.address = repository, address
			}
		}
		r.all = append(r.all, one)
	}
	if len(r.all) == 0 {
		return r, ui.Fail("the repository has no remote").Hint("add one with git remote add origin URL")
	}
	return r, nil
}

func (r remotes) find(matches func(remote) bool) *remote {
	if at := slices.IndexFunc(r.all, matches); at >= 0 {
		return &r.all[at]
	}
	return nil
}

func (r remotes) named(name string) *remote {
	return r.find(func(one remote) bool { return one.name == name })
}

// of returns the remote for a repository, or nil.
func (r remotes) of(repository forge.Repository) *remote {
	return r.find(func(one remote) bool { return one.Is(repository) })
}

// pushRemote returns the chosen remote or else the one to which git would push a branch. Branch may be empty.
func (r remotes) pushRemote(chosen, branch string) (*remote, error) {
	if chosen != "" && r.named(chosen) == nil {
		return nil, ui.Usage("the repository has no remote %s", chosen).Hint("`%s` lists them", r.gitCommand("remote", "-v"))
	}
	found := cmp.Or(r.named(chosen), r.named(r.config.Get("branch."+branch+".pushremote")), r.named(r.config.Get("remote.pushdefault")),
		r.named(r.config.Get("branch."+branch+".remote")), r.named("origin"))
	if found == nil && len(r.all) > 1 {
		return nil, ui.Fail("the repository has several remotes, and none is origin").
			Hint("choose one, as in `%s`", r.gitCommand("config", "remote.pushDefault", r.all[0].name))
	}
	found = cmp.Or(found, &r.all[0])
	switch {
	case found.Host == "":
		return nil, ui.Fail("remote %s is not on GitHub or GitLab", found.name).Hint("`%s` shows its address", r.gitCommand("remote", "-v"))
	case found.Kind != forge.GitHub && found.Kind != forge.GitLab:
		say := func(kind forge.Kind) string {
			return ui.Quote("git", "config", "--global", forgeSetting(found.Host), string(kind))
		}
		return nil, ui.Fail("agentbox cannot tell whether %s runs GitHub or GitLab", found.Host).
			Hint("run `%s` or `%s`", say(forge.GitHub), say(forge.GitLab))
	}
	return found, nil
}

// target returns the remote that takes requests from own: the one that `gh repo set-default` has marked, or upstream, or own itself.
func (r remotes) target(own *remote) *remote {
	marked := r.find(func(one remote) bool {
		return one.Host == own.Host && r.config.Get("remote."+one.name+".gh-resolved") == "base"
	})
	upstream := r.find(func(one remote) bool { return one.Host == own.Host && one.name == "upstream" })
	return cmp.Or(marked, upstream, own)
}

func (r remotes) gitCommand(args ...string) string {
	return ui.Quote(append([]string{"git", "-C", r.gitDir}, args...)...)
}
