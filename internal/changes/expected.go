package changes

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/hazard"
)

// Group is what a package manager is expected to write: one file, or a folder with all in it.
type Group struct {
	Path    string
	What    string
	Changes []Change
}

// Manifest is the What of a file in which only the list of dependencies has changed.
const Manifest = "dependencies"

// packages is the What of a folder that a package manager or a compiler fills.
const packages = "packages and build output"

// Finding is a change that no package manager is expected to make. Note may say what is wrong with it.
type Finding struct {
	Change
	Note string
}

// outputFolders maps the name of a package or build folder to its marker files. If it has markers, one must lie beside the folder.
var outputFolders = map[string][]string{
	"node_modules": nil, "__pycache__": nil,
	"vendor": {"composer.json", "go.mod", "Gemfile"},
	"target": {"Cargo.toml"},
	".venv":  {"pyproject.toml", "requirements.txt", "setup.py", "Pipfile", ".venv/pyvenv.cfg"},
}

var lockFiles = strings.Fields(`package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock composer.lock
	go.sum go.work.sum Cargo.lock Gemfile.lock uv.lock poetry.lock Pipfile.lock pdm.lock`)

// manifests maps a file's name to the keys that adding or removing a package changes.
var manifests = map[string][]string{
	"package.json":  {"dependencies", "devDependencies", "optionalDependencies", "peerDependencies"},
	"composer.json": {"require", "require-dev"},
	"go.mod":        nil, // it can run nothing
}

// Sort divides a list into what a package manager is expected to write, and findings. A new or deleted folder with changes
// inside is not a finding of its own.
func (l Layer) Sort(list []Change) (groups []Group, findings []Finding) {
	s := sorter{Layer: l, isOutput: map[string]bool{}}
	at := map[string]int{}
	for i, change := range list {
		name, what := s.expect(change)
		note := s.concern(change, name != "")
		if name == "" || note != "" {
			implied := change.Verb() != Modified && i+1 < len(list) && strings.HasPrefix(list[i+1].Path, change.Path+"/")
			if !implied || note != "" {
				findings = append(findings, Finding{change, note})
			}
			continue
		}
		if _, seen := at[name]; !seen {
			at[name] = len(groups)
			groups = append(groups, Group{Path: name, What: what})
		}
		groups[at[name]].Changes = append(groups[at[name]].Changes, change)
	}
	return groups, findings
}

type sorter struct {
	Layer
	isOutput map[string]bool
}

// expect returns the group that a change belongs to, or "".
func (s sorter) expect(c Change) (group, what string) {
	for end := range len(c.Path) + 1 {
		whole := end == len(c.Path) && (c.New == nil || c.New.IsDir()) && (c.Old == nil || c.Old.IsDir())
		if (whole || end < len(c.Path) && c.Path[end] == '/') && s.holdsOutput(c.Path[:end]) {
			return c.Path[:end], packages
		}
	}
	name := path.Base(c.Path)
	keys, isManifest := manifests[name]
	switch {
	case !c.New.IsFile() || c.Old != nil && c.Old.Mode != c.New.Mode || c.Old == nil && c.New.Mode&0o111 != 0:
	case slices.Contains(lockFiles, name):
		return c.Path, "lock file"
	case isManifest && (keys == nil || s.differsOnlyIn(c, keys)):
		return c.Path, Manifest
	}
	return "", ""
}

func (s sorter) holdsOutput(dir string) bool {
	markers, named := outputFolders[path.Base(dir)]
	if !named || markers == nil {
		return named
	}
	if _, known := s.isOutput[dir]; !known {
		s.isOutput[dir] = slices.ContainsFunc(markers, func(marker string) bool {
			return disk.Exists(filepath.Join(s.Project, path.Dir(dir), marker)) || path.Dir(dir) == "." && disk.Exists(filepath.Join(s.Files(), marker))
		})
	}
	return s.isOutput[dir]
}

// differsOnlyIn reports whether a JSON file has changed only in these top-level keys. That tells a new dependency from a new script.
func (s sorter) differsOnlyIn(c Change, keys []string) bool {
	before, after, err := s.Contents(c)
	if c.Old == nil {
		before = []byte("{}")
	}
	var sides [2]map[string]any // documents of any shape, which are only compared
	for i, text := range [][]byte{before, after} {
		if err != nil || json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &sides[i]) != nil {
			return false
		}
		maps.DeleteFunc(sides[i], func(key string, _ any) bool { return slices.Contains(keys, key) })
	}
	return reflect.DeepEqual(sides[0], sides[1])
}

// concern returns a warning about a change, or "". Some warnings apply even to a change that is expected.
func (s sorter) concern(c Change, expected bool) string {
	switch {
	case c.Refused != "":
		return "never applied: " + c.Refused
	case c.New == nil:
		return ""
	case expected && venvPython.MatchString(c.Path) && pythonLink.MatchString(c.New.Link):
		return s.lacksPython(c)
	case c.New.Link != "" && s.leadsOut(c.Path, c.New.Link):
		return "a link that leads out of the project, or into .git"
	case c.New.IsFile() && c.New.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0:
		return "applied without its set-ID bit"
	case expected:
		return ""
	}
	if what := hazard.Classify(c.Path, ""); what != "" && !c.New.IsDir() {
		return "can run on your machine: " + what
	}
	return ""
}

// Every virtual environment has links to the system's Python, and to one another.
var (
	venvPython = regexp.MustCompile(`(^|/)\.venv/bin/python[0-9.]*$`)
	pythonLink = regexp.MustCompile(`^(/usr/(local/)?bin/)?python[0-9.]*$`)
)

// lacksPython returns a warning about a virtual environment's link to Python, or "" if this machine has the same version there.
func (s sorter) lacksPython(c Change) string {
	if !path.IsAbs(c.New.Link) {
		return ""
	}
	program, _ := filepath.EvalSymlinks(c.New.Link)
	if program != "" && disk.Exists(filepath.Join(s.Files(), path.Dir(c.Path), "../lib", filepath.Base(program))) {
		return ""
	}
	return "works only in a box: this machine lacks that version of Python at " + c.New.Link
}

// leadsOut reports whether a link leads out of the project or into .git. It resolves the link, and any links on the way, as
// they would be after the change.
func (s sorter) leadsOut(name, target string) bool {
	const maxLinks = 40
	at := filepath.Join(s.Project, path.Dir(name))
	rest := strings.Split(target, "/")
	for links := 0; len(rest) > 0; {
		if rest[0] == "" && path.IsAbs(target) {
			at = "/"
			target = ""
		}
		at = filepath.Join(at, rest[0])
		rest = rest[1:]
		inside, ok := disk.Within(s.Project, at)
		if !ok && !disk.IsWithin(at, s.Project) {
			return true
		}
		if !ok {
			continue
		}
		from := filepath.Join(s.Files(), inside)
		if !disk.Exists(from) {
			from = at
		}
		if next, err := os.Readlink(from); err == nil {
			links++
			if links > maxLinks {
				return false // it leads nowhere
			}
			at = filepath.Dir(at)
			target = next
			rest = append(strings.Split(next, "/"), rest...)
		}
	}
	inside, ok := disk.Within(s.Project, at)
	return !ok || gitDirIn(inside) != ""
}
