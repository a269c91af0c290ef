package forge

import (
	"context"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentbox/internal/proc"
)

// Kind is the software that a host runs.
type Kind string

// The kinds.
const (
	GitHub Kind = "github"
	GitLab Kind = "gitlab"
)

// Repository is a repository on a forge.
type Repository struct {
	// Kind is empty if the host's name does not tell it.
	Kind Kind `json:"kind"`
	// Host has a port only if the web address has one.
	Host string `json:"host"`
	// Path is OWNER/NAME. On GitLab it may have more parts.
	Path string `json:"path"`
}

func (r Repository) String() string { return r.Host + "/" + r.Path }

// Is compares as the forges do, without regard to case.
func (r Repository) Is(other Repository) bool { return strings.EqualFold(r.String(), other.String()) }

// At returns another repository on the same host.
func (r Repository) At(path string) Repository {
	r.Path = path
	return r
}

var (
	validHost = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.-]*(:\d+)?$`) })
	validPath = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.-]+(/[\w.-]+)+$`) })
)

func isValidPath(path string) bool {
	return validPath().MatchString(path) && !slices.Contains(strings.Split(path, "/"), "..")
}

// parseAddress also reads git's short form for SSH, USER@HOST:PATH. It returns nil for a folder.
func parseAddress(address string) *url.URL {
	if host, path, isShort := strings.Cut(address, ":"); isShort && !strings.Contains(host, "/") && !strings.HasPrefix(path, "//") {
		address = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	parsed, err := url.Parse(address)
	if err != nil || !validHost().MatchString(parsed.Host) {
		return nil
	}
	return parsed
}

// Identify returns the repository at a remote's address, and false for an address that no forge would have.
func Identify(ctx context.Context, runner proc.Runner, address string) (Repository, bool) {
	parsed := parseAddress(address)
	if parsed == nil {
		return Repository{}, false
	}
	host := strings.ToLower(parsed.Host)
	if !strings.HasPrefix(parsed.Scheme, "http") {
		host = webHost(ctx, runner, parsed.Hostname())
	}
	path := strings.TrimSuffix(strings.Trim(parsed.Path, "/"), ".git")
	return Repository{Kind: kindOf(host), Host: host, Path: path}, isValidPath(path)
}

// webHost returns the public forge for which an SSH host stands, as an alias in ~/.ssh/config may. Any other host stands for itself.
func webHost(ctx context.Context, runner proc.Runner, sshHost string) string {
	if host := publicHost(sshHost); host != "" {
		return host
	}
	settings, _ := runner.Output(ctx, proc.Command{Name: "ssh", Args: []string{"-G", sshHost}, Dir: "/"})
	for line := range strings.Lines(settings) {
		if name, isName := strings.CutPrefix(strings.TrimSpace(line), "hostname "); isName && publicHost(name) != "" {
			return publicHost(name)
		}
	}
	return strings.ToLower(sshHost)
}

func publicHost(sshHost string) string {
	switch strings.ToLower(sshHost) {
	case "github.com", "ssh.github.com":
		return "github.com"
	case "gitlab.com", "altssh.gitlab.com":
		return "gitlab.com"
	}
	return ""
}

// kindOf does not try one program after the other, since each would send its token to the host.
func kindOf(host string) Kind {
	isIn := func(variable string) bool {
		return strings.EqualFold(strings.Trim(strings.TrimPrefix(os.Getenv(variable), "https://"), "/"), host)
	}
	switch {
	case host == "github.com", strings.HasSuffix(host, ".ghe.com"), isIn("GH_HOST"):
		return GitHub
	case host == "gitlab.com", isIn("GITLAB_HOST"):
		return GitLab
	}
	return ""
}

// SiblingAddress returns the address of another repository on the host of a remote, by the same protocol and without credentials.
// It returns "" if there can be none.
func SiblingAddress(address, path string) string {
	parsed := parseAddress(address)
	if parsed == nil || !isValidPath(path) {
		return ""
	}
	if strings.HasPrefix(parsed.Scheme, "http") {
		parsed.User = nil
	}
	parsed.Path = "/" + path + ".git"
	return parsed.String()
}
