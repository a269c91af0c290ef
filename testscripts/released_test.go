package testscripts

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// The tests of this file hold what the last release promised. released/README.md describes them.

func init() {
	commands["install"] = affirmative(cmdInstall)
	commands["recordedkeys"] = affirmative(cmdRecordedKeys)
	commands["recordedvalues"] = affirmative(cmdRecordedValues)
	commands["samevalues"] = affirmative(cmdSameValues)
	commands["sameplan"] = affirmative(cmdSamePlan)
}

func TestCompatibleCommands(t *testing.T) {
	if testing.Short() {
		t.Skip("starts agentbox several hundred times")
	}
	refuseToRecordOtherPrograms(t)
	runScripts(t, "released/cli", nil)
}

// TestEngineUpgrade has the released program write its state, and the current one go on with that state.
func TestEngineUpgrade(t *testing.T) {
	names := []string{"docker"}
	if depth() == all {
		names = append(names, "podman")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			engine := findEngine(t, name)
			released := releasedProgram(t)
			refuseToRecordOtherPrograms(t)
			buildReleasedImage(t, released, name)
			runScripts(t, "released/upgrade", engine, "RELEASED="+released, "CURRENT="+currentProgram())
		})
	}
}

func currentProgram() string { return filepath.Join(shared, "bin", "agentbox") }

// releasedProgram returns the path of the released agentbox, and builds it if dev.sh has not tried to.
func releasedProgram(t *testing.T) string {
	t.Helper()
	path, provided := os.LookupEnv("AGENTBOX_TEST_RELEASED_BINARY")
	if !provided {
		path = buildReleasedProgram(t)
	}
	if path == "" {
		const reason = "the released commit is not in this checkout's history"
		if os.Getenv("CI") != "" {
			t.Fatal(reason)
		}
		t.Skip(reason)
	}
	return path
}

// buildReleasedProgram returns an empty path if the history lacks the released commit.
func buildReleasedProgram(t *testing.T) string {
	t.Helper()
	const statusNotInHistory = 3
	var stderr bytes.Buffer
	build := exec.Command("released/build.sh")
	build.Stderr = &stderr
	folder, err := build.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if exited && exit.ExitCode() == statusNotInHistory {
		return ""
	}
	if err != nil {
		t.Fatalf("cannot build the released agentbox: %v\n%s", err, &stderr)
	}
	return filepath.Join(strings.TrimSpace(string(folder)), "agentbox")
}

// buildReleasedImage builds the release's built-in image once, so that the scripts do not race to build it.
func buildReleasedImage(t *testing.T, released, engineName string) {
	launch := exec.Command(released, "--"+engineName, "--no-git-worktree", "--agent=none", "--", "true")
	launch.Dir = t.TempDir()
	launch.Env = append(os.Environ(), "AGENTBOX_HOME="+t.TempDir())
	output, err := launch.CombinedOutput()
	if err != nil {
		t.Fatalf("the first launch of the released agentbox failed: %v\n%s", err, output)
	}
}

// recording is true if the tests write the files in released/recorded instead of comparing with them.
func recording() bool { return os.Getenv("AGENTBOX_TEST_RECORD") != "" }

// refuseToRecordOtherPrograms keeps a failing test from being silenced with the current program's answers.
func refuseToRecordOtherPrograms(t *testing.T) {
	if !recording() {
		return
	}
	err := exec.Command("cmp", currentProgram(), releasedProgram(t)).Run()
	if err != nil {
		t.Fatal("only the released agentbox may be recorded: see released/README.md")
	}
}

// recorded returns a file of released/recorded. While recording, it first fills that file with content.
func recorded(name, content string) (string, error) {
	path := filepath.Join("released", "recorded", name)
	if recording() {
		err := os.WriteFile(path, []byte(content), 0o644)
		if err != nil {
			return "", err
		}
	}
	stored, err := os.ReadFile(path)
	return string(stored), err
}

// install PROGRAM makes that program the script's agentbox. Like an upgrade, it replaces the file
// by a rename, under the processes that still run the earlier one.
func cmdInstall(ts *testscript.TestScript, args []string) {
	target := filepath.Join(ts.Getenv("WORK"), "bin", "agentbox")
	// A file that this process has open for writing could not be started by a parallel script's child.
	ts.Check(ts.Exec("cp", args[0], target+".new"))
	ts.Check(os.Rename(target+".new", target))
}
