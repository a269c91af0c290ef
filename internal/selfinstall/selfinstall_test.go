package selfinstall

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

func tempHome(t *testing.T) config.Dirs {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("ZDOTDIR", "")
	t.Setenv("XDG_CONFIG_HOME", "")
	return config.Dirs{Home: home, Settings: filepath.Join(home, "settings")}
}

func put(t *testing.T, path, text string) string {
	t.Helper()
	if err := disk.Write(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// applier returns a function that makes changes and counts them.
func applier(t *testing.T) func([]Change, error) int {
	return func(changes []Change, err error) int {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range changes {
			if err := change.Do(); err != nil {
				t.Fatal(change.What, err)
			}
		}
		return len(changes)
	}
}

func TestInstallAndUninstall(t *testing.T) {
	for _, shell := range shells {
		dirs := tempHome(t)
		apply := applier(t)
		program := put(t, dirs.Home+"/download", "binary")
		rc := put(t, rcFileFor(dirs.Home, shell).path, "mine\n")
		apply(Install(dirs, program, "/bin/"+shell))
		if read(programPath(dirs)) != "binary" || !strings.Contains(read(rc), "$HOME/.local/bin/agentbox") {
			t.Errorf("%s: not installed: %s", shell, read(rc))
		}
		if apply(Install(dirs, program, shell)) != 0 {
			t.Errorf("%s: a second install changed something", shell)
		}
		apply(Uninstall(dirs))
		if read(rc) != "mine\n" || disk.Exists(dirs.Install()) {
			t.Errorf("%s: not uninstalled: %s", shell, read(rc))
		}
	}
}

func TestInstallReplacesTheBashToolAndKeepsACopy(t *testing.T) {
	dirs := tempHome(t)
	put(t, programPath(dirs), "#!/bin/bash")
	rc := put(t, dirs.Home+"/.bashrc", "export PATH=~/.local/bin/agentbox:$PATH\n")
	applier(t)(Install(dirs, put(t, dirs.Home+"/download", "binary"), "bash"))
	if read(filepath.Join(dirs.Install(), bashToolCopy)) != "#!/bin/bash" || !strings.HasPrefix(read(rc), installSection.start()) {
		t.Errorf("the copy is missing, or the old line is left: %s", read(rc))
	}
}

func TestGateOnFollowsALinkAndRefusesAnUnclosedBlock(t *testing.T) {
	dirs := tempHome(t)
	target := put(t, dirs.Home+"/dotfiles/bashrc", "mine")
	if err := os.Symlink(target, dirs.Home+"/.bashrc"); err != nil {
		t.Fatal(err)
	}
	applier(t)(GateOn(dirs, "/opt/agentbox", "bash"))
	if !disk.IsLink(dirs.Home+"/.bashrc") || !strings.HasPrefix(read(target), "mine\n"+gateSection.start()) {
		t.Errorf("got %s", read(target))
	}
	put(t, target, gateSection.start()+"\nmine\n")
	if _, err := GateOff(dirs); err == nil {
		t.Error("the user's lines would be removed")
	}
}

func TestSkillsKeepAnEditedFile(t *testing.T) {
	dir := tempHome(t).Home
	path := put(t, dir+"/a/SKILL.md", "edited")
	applier(t)(Skills(fstest.MapFS{"a/SKILL.md": {Data: []byte("new")}}, dir))
	if read(path) != "new" || read(path+".earlier") != "edited" {
		t.Errorf("got %q and %q", read(path), read(path+".earlier"))
	}
}
