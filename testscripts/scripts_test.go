// Package testscripts drives the built program as a user would.
//
// cli/ and gate/ need no engine. engine/ runs on real podman and on real docker. root/ runs on docker as root.
// lab/ runs on the environments of `./dev.sh lab`.
package testscripts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"agentbox/internal/disk"
	"agentbox/internal/task"
)

// shared is a folder for the whole run: the program, and the agents that several scripts use.
var shared string

func TestMain(m *testing.M) {
	status, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func runTests(m *testing.M) (status int, err error) {
	if log := os.Getenv(mcpLog); log != "" {
		return 0, serveMCP(log)
	}
	if shared, err = os.MkdirTemp("", "agentbox-tests-"); err != nil {
		return 0, err
	}
	defer func() { _ = disk.RemoveAll(shared) }()
	program := filepath.Join(shared, "bin", "agentbox")
	if built := os.Getenv("AGENTBOX_TEST_BINARY"); built != "" {
		content, err := os.ReadFile(built)
		if err == nil {
			err = disk.Write(program, content, 0o755)
		}
		if err != nil {
			return 0, err
		}
	} else if out, err := exec.Command("go", "build", "-ldflags=-w", "-o", program, "..").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("go build: %w\n%s", err, out)
	}
	return m.Run(), nil
}

// slowWithoutEngine are the scripts of cli/ that -short leaves out.
var slowWithoutEngine = []string{"cli/completion-zsh.txtar", "cli/huge-input.txtar", "cli/signals.txtar", "cli/stored-files.txtar"}

func TestCLI(t *testing.T) { runScripts(t, "cli", nil) }

func TestGate(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for a request to time out")
	}
	t.Parallel()
	runScripts(t, "gate", nil)
}

func TestEngine(t *testing.T) {
	for _, name := range []string{"podman", "docker"} {
		t.Run(name, func(t *testing.T) { runScripts(t, "engine", findEngine(t, name)) })
	}
}

// TestEngineTasks takes each real agent through the same task script. What differs is the agent, so one engine will do for each.
func TestEngineTasks(t *testing.T) {
	runs := []string{"podman claude-code tui", "docker claude-code headless"}
	if depth() > quick {
		runs = append(runs, "docker codex headless", "docker qwen-code headless", "docker gemini headless", "docker opencode-ai headless")
	}
	for _, words := range runs {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			word := strings.Fields(words)
			runScripts(t, "engine/task", findEngine(t, word[0]), "AGENTBOX_AGENT="+word[1], "AGENTBOX_MODE="+word[2])
		})
	}
}

// TestEngineActivity takes each real agent through the same turns on its own screen.
func TestEngineActivity(t *testing.T) {
	if depth() == quick {
		t.Skip("is left to CI")
	}
	agents := []string{"claude-code"}
	if depth() == all {
		agents = append(agents, "codex", "gemini", "qwen-code", "opencode-ai", "pi", "copilot")
	}
	docker := findEngine(t, "docker")
	for _, agent := range agents {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			runScripts(t, "engine/activity", docker, "AGENTBOX_AGENT="+agent)
		})
	}
}

func TestRoot(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
	runScripts(t, "root", findEngine(t, "docker"))
}

// TestRelease installs what `./dev.sh release` has built in that checkout.
func TestRelease(t *testing.T) {
	checkout := os.Getenv("AGENTBOX_TEST_CHECKOUT")
	if checkout == "" {
		t.Skip("needs a release: ./dev.sh test --all")
	}
	settings, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE", "GOFLAGS").Output()
	if err != nil {
		t.Fatal(err)
	}
	value := strings.Split(string(settings), "\n")
	runScripts(t, "release", findEngine(t, "docker"),
		"CHECKOUT="+checkout, "GOCACHE="+value[0], "GOMODCACHE="+value[1], "GOFLAGS="+value[2], "GOPROXY=off")
}

