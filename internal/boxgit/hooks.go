package boxgit

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// This file has a box's git run the commit hooks that the project keeps in its tree. The host never runs them.

//go:embed hooks.sh
var hookDispatcher string

// commitHooks are the names under which a store has hookDispatcher.
var commitHooks = []string{"pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit"}

// putHooks writes the dispatcher to the store, and adds the settings that make the box's git run it.
func (b *Box) putHooks(repo *Repo, host git.Config, put func(key, value string)) error {
	put("core.hookspath", boxStores+"/"+repo.Key()+"/hooks")
	// An absolute path may lead into the user's own checkout, which has the same folders as the box's.
	if folder := hooksInTree(host, b.dir(repo), filepath.Dir(repo.CommonDir)); folder != "" {
		put("agentbox.hookspath", folder)
	}
	var errs []error
	for _, name := range commitHooks {
		file := b.store(repo, "hooks", name)
		if existing, _ := os.ReadFile(file); string(existing) != hookDispatcher {
			errs = append(errs, disk.Write(file, []byte(hookDispatcher), 0o700))
		}
	}
	return errors.Join(errs...)
}

// hooksInTree returns core.hooksPath as seen from the top of one of the checkouts. It returns "" for a folder outside
// them or in .git, whose hooks are the user's and not the project's.
func hooksInTree(host git.Config, checkouts ...string) string {
	folder := host.Get("core.hookspath")
	for _, checkout := range checkouts {
		if within, inside := disk.Within(checkout, folder); inside && filepath.IsAbs(folder) {
			folder = within
		}
	}
	if !filepath.IsLocal(folder) || folder[0] == '~' || disk.IsWithin(".git", filepath.Clean(folder)) {
		return ""
	}
	return filepath.Clean(folder)
}

// HasHooks reports whether a checkout has hooks in one of the places in which hooks.sh looks.
func HasHooks(ctx context.Context, g git.Git, checkout string) bool {
	places := []string{".husky", ".githooks", ".pre-commit-config.yaml"}
	for _, name := range []string{"lefthook", ".lefthook", ".config/lefthook"} {
		places = append(places, name+".yml", name+".yaml", name+".toml", name+".json", name+".jsonc")
	}
	host, _ := g.Config(ctx) // a folder outside git has no settings
	if folder := hooksInTree(host, checkout); folder != "" {
		places = append(places, folder)
	}
	return slices.ContainsFunc(places, func(place string) bool { return disk.Exists(filepath.Join(checkout, place)) })
}
