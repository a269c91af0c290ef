package testscripts

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// labTraits are the ways in which the lab's environments differ. A script asks for one with [lab:TRAIT].
// The scripts in lab/TRAIT/ run only where the environment has that trait.
var labTraits = []string{
	"git",                // the host has git 2.56
	"reftable",           // new repositories keep their references in a reftable
	"relative-worktrees", // git links worktrees by relative paths
	"vm",                 // the engine is in a VM, real or not, and sees only the user's home
	"qemu",               // the VM is real, with cgroup v2
	"ignore-case",        // the user's home ignores letter case
	"own-loopback",       // a box on "the host's network" does not have the user's loopback
	"rootless-docker",    // the caller is root in a box
	"docker-shim",        // docker is a script that runs podman
}

// TestLab runs the scenarios on the environment that `./dev.sh lab` has started.
func TestLab(t *testing.T) {
	name := os.Getenv("AGENTBOX_LAB_ENGINE")
	if name == "" {
		t.Skip("needs an environment: ./dev.sh lab NAME")
	}
	engine := findEngine(t, name)
	scripts, err := filepath.Glob("lab/*/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	var folders []string
	for _, script := range scripts {
		folders = append(folders, filepath.Base(filepath.Dir(script)))
	}
	for _, folder := range slices.Compact(folders) {
		if folder != "core" {
			applies, err := labHas(folder)
			if err != nil {
				t.Fatalf("lab/%s: %v", folder, err)
			}
			if !applies {
				continue
			}
		}
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			runScripts(t, "lab/"+folder, engine)
		})
	}
}

// labHas reports whether the running environment has the trait. Outside the lab it has none.
func labHas(trait string) (bool, error) {
	if !slices.Contains(labTraits, trait) {
		return false, fmt.Errorf("%q is not one of the lab's traits: %s", trait, strings.Join(labTraits, ", "))
	}
	return slices.Contains(strings.Fields(os.Getenv("AGENTBOX_LAB_TRAITS")), trait), nil
}

// setUpLab gives a script the git settings of the lab's user, and these variables:
//
//	$HOST_ADDRESS   where a box on "the host's network" reaches a server of the script's
//	$TMPDIR         a folder that a VM does not share
func setUpLab(env *testscript.Env) error {
	if os.Getenv("AGENTBOX_LAB_ENGINE") == "" {
		return nil
	}
	// The lab has a /var/tmp of its own, which goes when the lab ends.
	temporary, err := os.MkdirTemp("/var/tmp", "script-")
	if err != nil {
		return err
	}
	env.Setenv("TMPDIR", temporary)
	env.Setenv("HOST_ADDRESS", os.Getenv("AGENTBOX_LAB_HOST_ADDRESS"))
	settings := os.Getenv("AGENTBOX_LAB_GITCONFIG")
	if settings == "" {
		return nil
	}
	out, err := inScript(env, "git", "config", "--global", "include.path", settings).CombinedOutput()
	if err != nil {
		return fmt.Errorf("git config: %w\n%s", err, out)
	}
	return nil
}