func runScripts(t *testing.T, dir string, engine *engine, variables ...string) {
	scripts, _ := filepath.Glob(dir + "/*.txtar")
	if dir == "engine" {
		scripts = slices.DeleteFunc(scripts, func(path string) bool {
			return depthOf(strings.TrimSuffix(filepath.Base(path), ".txtar"), engine.name) > depth()
		})
	}
	if testing.Short() {
		scripts = slices.DeleteFunc(scripts, func(path string) bool { return slices.Contains(slowWithoutEngine, path) })
	}
	if len(scripts) == 0 {
		t.Fatalf("%s has no scripts", dir)
	}
	testscript.Run(t, testscript.Params{
		Files:               scripts,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			showProgress(env)
			err := setUp(env, engine)
			env.Vars = append(env.Vars, variables...)
			return err
		},
		Cmds: commands,
		Condition: func(condition string) (bool, error) {
			if condition == "podman" || condition == "docker" {
				return engine != nil && engine.name == condition, nil
			}
			if trait, ok := strings.CutPrefix(condition, "lab:"); ok {
				return labHas(trait)
			}
			if strings.HasPrefix(condition, "AGENTBOX_") {
				return slices.Contains(variables, condition), nil
			}
			// [has:PROGRAM] skips on a developer's machine, and fails where everything is required.
			program, ok := strings.CutPrefix(condition, "has:")
			if !ok {
				return false, fmt.Errorf("unknown condition %q", condition)
			}
			_, err := exec.LookPath(program)
			if err != nil && !everythingRequired() {
				return false, nil
			}
			return true, err
		},
	})
}

func everythingRequired() bool {
	return os.Getenv("AGENTBOX_TEST_REQUIRE_ENGINES") != "" || os.Getenv("CI") != ""
}

// setUp gives a script a home of its own and starts it in a repository, which holds the archive's
// project/ files and a README in one commit.
//
//	$HOME, $SETTINGS, $CACHE, $STATE   the folders
//	$REPO, $PROJECT, $TREES            the repository, its unique name, and its boxes' folder
//	$ENGINE, $UID, $GID
func setUp(env *testscript.Env, engine *engine) error {
	home, project := filepath.Join(env.WorkDir, "home"), "p"+disk.RandomName()[:6]
	repo := filepath.Join(env.WorkDir, project)
	env.Vars = slices.Concat(env.Vars, []string{
		"HOME=" + home, "SETTINGS=" + home + "/.config/agentbox", "CACHE=" + home + "/.cache/agentbox", "STATE=" + home + "/.local/state/agentbox",
		"REPO=" + repo, "PROJECT=" + project, "TREES=" + repo + "/agentbox-worktrees", "SHARED=" + shared,
		fmt.Sprint("UID=", os.Getuid()), fmt.Sprint("GID=", os.Getgid()),
		"PATH=" + strings.Join([]string{filepath.Join(env.WorkDir, "bin"), filepath.Join(shared, "bin"), os.Getenv("PATH")}, ":"),
		"TRIALS=" + os.Getenv("AGENTBOX_TEST_TRIALS"), "GIT_CONFIG_NOSYSTEM=1", "TERM=xterm-256color", "NO_COLOR=1",
	})
	env.Values[terminalsKey{}] = map[string]*terminal{}
	env.Values[forgeKey{}] = &forge{}
	env.Values[ntfyKey{}], env.Values[mcpKey{}] = &exec.Cmd{}, &mcpClient{}
	for path, content := range map[string]string{
		filepath.Join(home, ".gitconfig"):               "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
		filepath.Join(env.WorkDir, "project", "README"): "hello\n",
	} {
		if err := disk.Write(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	if err := os.Rename(filepath.Join(env.WorkDir, "project"), repo); err != nil {
		return err
	}
	env.Cd = repo
	if err := setUpLab(env); err != nil {
		return err
	}
	if out, err := inScript(env, "sh", "-c", "git init -q && git add -A && git commit -qm first").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	defer env.Defer(func() { endTasks(env) }) // which runs before the engine's own clean-up
	if engine == nil {
		return nil
	}
	return engine.setUp(env)
}

// endTasks ends the daemon and the runners that a script has started.
func endTasks(env *testscript.Env) {
	if !disk.Exists(env.Getenv("STATE") + "/daemon") {
		return
	}
	program := filepath.Join(shared, "bin", "agentbox")
	_ = inScript(env, program, "task", "daemon", "stop").Run()
	if journal, err := task.In(env.Getenv("STATE")).Read(); err == nil && len(journal.Unfinished()) > 0 {
		_ = inScript(env, program, append([]string{"task", "cancel"}, journal.Unfinished()...)...).Run()
		_ = inScript(env, program, "task", "daemon", "stop").Run()
	}
}

func inScript(env *testscript.Env, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = env.Cd, env.Vars
	return cmd
}
