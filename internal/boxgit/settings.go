package boxgit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/textfile"
)

// inheritedSettings are the host's settings that decide whether a file counts as changed.
var inheritedSettings = []string{
	"core.autocrlf", "core.eol", "core.filemode", "core.ignorecase", "core.precomposeunicode", "core.symlinks",
	"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse", "sparse.expectfilesoutsideofpatterns",
}

// writeSettings writes the config and ignore list that the private git dir includes. They hold the
// host's settings at this launch; `git config` in the box overrides them.
func (b *Box) writeSettings(ctx context.Context, repo *Repo, setup Setup, result *Prepared) error {
	host, err := b.config(ctx, repo)
	if err != nil {
		return err
	}
	var text strings.Builder
	put := func(key, value string) { text.WriteString(git.ConfigLines(key, value)) }
	author, known := b.identity(ctx, repo, host, "author")
	committer, _ := b.identity(ctx, repo, host, "committer")
	put("user.name", author.name)
	put("user.email", author.email)
	if repo.Path == "." {
		if err := b.writeSystemSettings(repo, text.String()+aliases(host, setup)); err != nil {
			return err
		}
	}
	if committer != author {
		put("committer.name", committer.name)
		put("committer.email", committer.email)
	}
	for _, key := range inheritedSettings {
		if value, set := host.Lookup(key); set {
			put(key, value)
		}
	}
	put("core.excludesfile", boxStores+"/"+repo.Key()+"/exclude")
	put("core.checkstat", "minimal") // a VM's file sharing changes inode numbers
	put("commit.gpgsign", "false")
	put("tag.gpgsign", "false")
	// Amended and abandoned commits are collected through the reflog.
	put("core.logallrefupdates", "true")
	put("gc.auto", "0")
	put("gc.reflogexpire", "never")
	put("gc.reflogexpireunreachable", "never")
	put("maintenance.auto", "false")
	putFilters(repo, host, put)
	if setup.Hooks {
		if err := b.putHooks(repo, host, put); err != nil {
			return err
		}
	}
	if repo.Path == "." && setup.Pushes {
		putRemotes(host, put)
	}
	if repo.Path == "." && !known {
		result.Notes = append(result.Notes,
			"git has no user.name and user.email here, so commits in the box are by "+author.name+" <"+author.email+">")
	}
	if repo.Path == "." && host.Bool("commit.gpgsign") {
		result.Notes = append(result.Notes, "commits in the box are not signed, because the box does not get your signing key")
	}
	mounted := relativeTo(repo.Path, slices.Concat(setup.Hidden, setup.Mounted))
	return errors.Join(
		disk.WriteIfChanged(b.store(repo, "config"), []byte(text.String())),
		disk.WriteIfChanged(b.store(repo, "exclude"), []byte(excludes(repo, host, mounted))))
}

func putFilters(repo *Repo, host git.Config, put func(key, value string)) {
	if UsesLFS(repo.CommonDir) && host.Get("filter.lfs.clean") != "" {
		put("filter.lfs.clean", "git-lfs clean -- %f")
		put("filter.lfs.smudge", "git-lfs smudge -- %f")
		put("filter.lfs.process", "git-lfs filter-process")
		put("filter.lfs.required", "true")
	}
	for _, filter := range repo.Private.Filters {
		put("filter."+filter+".required", "true") // with no command: adding such a file fails
	}
}

func aliases(host git.Config, setup Setup) string {
	if !setup.Aliases {
		return ""
	}
	return host.Aliases()
}

// writeSystemSettings writes the settings that every repository in the box gets, also one that the agent makes.
// git.sh puts the file in the place of the image's system-wide one, which therefore comes first in it.
func (b *Box) writeSystemSettings(repo *Repo, settings string) error {
	images := git.ConfigLines("include.path", "/etc/gitconfig") + git.ConfigLines("include.path", "/usr/local/etc/gitconfig")
	return disk.WriteIfChanged(b.store(repo, "system-config"), []byte(images+settings))
}

type person struct{ name, email string }

// identity returns the author or committer that the host's git would use. Git is asked only if the
// settings leave that open.
func (b *Box) identity(ctx context.Context, repo *Repo, host git.Config, role string) (who person, known bool) {
	variable := "GIT_" + strings.ToUpper(role)
	who.name = cmp.Or(os.Getenv(variable+"_NAME"), host.Get(role+".name"), host.Get("user.name"))
	who.email = cmp.Or(os.Getenv(variable+"_EMAIL"), host.Get(role+".email"), host.Get("user.email"))
	if who.name != "" && who.email != "" {
		return who, true
	}
	ident, err := b.objects(repo).Output(ctx, "var", variable+"_IDENT")
	if err != nil {
		return person{cmp.Or(who.name, "agentbox"), cmp.Or(who.email, "agentbox@localhost")}, false
	}
	who.name, who.email, _ = strings.Cut(ident, " <")
	who.email, _, _ = strings.Cut(who.email, ">")
	return who, true
}

// excludes is what the host's git ignores beyond .gitignore, and what agentbox mounts in the project.
func excludes(repo *Repo, host git.Config, mounted []string) string {
	home, _ := os.UserHomeDir()
	usual := filepath.Join(config.EnvDir("XDG_CONFIG_HOME", home, ".config"), "git", "ignore")
	global := cmp.Or(expandHome(host.Get("core.excludesfile"), home), usual)
	var text strings.Builder
	for _, path := range []string{global, filepath.Join(repo.CommonDir, "info", "exclude")} {
		if filepath.IsAbs(path) { // a relative path names a file in the checkout, which the box can write
			patterns, _ := textfile.Read(path)
			text.WriteString(patterns + "\n")
		}
	}
	for _, path := range mounted {
		text.WriteString(SparsePattern(path) + "\n")
	}
	return text.String()
}

var literalPattern = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")

func expandHome(path, home string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return path
}

// findFilters notes the filters that apply to the project's files. They are the host's programs, so
// the box's git must leave those files alone: it would commit an encrypted one in the clear.
func (b *Box) findFilters(ctx context.Context, repo *Repo) (warnings []string) {
	checkout, err := b.checkout(ctx, repo)
	if err != nil {
		return nil
	}
	for _, name := range b.checkedConfig(ctx, repo).Filters() {
		if files, _ := checkout.Fields(ctx, "ls-files", "-z", ":(attr:filter="+name+")"); len(files) > 0 {
			repo.Private.Filters = append(repo.Private.Filters, name)
			warnings = append(warnings, fmt.Sprintf(
				"the git filter %q does not run in the box, so changes to files such as %s must be committed from the host", name, repo.prefix()+files[0]))
		}
	}
	return warnings
}

// HooksDir returns where in the workspace the host's git looks for hooks, or "".
func (b *Box) HooksDir(ctx context.Context) string {
	if b.Main() == nil {
		return ""
	}
	host, _ := b.config(ctx, b.Main())
	path := host.Get("core.hookspath")
	if within, inside := disk.Within(b.workspace, path); inside {
		return within
	}
	if filepath.IsLocal(path) {
		return filepath.Clean(path)
	}
	return ""
}
