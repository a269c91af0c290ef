package boxgit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
)

// hookTestFunctions make a program that prints a word and its arguments.
const hookTestFunctions = `program() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\necho %s "$@"\n' "$2" >"$1"; chmod +x "$1"; }
`

func TestTheDispatcherRunsTheProjectsHook(t *testing.T) {
	const preCommit = "program .venv/bin/pre-commit tool; "
	for name, test := range map[string]struct {
		project, hook, want string
		fails               bool
	}{
		"no hooks":       {project: "true", hook: "pre-commit"},
		"plain folder":   {project: "program .githooks/commit-msg plain", hook: "commit-msg", want: "plain argument"},
		"not executable": {project: "mkdir .githooks; touch .githooks/commit-msg", hook: "commit-msg", want: "not executable"},
		"the host's path": {
			project: "program a/pre-commit a; program .githooks/pre-commit b; git config agentbox.hooksPath a", hook: "pre-commit", want: "a argument",
		},
		"the box's path": {
			project: "program b/pre-commit b; git config agentbox.hooksPath .; git config core.hooksPath b", hook: "pre-commit", want: "b argument",
		},
		"the box's own": {project: "program .git/hooks/pre-commit own", hook: "pre-commit", want: "own argument"},
		"husky 9": {
			project: `program node_modules/.bin/lint lint; mkdir .husky; echo 'lint $1; false; true' >.husky/pre-commit`,
			hook:    "pre-commit", want: "lint argument", fails: true,
		},
		"husky 8": {
			project: `mkdir .husky; printf '%s\n' '. "$(dirname -- "$0")/_/husky.sh"' 'echo old' >.husky/pre-commit`, hook: "pre-commit", want: "old",
		},
		"husky in a subfolder": {
			project: "program web/.husky/pre-commit web; git config agentbox.hooksPath web/.husky/_", hook: "pre-commit", want: "web argument",
		},
		"a missing program": {project: "mkdir .husky; echo no-such-linter >.husky/pre-commit", hook: "pre-commit", want: "box lacks", fails: true},
		"lefthook": {
			project: "touch lefthook.yml; program node_modules/.bin/lefthook tool", hook: "commit-msg", want: "tool run --no-auto-install commit-msg argument",
		},
		"no lefthook":                 {project: "touch .lefthook.toml", hook: "pre-commit", want: "needs lefthook", fails: true},
		"no lefthook and --no-verify": {project: "touch .lefthook.toml", hook: "prepare-commit-msg"},
		"pre-commit":                  {project: preCommit + "touch .pre-commit-config.yaml", hook: "pre-commit", want: "--hook-type=pre-commit"},
		"a type that is listed": {
			project: preCommit + `printf 'default_install_hook_types:\n- commit-msg\nrepos:\n' >.pre-commit-config.yaml`,
			hook:    "commit-msg", want: "--hook-type=commit-msg",
		},
		"a type that is not listed": {
			project: preCommit + `printf 'default_install_hook_types: [prepare-commit-msg]\ndefault_stages: [commit-msg]\n' >.pre-commit-config.yaml`,
			hook:    "commit-msg",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project, dispatcher := t.TempDir(), filepath.Join(t.TempDir(), test.hook)
			check(t, disk.Write(dispatcher, []byte(hookDispatcher), 0o600))
			(&fixture{t: t}).shell(project, hookTestFunctions+"git init -q --template=; "+test.project)
			command := exec.Command("sh", dispatcher, "argument")
			command.Dir = project
			command.Env = append(os.Environ(), "HUSKY=", "PATH="+pathWithOnly(t, "sh", "git", "sed", "grep"))
			out, err := command.CombinedOutput()
			if (err != nil) != test.fails || !strings.Contains(string(out), test.want) || test.want == "" && len(out) > 0 {
				t.Errorf("got %q and %v, want %q", out, err, test.want)
			}
		})
	}
}

// pathWithOnly keeps the developer's own hook tools out of a test.
func pathWithOnly(t *testing.T, programs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range programs {
		program, err := exec.LookPath(name)
		check(t, err)
		check(t, os.Symlink(program, filepath.Join(dir, name)))
	}
	return dir
}

func TestOnlyAHooksPathInTheTreeCounts(t *testing.T) {
	t.Parallel()
	dir := disk.Real(t.TempDir())
	f := &fixture{t: t}
	f.shell(dir, "git init -q --template=; mkdir -p .git/hooks tools/hooks '~/hooks'")
	for path, want := range map[string]bool{
		"tools/hooks": true, dir + "/tools/hooks": true, "missing": false, ".git/hooks": false, dir + "/.git/hooks": false,
		"..": false, "/dev/null": false, "~/hooks": false, "": false,
	} {
		f.shell(dir, `git config core.hooksPath "$FOLDER"`, "FOLDER="+path)
		equal(t, path, HasHooks(t.Context(), git.In(proc.Runner{}, dir), dir), want)
	}
}
