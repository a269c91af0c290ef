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
	"kubernetes",         // there is a cluster, and a registry that it pulls from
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
		applies, err := labRuns(folder)
		if err != nil {
			t.Fatalf("lab/%s: %v", folder, err)
		}
		if !applies {
			continue
		}
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			runScripts(t, "lab/"+folder, engine)
		})
	}
}

// labRuns reports whether the scripts of the folder run in this environment.
// The cluster's environment leaves out lab/core, because its engine is the one that docker26 tests.
func labRuns(folder string) (bool, error) {
	if folder != "core" {
		return labHas(folder)
	}
	hasCluster, err := labHas("kubernetes")
	return !hasCluster, err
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
//	$KUBECONFIG     where there is a cluster: the contexts "admin" and "developer", which is current and has no rights
//	$REGISTRY       where there is a cluster: a registry that docker pushes to and the cluster pulls from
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
	if err := setUpCluster(env); err != nil {
		return err
	}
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

// setUpCluster gives a script its own copy of the kubeconfig, so that it may change the current context.
func setUpCluster(env *testscript.Env) error {
	original := os.Getenv("AGENTBOX_LAB_KUBECONFIG")
	if original == "" {
		return nil
	}
	content, err := os.ReadFile(original)
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(env.WorkDir, "lab-kubeconfig")
	env.Setenv("KUBECONFIG", kubeconfig)
	env.Setenv("REGISTRY", os.Getenv("AGENTBOX_LAB_REGISTRY"))
	return os.WriteFile(kubeconfig, content, 0o600)
}
