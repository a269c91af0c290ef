package workspace

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// boxTools are the package managers' folders in a staged or imported box.
var boxTools = preset.Tools{Cache: mailbox.Cache, Own: config.BoxPrivate + "/tools"}

// toolsFolder, in the box's folder, is mounted at boxTools.Own.
const toolsFolder = "tools"

// useTools points the package managers at their folders, and has the command start in subfolder, after the installs.
func useTools(r *spec.Resolver, subfolder string, installs []string) {
	r.Container.Env = append(r.Container.Env, boxTools.Env()...)
	r.Command.SetUp += mailbox.ChangeDir(subfolder)
	for _, install := range installs {
		r.Command.SetUp += "echo " + ui.Quote("agentbox: "+install) + " >&2; { " + install + "; } >&2 || exit\n"
	}
}

func mountTools(l *layout.Layout, downloads string) {
	l.Mount(runtime.Mount{Source: downloads, Target: boxTools.Cache})
	l.Mount(runtime.Mount{Source: l.Folder.Path(toolsFolder), Target: boxTools.Own})
}

var reservedPaths = []string{
	config.BoxHome, config.BoxPrivate, config.BoxLayer, preset.Scratch,
	"/usr/local/bin", "/usr/local/lib", "/usr/lib", "/dev", "/etc", "/proc", "/sys",
}

// PathInBox is where a staged or imported box has its workspace. If it can, it uses the path that the host has,
// so that what tools record of that path also holds outside the box.
func PathInBox(workspace string) string {
	overlaps := func(dir string) bool { return disk.IsWithin(dir, workspace) || disk.IsWithin(workspace, dir) }
	if fitsMountOption(workspace) && !slices.ContainsFunc(reservedPaths, overlaps) {
		return workspace
	}
	name := state.Identity{Project: workspace}.ContainerName()
	return path.Join("/workspaces", strings.TrimSuffix(strings.TrimPrefix(name, "agentbox-"), "-"))
}

func fitsMountOption(path string) bool {
	return !strings.ContainsAny(path, `,:"\`) && !strings.ContainsFunc(path, unicode.IsControl)
}
