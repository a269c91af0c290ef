package layout

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

func TestBlock(t *testing.T) {
	project := disk.Real(t.TempDir())
	err := errors.Join(disk.Write(filepath.Join(project, "conf/keys/a"), nil, 0o600), os.Symlink("/etc", filepath.Join(project, "outside")))
	if err != nil {
		t.Fatal(err)
	}
	const covered = "/app /app/conf /app/conf/keys; blocked: conf/keys"
	for text, want := range map[string]string{
		"conf/keys":                      covered,
		"./conf/keys/":                   covered,
		project + "/conf/keys":           covered,
		config.BoxWorkdir + "/conf/keys": covered,
		"missing":                        "/app; blocked: missing",
		"outside":                        "outside is a link to",
		"..":                             "is not inside the project",
		".":                              "is not inside the project",
	} {
		l := Layout{
			Messages: &ui.Messages{}, Files: Disk{}, Box: state.Identity{Workspace: project, Project: project}, Tree: project,
			Folder: state.Store{Dir: t.TempDir()}.Box("id"), Workdir: "/app", Mounts: []runtime.Mount{{Source: project, Target: "/app"}},
		}
		err := l.Block(text)
		l.Sort()
		var targets []string
		for _, mount := range l.Mounts {
			targets = append(targets, mount.Target)
		}
		got := strings.Join(targets, " ") + "; blocked: " + strings.Join(l.Blocked, " ")
		if err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q and %v", text, got, err)
		}
	}
}
