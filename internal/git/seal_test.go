package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// project is a repository whose branch "box" changes a file that main changes too, and whose ./tool leaves a marker.
type project struct {
	t           *testing.T
	dir, marker string
}

func newProject(t *testing.T) project {
	home := disk.Real(t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	p := project{t: t, dir: filepath.Join(home, "project"), marker: filepath.Join(home, "marker")}
	if err := disk.Write(filepath.Join(p.dir, "tool"), []byte("#!/bin/sh\ntouch "+p.marker+"\nexit 1\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	p.shell(`git init -q -b main && git config user.name n && git config user.email n@example.com &&
		mkdir hooks && for name in post-merge pre-merge-commit reference-transaction; do cp tool hooks/$name; done && cp tool git-merge-own &&
		echo '* filter=own merge=own' >.gitattributes && seq 9 >file && git add . && git commit -qm base &&
		git checkout -qb box && seq 10 >file && git commit -qam box &&
		git checkout -q main && seq 0 9 >file && git commit -qam main`)
	return p
}

func (p project) shell(script string) {
	p.t.Helper()
	command := exec.Command("sh", "-c", script)
	command.Dir = p.dir
	if out, err := command.CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func (p project) sealed() Git {
	checkout := InCheckout(proc.Runner{}, p.dir, filepath.Join(p.dir, ".git"))
	config, err := checkout.Config(p.t.Context())
	if err != nil {
		p.t.Fatal(err)
	}
	return checkout.Sealed(config)
}

func TestASealedMergeRunsNothingFromTheProject(t *testing.T) {
	settings := map[string]string{
		"hooks":          "git config core.hooksPath hooks",
		"global hooks":   "git config --global core.hooksPath hooks",
		"file monitor":   "git config core.fsmonitor ./tool",
		"filter":         "git config filter.own.smudge ./tool",
		"merge driver":   "git config --global merge.own.driver ./tool",
		"included file":  "git config --file ../more merge.own.driver ./tool && git config include.path ../../more",
		"signing":        "git config commit.gpgSign true && git config gpg.program ./tool",
		"key command":    "git config commit.gpgSign true && git config gpg.format ssh && git config gpg.ssh.defaultKeyCommand 'sh tool'",
		"merge strategy": "git config pull.twohead own",
		"merge options":  "git config branch.main.mergeOptions '-s own'",
	}
	for name, setting := range settings {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			t.Setenv("PATH", os.Getenv("PATH")+":"+p.dir)
			p.shell(setting)
			if err := p.sealed().Run(t.Context(), "merge", "--no-edit", "box"); err != nil {
				t.Fatal(err)
			}
			if disk.Exists(p.marker) {
				t.Fatal("the project's program ran")
			}
			p.shell("git reset -q --hard HEAD~; git merge --no-edit box; true")
			if !disk.Exists(p.marker) {
				t.Fatal("plain git does not run the program either, so this case shows nothing")
			}
		})
	}
}

func TestASealedGitDoesNotSeeASettingThatIsNew(t *testing.T) {
	p := newProject(t)
	p.shell("git config future.program ./tool && git config --global hook.m.command ./tool && git config core.autocrlf input")
	t.Setenv("GIT_CONFIG_PARAMETERS", "'future.other=./tool'")
	seen, err := p.sealed().Output(t.Context(), "config", "--list")
	if err != nil || strings.Contains(seen, "./tool") || !strings.Contains(seen, "core.autocrlf=input") {
		t.Errorf("git sees %s, with error %v", seen, err)
	}
}

func TestOperation(t *testing.T) {
	for _, want := range []Operation{"merge", "rebase", "cherry-pick", "revert"} {
		p := newProject(t)
		p.shell("echo other >file && git commit -qam other && ! git " + string(want) + " box")
		g := p.sealed()
		conflicts, err := g.Conflicts(t.Context())
		if got := g.Operation(t.Context()); got != want || err != nil || !slices.Equal(conflicts, []string{"file"}) {
			t.Errorf("after %s: operation %q, conflicts %q, error %v", want, got, conflicts, err)
		}
		p.shell("git " + string(want) + " --abort")
		if got := g.Operation(t.Context()); got != "" {
			t.Errorf("after the abort of %s: %q", want, got)
		}
	}
}
