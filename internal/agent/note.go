package agent

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

// Note says how an agent takes a few lines of instructions for one session, beside the user's own.
// In Args, Env and Content, {text} stands for the note, {json} for the note as a JSON string, {file} for File's path in the box,
// and {dir} for the folder that File is relative to.
type Note struct {
	Args []string `toml:"args"`
	Env  []string `toml:"env"`
	// File is written for the session. It holds Content, or else the note.
	File    string `toml:"file"`
	Content string `toml:"content"`
	// Subcommands are those that talk to the model. No other subcommand gets the note.
	Subcommands []string `toml:"subcommands"`
	// Joins is a flag of which the agent reads only one. If the user gives it, the note is added to its value instead.
	Joins string `toml:"joins"`
	// Unless is a regular expression for a setting of the user's that the note would replace, and that therefore leaves the note out.
	// It is tried on each argument, on UserFiles in the agent's first folder, and on ProjectFiles. Those names may hold a *.
	Unless       string   `toml:"unless"`
	UserFiles    []string `toml:"user_files"`
	ProjectFiles []string `toml:"project_files"`
}

// GivenNote is how an agent gets a note in one session.
type GivenNote struct {
	// Args replace the arguments that the agent would get otherwise.
	Args []string
	Env  []config.Variable
	// File is the relative path at which Content has to be, or "".
	File    string
	Content []byte
}

// Suits reports whether a session with the user's arguments and variables can have a note without losing any of those.
func (n Note) Suits(userArgs []string, userEnv []config.Variable) bool {
	isSetByUser := func(entry string) bool {
		return slices.ContainsFunc(userEnv, func(variable config.Variable) bool { return strings.HasPrefix(entry, variable.Name+"=") })
	}
	switch {
	case len(n.Args)+len(n.Env) == 0, slices.ContainsFunc(n.Env, isSetByUser):
		return false
	case startsWithSubcommand(userArgs) && !slices.Contains(n.Subcommands, userArgs[0]):
		return false
	}
	return n.Unless == "" || !slices.ContainsFunc(userArgs, regexp.MustCompile(n.Unless).MatchString)
}

// ReplacesSetting reports whether a note would replace a setting in the agent's first folder or in the project.
func (n Note) ReplacesSetting(agentFolder, project string) bool {
	if n.Unless == "" {
		return false
	}
	return n.matchesFile(agentFolder, n.UserFiles) || n.matchesFile(project, n.ProjectFiles)
}

func (n Note) matchesFile(dir string, patterns []string) bool {
	for _, pattern := range patterns {
		for _, file := range disk.List(filepath.Join(dir, path.Dir(pattern))) {
			if matches, _ := path.Match(path.Base(pattern), filepath.Base(file)); !matches {
				continue
			}
			target := disk.Real(file)
			content, _ := disk.ReadUntrusted(filepath.Dir(target), filepath.Base(target), maxSettingsSize)
			if regexp.MustCompile(n.Unless).Match(content) {
				return true
			}
		}
	}
	return false
}

// Give adds a note to the agent's arguments. Dir is the folder in the box that is to hold the file.
func (n Note) Give(text string, args []string, dir string) (given GivenNote) {
	if at := n.joinedValue(args); at >= 0 {
		given.Args = slices.Clone(args)
		given.Args[at] += "\n\n" + text
		return given
	}
	subfolder := disk.HashName(text, n.Content) // a VM's file sharing may serve the old content of a name
	dir = path.Join(dir, subfolder)
	fill := strings.NewReplacer("{text}", text, "{json}", jsonString(text), "{file}", path.Join(dir, n.File), "{dir}", dir).Replace
	for _, arg := range n.Args {
		given.Args = append(given.Args, fill(arg))
	}
	given.Args = append(given.Args, args...)
	for _, entry := range n.Env {
		name, value, _ := strings.Cut(entry, "=")
		given.Env = append(given.Env, config.Variable{Name: name, Value: fill(value), Origin: "the note on git"})
	}
	if n.File != "" {
		given.File, given.Content = path.Join(subfolder, n.File), []byte(fill(cmp.Or(n.Content, "{text}\n")))
	}
	return given
}

// joinedValue returns the index of the argument that ends with the last value of the flag Joins, or -1.
func (n Note) joinedValue(args []string) int {
	found := -1
	for i := 0; n.Joins != "" && i < len(args) && args[i] != "--"; i++ {
		if args[i] == n.Joins && i+1 < len(args) {
			i++
			found = i
		} else if strings.HasPrefix(args[i], n.Joins+"=") {
			found = i
		}
	}
	return found
}
