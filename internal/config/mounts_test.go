package config

import (
	"path"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

func FuzzMount(f *testing.F) {
	for _, seed := range []string{"./data:/data:ro", `"~/a b":./c:z,cached`, "${HOME}:$CONTAINER_HOME/x/../../..", "a:~", "::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mount, err := Dirs{Home: "/home/a:b", Settings: "/settings"}.ParseMount(text, "/project", "--mount")
		if err != nil {
			return
		}
		_, covers := disk.Within(mount.Target, BoxWorkdir)
		stray := slices.ContainsFunc(mount.Options, func(option string) bool { return !slices.Contains(engineMountOptions, option) })
		if covers || stray || !path.IsAbs(mount.Source) || mount.Target != path.Clean("/"+mount.Target) {
			t.Errorf("%q gave %+v", text, mount)
		}
	})
}

func TestAnOptionIsNotDroppedForAColonInThePath(t *testing.T) {
	if _, err := (Dirs{}).ParseMount("./data:/data:noexec", "/a:b", "--mount"); err == nil || !strings.Contains(err.Error(), "noexec") {
		t.Errorf("got %v", err)
	}
	if mount, err := (Dirs{}).ParseMount("./data:/data:ro", "/a:b", "--mount"); err != nil || !mount.ReadOnly {
		t.Errorf("got %+v, %v", mount, err)
	}
}
