package setup

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"
)

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func newWorkspace(t *testing.T) string {
	dir := t.TempDir()
	shell(t, dir, "mkdir web; echo source >web/main.js; echo one >package-lock.json")
	return dir
}

// saveAfter runs a set-up script in a new workspace, and saves its result.
func saveAfter(t *testing.T, script string) (saved, error) {
	workspace, store := newWorkspace(t), saved(filepath.Join(t.TempDir(), "key"))
	before, err := listWorkspace(workspace)
	if err != nil {
		t.Fatal(err)
	}
	shell(t, workspace, script)
	return store, store.save(t.Context(), workspace, before)
}

func restore(t *testing.T, store saved, workspace string) error {
	files, err := store.open(workspace)
	if err != nil {
		return err
	}
	return files.copyTo(t.Context(), workspace, workspace+".scratch")
}

const install = "mkdir -p web/deps/a; echo tool >web/deps/a/run; chmod 755 web/deps/a/run; ln -s a/run web/deps/link; ln -s /nowhere dangling"

func TestEachWorkspaceGetsACopyOfItsOwn(t *testing.T) {
	store, err := saveAfter(t, install)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		workspace := newWorkspace(t)
		if err := restore(t, store, workspace); err != nil {
			t.Fatal(err)
		}
		got := shell(t, workspace, "test -x web/deps/link; cat web/deps/link; readlink dangling; echo changed >web/deps/a/run")
		if got != "tool\n/nowhere\n" {
			t.Errorf("got %q", got)
		}
	}
}

func TestASetUpThatDoesMoreThanAddFilesIsNotSaved(t *testing.T) {
	for _, script := range []string{"echo more >>web/main.js", "rm web/main.js", "chmod +x web/main.js", "mkfifo pipe"} {
		store, err := saveAfter(t, script)
		if left := shell(t, filepath.Dir(string(store)), "find . -mindepth 1 ! -name '*.lock'"); err == nil || left != "" {
			t.Errorf("%s: got %v, and these are left:\n%s", script, err, left)
		}
	}
}

func TestASaveRemovesWhatAKilledOneLeftAndKeepsTheNewest(t *testing.T) {
	workspace, dir := newWorkspace(t), t.TempDir()
	shell(t, dir, "mkdir -p 1 2 3 unfinished/files/web; touch -t 200101010000 1; touch unfinished/files/web/half")
	before, err := listWorkspace(workspace)
	if err != nil {
		t.Fatal(err)
	}
	shell(t, workspace, "touch web/made")
	if err := saved(filepath.Join(dir, "4")).save(t.Context(), workspace, before); err != nil {
		t.Fatal(err)
	}
	if got := shell(t, dir, "echo */ */files/web/*"); got != "2/ 3/ 4/ 4/files/web/made\n" {
		t.Errorf("got %q", got)
	}
}

func TestADamagedSetUpIsNeverUsed(t *testing.T) {
	for _, damage := range []string{
		"rm index.json", "echo { >index.json", "rm files/web/deps/a/run", ": >files/web/deps/a/run", "touch files/web/deps/extra", "rm -r files",
		"sleep 0.02; echo evil >files/web/deps/a/run",
	} {
		store, err := saveAfter(t, install)
		if err != nil {
			t.Fatal(err)
		}
		shell(t, string(store), damage)
		workspace := newWorkspace(t)
		if err := restore(t, store, workspace); !errors.Is(err, errDamaged) {
			t.Errorf("%s: got %v", damage, err)
		}
		shell(t, workspace, "test ! -e web/deps")
	}
}

func TestRestoringOverwritesNothingAndFollowsNoLink(t *testing.T) {
	store, err := saveAfter(t, install)
	if err != nil {
		t.Fatal(err)
	}
	for _, branch := range []string{"mkdir web/deps", "mv web elsewhere; ln -s elsewhere web", "rm -r web"} {
		workspace := newWorkspace(t)
		before := shell(t, workspace, branch+"; find . | sort")
		if err := restore(t, store, workspace); err == nil || shell(t, workspace, "find . | sort") != before {
			t.Errorf("%s: got %v", branch, err)
		}
	}
}

func TestInputs(t *testing.T) {
	for change, want := range map[string][2]bool{
		"echo two >package-lock.json":                       {true, false},
		"mkdir web/api; touch web/api/requirements-dev.txt": {true, false},
		"echo {} >web/package.json":                         {false, true},
		"mkdir node_modules; touch node_modules/yarn.lock":  {false, false},
		"echo more >web/main.js":                            {false, false},
	} {
		workspace := newWorkspace(t)
		before := ReadInputs(workspace)
		shell(t, workspace, change)
		if after := ReadInputs(workspace); [2]bool{after.Locks != before.Locks, after.Manifests != before.Manifests} != want {
			t.Errorf("%s: from %v to %v", change, before, after)
		}
	}
}

func TestReadScript(t *testing.T) {
	checkout := t.TempDir()
	shell(t, checkout, `mkdir .agentbox; printf '\357\273\277one\r\ntwo' >.agentbox/setup.sh`)
	if script, err := ReadScript(checkout); script != "one\ntwo" || err != nil {
		t.Errorf("got %q and %v", script, err)
	}
	shell(t, checkout, "ln -sf "+filepath.Join(newWorkspace(t), "web/main.js")+" .agentbox/setup.sh")
	if script, err := ReadScript(checkout); err == nil {
		t.Errorf("a link out of the checkout gave %q", script)
	}
}
