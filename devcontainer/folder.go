package devcontainer

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

func (r *resolver) defaultProjectPath() string { return "/workspaces/" + filepath.Base(r.file.Project) }

// resolveFolder sets WorkspaceFolder. It must run first, because other values use the result as ${containerWorkspaceFolder}.
func (r *resolver) resolveFolder() {
	r.WorkspaceFolder = path.Join(r.defaultProjectPath(), r.in.Subfolder)
	spec := r.file.workspaceMount
	if written := r.file.workspaceFolder; written != "" {
		r.WorkspaceFolder = path.Join("/", r.forBox(r.file.Name, "workspaceFolder", written).Reveal())
	}
	if spec == nil || spec.kind == "" || r.file.Kind() == KindCompose {
		return
	}
	target := path.Join("/", r.forBox(r.file.Name, "workspaceMount", spec.target).Reveal())
	if r.file.workspaceFolder == "" {
		r.WorkspaceFolder = target
	}
	source := disk.Real(resolve(r.file.Project, r.onHost(spec.source).Reveal()))
	if relative, inside := disk.Within(r.file.Project, source); inside && relative != "." && spec.kind == MountHost && usableTarget(target) {
		r.ProjectPath = config.BoxWorkdir
		r.skip("workspaceMount: it mounts only %s, so git works only at %s, where the whole project is mounted", relative, config.BoxWorkdir)
		r.addMount(&Mount{Kind: MountProject, Source: relative, Target: target})
		return
	}
	mountsProject := spec.kind == MountHost && r.useAsProjectMount(source, target)
	if !mountsProject {
		r.ProjectPath = target
		r.skip("workspaceMount: the box's own workspace is mounted at %s, not %s", target, cmp.Or(spec.source, "a volume"))
	}
}

// useAsProjectMount sets ProjectPath and returns true if source is the project, or a folder above the project as in the compose
// templates. The box gets the project alone, at the place where that mount would have put it.
func (r *resolver) useAsProjectMount(source, target string) bool {
	relative, holds := disk.Within(source, r.file.Project)
	if !holds || r.ProjectPath != "" {
		return false
	}
	place := path.Join(target, relative)
	if !disk.IsWithin(target, r.WorkspaceFolder) && relative != "." {
		return false
	}
	r.ProjectPath = place
	// The file may assume another name for the checkout's folder.
	if !disk.IsWithin(place, r.WorkspaceFolder) && relative != "." && path.Dir(r.WorkspaceFolder) == path.Dir(place) {
		r.ProjectPath = r.WorkspaceFolder
	}
	return true
}

// placeProject chooses ProjectPath if neither workspaceMount nor the compose file has done so, and replaces an unusable path.
func (r *resolver) placeProject() {
	if disk.IsWithin(r.defaultProjectPath(), r.WorkspaceFolder) || r.WorkspaceFolder == "/workspaces" {
		r.ProjectPath = cmp.Or(r.ProjectPath, r.defaultProjectPath())
	}
	r.ProjectPath = cmp.Or(r.ProjectPath, r.WorkspaceFolder)
	belowLink := disk.IsWithin(config.BoxWorkdir, r.ProjectPath)
	system := slices.Contains(strings.Fields("/bin /dev /etc /lib /proc /root /sbin /sys /tmp /usr /var"), r.ProjectPath)
	if !usableTarget(r.ProjectPath) || system || belowLink && r.ProjectPath != config.BoxWorkdir {
		r.skip("workspaceFolder: the project cannot be mounted at %s", r.ProjectPath)
		r.ProjectPath = r.defaultProjectPath()
		r.WorkspaceFolder = r.ProjectPath
	}
	if r.WorkspaceFolder == "/" || r.file.workspaceFolder == "" && r.Compose != nil {
		r.WorkspaceFolder = r.ProjectPath
	}
	if r.WorkspaceFolder == r.ProjectPath {
		r.WorkspaceFolder = path.Join(r.ProjectPath, r.in.Subfolder)
	}
}
