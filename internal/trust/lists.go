package trust

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// UserList is the allowlist in the settings folder.
const UserList = "allow"

// A project's allowlists, in its checkout.
const (
	CommandList = ".agentbox/allow"
	AgentList   = ".agentbox/agent-allow"
)

// ReadList reads an allowlist, which may be absent. With an error it still returns the good lines.
func ReadList(path string) (rules []gateway.Rule, err error) {
	const maxRules = 10_000
	lines, err := textfile.Lines(path)
	if len(lines) > maxRules {
		return nil, ui.Usage("%s has more lines than the limit of %d", path, maxRules).
			Hint("remove the lines for subdomains, because a domain's line covers them")
	}
	for _, line := range lines {
		if rule, bad := gateway.ParseRule(line.Text); bad == nil {
			rules = append(rules, rule)
		} else if err == nil {
			err = ui.Usage("%s: %w", line.Place, bad).Hint(gateway.RuleForm)
		}
	}
	return rules, err
}

// AddToList appends the rules that a list lacks, and leaves its other lines as they are.
func AddToList(path string, rules []gateway.Rule) error {
	has, err := ReadList(path)
	if err != nil {
		return err
	}
	text, err := textfile.ReadOptional(path)
	if err != nil {
		return err
	}
	added := ""
	for _, rule := range rules {
		if !slices.Contains(has, rule) {
			has = append(has, rule)
			added += rule.String() + "\n"
		}
	}
	if added == "" {
		return nil
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	if raw, _ := os.ReadFile(path); strings.Contains(string(raw), "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
		added = strings.ReplaceAll(added, "\n", "\r\n")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return disk.Write(disk.Real(path), []byte(text+added), 0o666)
}

// ProjectList is an allowlist in a project. The gateway never reads that file, only the user's copy
// of what they have agreed to.
type ProjectList struct {
	Version  int            `json:"version"`
	Path     string         `json:"path"`
	Approved []gateway.Rule `json:"approved"`

	store string
}

// OpenProjectList reads what is approved of the list at path.
func OpenProjectList(stateDir, path string) (*ProjectList, error) {
	store := listStore(stateDir, path)
	stored, err := disk.ReadStored[ProjectList](store, formatVersion, disk.Ignore)
	if err != nil {
		return nil, err
	}
	if stored.Path != path {
		stored = ProjectList{}
	}
	return &ProjectList{Version: formatVersion, Path: path, Approved: stored.Approved, store: store}, nil
}

// Decided reports whether the project has a list, or the user has chosen to have an empty list.
func Decided(stateDir, path string) bool {
	stored, err := disk.ReadJSON[ProjectList](listStore(stateDir, path))
	return disk.Exists(path) || err == nil && len(stored.Approved) == 0
}

func listStore(stateDir, path string) string {
	return filepath.Join(stateDir, "lists", disk.HashName(path)+".json")
}

// Review returns the file's rules that lack consent, and whether any approved rule has been removed from the file.
func (l *ProjectList) Review() (unapproved []gateway.Rule, shrunk bool, err error) {
	if disk.IsLink(l.Path) || disk.IsLink(filepath.Dir(l.Path)) {
		return nil, false, ui.Fail("%s is a symbolic link, or is in a folder that is one", l.Path).Hint("make it an ordinary file in the project")
	}
	rules, err := ReadList(l.Path)
	shrunk = len(without(l.Approved, rules)) > 0
	return without(rules, l.Approved), shrunk, err
}

// without is like lists.Without, but stays fast for lists of thousands of rules.
func without(rules, others []gateway.Rule) []gateway.Rule {
	known := map[gateway.Rule]bool{}
	for _, rule := range others {
		known[rule] = true
	}
	return slices.DeleteFunc(slices.Clone(rules), func(rule gateway.Rule) bool { return known[rule] })
}

// Approve adds rules to the file if it lacks them, and stores the consent. A rule that is no longer in the file loses its
// consent.
func (l *ProjectList) Approve(ctx context.Context, rules []gateway.Rule) error {
	release, err := disk.Lock(ctx, l.store+".lock", func() {})
	if err != nil {
		return err
	}
	defer release()
	if _, _, err := l.Review(); err != nil {
		return err
	}
	if err := AddToList(l.Path, rules); err != nil {
		return err
	}
	written, err := ReadList(l.Path)
	stored, _ := disk.ReadJSON[ProjectList](l.store)
	unapproved := without(written, append(stored.Approved, rules...))
	l.Approved = without(written, unapproved)
	return errors.Join(err, disk.WriteJSON(l.store, l))
}

// WatchLists returns a function that gives the user's list and the approved part of a project's, as they are at that moment.
func WatchLists(stateDir, userList, projectList string) func() []gateway.Group {
	var mu sync.Mutex
	var seen string
	var groups []gateway.Group
	return func() []gateway.Group {
		stamps := stamp(os.Stat(userList)) + " " + stamp(os.Stat(listStore(stateDir, projectList)))
		mu.Lock()
		defer mu.Unlock()
		if stamps != seen {
			rules, _ := ReadList(userList)
			seen = stamps
			groups = []gateway.Group{{Reason: "on your list", Rules: rules}}
			if project, err := OpenProjectList(stateDir, projectList); err == nil {
				groups = append(groups, gateway.Group{Reason: "on the project's list", Rules: project.Approved})
			}
		}
		return groups
	}
}

func stamp(info fs.FileInfo, err error) string {
	if err != nil {
		return ""
	}
	return disk.Stamp(info)
}
