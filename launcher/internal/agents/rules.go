package agents

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
)

// read returns a settings file in a real folder, or nil.
func (r *setupReader) read(dir, name string) []byte {
	target, found := r.follow(dir, name)
	if !found {
		return nil
	}
	file, err := readReal(target, maxCopySize)
	if err != nil {
		r.refuse("cannot read %s: %v", filepath.Join(dir, name), err)
		return nil
	}
	return file.Content
}

// settings returns the values that a selection names. Their keys begin with the path of their file.
func (r *setupReader) settings(dir string, selection agent.Selection) (all []agent.Setting) {
	for _, name := range selection.Paths {
		file := filepath.Join(dir, name)
		settings, err := agent.Settings(file, r.read(dir, name), selection.Keys)
		if err != nil {
			r.warn("%v", err)
		}
		for _, setting := range settings {
			all = append(all, agent.Setting{Key: file + ": " + setting.Key, Text: setting.Text})
		}
	}
	return all
}

func (r *setupReader) readCommands(dir string, folder agent.Folder) {
	for _, setting := range r.settings(dir, folder.Commands) {
		r.Commands = append(r.Commands, Command{Setting: setting.Key, Line: setting.Text})
	}
}

func (r *setupReader) copyInstructions(dir string, folder agent.Folder) {
	if len(folder.Instructions) == 0 {
		return
	}
	for _, entry := range r.list(dir) {
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, entry.Name())
			return matched
		}
		if !slices.ContainsFunc(folder.Instructions, matches) || len(r.Items) >= maxItems {
			continue
		}
		if target, found := r.follow(dir, entry.Name()); found {
			r.addCopy(filepath.Join(dir, entry.Name()), target, path.Join(folder.Path, entry.Name()))
		}
	}
}

// readDenyRules returns a file that has only the user's deny rules, or nil if there are none.
func (r *setupReader) readDenyRules(dir string, folder agent.Folder) *Item {
	deny := folder.Deny
	if deny.Path == "" {
		return nil
	}
	origin := filepath.Join(dir, deny.Path)
	rules, err := agent.OnlyKeys(origin, r.read(dir, deny.Path), deny.Keys)
	if err != nil {
		r.warn("%v", err)
	}
	if rules == nil {
		return nil
	}
	r.warnOfProjectPaths(origin, string(rules))
	return &Item{Origin: origin, Source: origin, Place: deny.CopyTo, Copy: &Copy{Files: []CopiedFile{{Name: ".", Content: rules}}}}
}

func (r *setupReader) warnOfProjectPaths(origin, rules string) {
	spellings := []string{r.project}
	if relative, inHome := disk.Within(disk.Real(r.dirs.Home), r.project); inHome {
		spellings = append(spellings, "~/"+relative)
	}
	for _, spelling := range spellings {
		if strings.Contains(rules, spelling+"/") {
			r.warn("%s: a deny rule names %s, but a box has the project at another path; make the rule relative to the project's root", origin, spelling)
		}
	}
}

// warnOfGuards names the settings that protect the user on the host, and that a box with folders of its own does not get.
func (r *setupReader) warnOfGuards(dir string, folder agent.Folder) {
	for _, name := range folder.Guards.Paths {
		file, content := filepath.Join(dir, name), r.read(dir, name)
		var missing []string
		for _, key := range folder.Guards.Keys {
			if settings, _ := agent.Settings(file, content, []string{key}); len(settings) > 0 {
				missing = append(missing, key)
			}
		}
		if len(missing) > 0 {
			r.warn("%s: this box does not get your %s", file, strings.Join(missing, ", "))
		}
	}
}

func (r *setupReader) findLocalGuards() {
	for _, name := range r.agent.LocalGuards.Paths {
		content, _ := disk.ReadUntrusted(r.project, name, maxCopySize)
		if settings, _ := agent.Settings(name, content, r.agent.LocalGuards.Keys); len(settings) > 0 {
			r.LocalGuards = append(r.LocalGuards, name)
		}
	}
}
