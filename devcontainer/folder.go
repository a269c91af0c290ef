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

// resolveFolder comes first, as the value of ${containerWorkspaceFolder}.
func (r *resolver) resolveFolder() {
	r.WorkspaceFolder = r.defaultProjectPath()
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
		r.skip("workspaceMount of %s alone: git works at %s, which has the whole project", relative, config.BoxWorkdir)
		r.addMount(&Mount{Kind: MountProject, Source: relative, Target: target})
	} else if spec.kind != MountHost || !r.takeAsProject(source, target) {
		r.ProjectPath = target
		r.skip("workspaceMount: the box's own workspace is mounted at %s, not %s", target, cmp.Or(spec.source, "a volume"))
	}
}

// takeAsProject recognises a mount of the project, or of a folder above it as the compose templates
// have. The box gets the project alone, at the place where it would have been.
func (r *resolver) takeAsProject(source, target string) bool {
	relative, holds := disk.Within(source, r.file.Project)
	if !holds || r.ProjectPath != "" {
		return false
	}
	place := path.Join(target, relative)
	if _, leads := disk.Within(target, r.WorkspaceFolder); !leads && relative != "." {
		return false
	}
	r.ProjectPath = place
	// The file may assume another name for the checkout's folder.
	if _, inside := disk.Within(place, r.WorkspaceFolder); !inside && relative != "." && path.Dir(r.WorkspaceFolder) == path.Dir(place) {
		r.ProjectPath = r.WorkspaceFolder
	}
	return true
}

// placeProject settles what workspaceMount and the compose file have left open.
func (r *resolver) placeProject() {
	if _, inside := disk.Within(r.defaultProjectPath(), r.WorkspaceFolder); inside || r.WorkspaceFolder == "/workspaces" {
		r.ProjectPath = cmp.Or(r.ProjectPath, r.defaultProjectPath())
	}
	r.ProjectPath = cmp.Or(r.ProjectPath, r.WorkspaceFolder)
	_, belowLink := disk.Within(config.BoxWorkdir, r.ProjectPath)
	system := slices.Contains(strings.Fields("/bin /dev /etc /lib /proc /root /sbin /sys /tmp /usr /var"), r.ProjectPath)
	if !usableTarget(r.ProjectPath) || system || belowLink && r.ProjectPath != config.BoxWorkdir {
		r.skip("workspaceFolder: the project cannot be mounted at %s", r.ProjectPath)
		r.ProjectPath, r.WorkspaceFolder = r.defaultProjectPath(), r.defaultProjectPath()
	}
	if r.WorkspaceFolder == "/" || r.file.workspaceFolder == "" && r.Compose != nil {
		r.WorkspaceFolder = r.ProjectPath
	}
}
