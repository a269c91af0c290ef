package devcontainer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Step is what one file, feature or label entry runs in one stage.
type Step struct {
	Stage, From string
	// Commands run at the same time, and all must succeed.
	Commands []Command
	// Once is true if the step runs once for each container, and not for each session.
	Once bool
	// Awaited is false if the session may start while the step is still running.
	Awaited bool
}

// Command is a program with its arguments.
type Command struct {
	// Title is the command as the user sees it.
	Title string
	Words []Text
}

func (c command) resolve(expand func(string) Text) Command {
	var resolved Command
	var shown []string
	for _, word := range c.words {
		text := expand(word)
		resolved.Words = append(resolved.Words, text)
		shown = append(shown, text.String())
	}
	resolved.Title = command{c.name, shown, c.shell}.String()
	if c.shell {
		resolved.Words = append([]Text{literal("/bin/sh"), literal("-c")}, resolved.Words...)
	}
	return resolved
}

func (c command) String() string {
	line := ui.QuotePOSIX(c.words...)
	if c.shell {
		line = c.words[0]
	}
	if c.name != "" {
		return "[" + c.name + "] " + line
	}
	return line
}

// Stages names the lifecycle properties that the file itself has, in the order in which they run.
func (f *File) Stages() []string { return append([]string{}, f.stages...) }

func (r *resolver) resolveLifecycle(entries []entry, waitFor string) {
	for i, stage := range stages {
		for _, e := range entries {
			// The create-time stages are always awaited, although an editor waits for fewer: an agent must not start on a half-installed
			// project.
			step := Step{Stage: stage, From: e.from, Once: i < createStages, Awaited: i < createStages || i <= slices.Index(stages, waitFor)}
			for _, c := range e.commands[i] {
				step.Commands = append(step.Commands, c.resolve(func(word string) Text { return r.forBox(e.from, stage, word) }))
			}
			if len(step.Commands) > 0 {
				r.Lifecycle = append(r.Lifecycle, step)
			}
		}
	}
}

func (r *resolver) resolveInitialize() {
	step := Step{Stage: initializeStage, From: r.file.Name, Awaited: true}
	for _, c := range r.file.initialize {
		text := "run this on your machine, outside the box, at every launch: " + c.String()
		if r.decide(Ask{From: r.file.Name, Property: initializeStage, Text: text, detail: r.scriptsDigest(c)}) {
			step.Commands = append(step.Commands, c.resolve(r.onHost))
		}
	}
	if len(step.Commands) > 0 {
		r.Initialize = []Step{step}
	}
}

// scriptsDigest is a digest of the project's scripts that a host command names, so that consent ends when a script changes.
func (r *resolver) scriptsDigest(c command) string {
	const maxScript, maxNames = 8 << 20, 200
	var names, scripts []string
	for _, word := range c.words {
		line := r.scope(r.file.Project, "", func(string) bool { return false }).expand(word).Reveal()
		names = append(append(names, line), strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()\"'`", r) })...)
	}
	names = names[:min(len(names), maxNames)]
	dirs := []string{r.file.Project, filepath.Dir(r.file.Path)}
	for i, name := range names {
		previous := filepath.Base(names[max(i-1, 0)])
		if previous == "cd" && len(dirs) < 10 {
			dirs = append(dirs, resolve(r.file.Project, name), resolve(dirs[len(dirs)-1], name))
		}
		listing, listed := scriptListings[name]
		interpreted := slices.Contains(strings.Fields(". source sh bash zsh dash python python3 node ruby perl pwsh"), previous)
		for _, dir := range dirs {
			relative, _ := disk.Within(r.file.Project, resolve(dir, cmp.Or(listing, name)))
			content, err := disk.ReadUntrusted(r.file.Project, relative, maxScript)
			info, _ := os.Stat(filepath.Join(r.file.Project, relative))
			// Only scripts count. Such a command often writes data files, such as .env, and that must not end the consent.
			if err == nil && (listed || interpreted || info != nil && info.Mode()&0o100 != 0 || slices.Contains(scriptEndings, filepath.Ext(name))) {
				scripts = append(scripts, relative, disk.Digest(string(content)))
			}
		}
	}
	return disk.Digest(scripts...)
}

var scriptEndings = strings.Fields(".sh .bash .py .js .mjs .cjs .ts .rb .pl .ps1")

// scriptListings maps a task runner to the file that holds its scripts.
var scriptListings = map[string]string{"make": "Makefile", "npm": "package.json", "yarn": "package.json", "pnpm": "package.json", "just": "justfile"}
