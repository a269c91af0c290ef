package quarantine

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// source is where a repository comes from.
type source struct {
	// shown is the address for messages, without any login. given is the address that git in the container gets.
	shown, given string
	// mount is the host path to mount in the container. It is empty for a URL.
	mount string
	// password is hidden in all that git says.
	password string
}

const (
	boxSource = "/mnt/source"
	urlForm   = "give an https:// or git:// URL, or the path of a repository"
)

func parseSource(text, cwd string) (source, error) {
	const maxLength = 2048
	scheme, rest, isURL := strings.Cut(text, "://")
	switch local := absolute(cwd, text); {
	case text == "" || len(text) > maxLength:
		return source{}, ui.Usage("the source is empty, or longer than the limit of %d bytes", maxLength).Hint(urlForm)
	case !isURL && !disk.Exists(local) && regexp.MustCompile(`^[\w.@-]+:[^:]`).MatchString(text), isURL && strings.Contains(scheme, "ssh"):
		return source{}, ui.Usage("the clone runs in a container, which does not get your SSH keys").
			Hint("use the https:// URL, or run `git clone --bare` yourself and import that folder")
	case !isURL:
		return localSource(local)
	}
	address, err := url.Parse(text)
	if err == nil && address.Scheme == "file" && path.IsAbs(address.Path) {
		return localSource(address.Path)
	}
	if err != nil || address.Hostname() == "" || strings.ContainsAny(text, " \t") || !regexp.MustCompile(`^(https?|git)$`).MatchString(address.Scheme) {
		return source{}, ui.Usage("%.200q is not a URL that can be imported", scheme+"://"+rest[strings.LastIndex(rest, "@")+1:]).Hint(urlForm)
	}
	s := source{given: address.String()}
	if password, set := address.User.Password(); set {
		s.password = password
	} else {
		s.password = address.User.Username() // a token
	}
	address.User = nil
	s.shown = address.String()
	return s, nil
}

func absolute(cwd, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(cwd, name)
}

// localSource finds the repository or bundle at a path. It does not run git, which would obey that repository's config.
func localSource(dir string) (source, error) {
	s := source{shown: dir, given: boxSource, mount: disk.Real(dir)}
	dotGit := filepath.Join(s.mount, ".git")
	info, err := os.Stat(s.mount)
	switch {
	case err != nil:
		return s, ui.Fail("cannot import %s: there is no such folder", dir).Hint(urlForm)
	case info.Mode().IsRegular(): // a bundle
	case disk.IsDir(dotGit) && !disk.IsLink(dotGit):
		s.mount = dotGit
	case disk.Exists(dotGit):
		// A downloaded .git file could point at any repository of the user's. It is accepted only as a worktree's, whose admin folder
		// points back at it.
		pointer, _ := textfile.Read(dotGit)
		admin := disk.Real(absolute(s.mount, strings.TrimSpace(strings.TrimPrefix(pointer, "gitdir:"))))
		back, _ := textfile.Read(filepath.Join(admin, "gitdir"))
		if disk.IsLink(dotGit) || filepath.Base(filepath.Dir(admin)) != "worktrees" || disk.Real(absolute(admin, strings.TrimSpace(back))) != dotGit {
			return s, ui.Fail("%s only points to a repository elsewhere", dotGit).Hint("if that is the one you mean, import it by its own path")
		}
		s.mount = filepath.Dir(filepath.Dir(admin))
		s.given = path.Join(boxSource, "worktrees", filepath.Base(admin))
	case !disk.Exists(filepath.Join(s.mount, "HEAD")) || !disk.IsDir(filepath.Join(s.mount, "objects")):
		return s, ui.Fail("%s is not the top of a git repository, and only committed work is imported", dir).
			Hint("give the repository's own folder; if the files are not in a repository, run `git init`, `git add -A` and `git commit` there first")
	}
	return s, nil
}

const maxNameLength = 60

// name derives a box name from the last part of the source.
func (s source) name() string {
	base := path.Base(strings.TrimSuffix(strings.TrimRight(s.shown, "/"), "/.git"))
	base = regexp.MustCompile(`[^A-Za-z0-9._-]+`).ReplaceAllString(strings.TrimSuffix(strings.TrimSuffix(base, ".git"), ".bundle"), "-")
	base = strings.Trim(base[:min(len(base), maxNameLength)], "._-")
	if base == "" {
		return "import"
	}
	return base
}

func checkName(name string) error {
	if len(name) > maxNameLength || !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`).MatchString(name) {
		return ui.Usage("--name: %.80q is not a name", name).
			Hint("use up to %d letters, digits, dots, dashes and underscores, with a letter or digit first", maxNameLength)
	}
	return nil
}
