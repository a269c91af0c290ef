package devcontainer

import (
	"cmp"
	"encoding/csv"
	"path"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

// The kinds of Mount.
const (
	// MountProject has a Source within the box's own workspace.
	MountProject = "project"
	MountHost    = "bind"
	// MountVolume has no Source if it lasts only as long as the container.
	MountVolume = "volume"
	MountTmpfs  = "tmpfs"
)

// Mount is something to mount in the box or in a service.
type Mount struct {
	Kind     string `json:"kind"`
	Source   string `json:"source,omitempty"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only"`
	// Private is true for a volume that belongs to the box, and is removed with the box.
	Private bool `json:"private,omitempty"`
	// Options are further fields of the engine's --mount.
	Options []string `json:"options,omitempty"`
}

// mountSpec is a mount as it is written.
type mountSpec struct {
	kind, source, target string
	readOnly             bool
	options              []string
}

func readMount(n node) mountSpec {
	var fields []string
	if n.kind() == kindObject {
		for _, member := range n.members() {
			if member.key != "external" { // only for compose
				fields = append(fields, member.key+"="+member.scalar())
			}
		}
	} else {
		fields = mountFields(n.string())
	}
	spec, problem := parseMount(fields)
	if problem != "" {
		n.ignore(problem)
		return mountSpec{}
	}
	return spec
}

func mountFields(text string) []string {
	reader := csv.NewReader(strings.NewReader(text))
	reader.LazyQuotes = true
	reader.TrimLeadingSpace = true
	fields, _ := reader.Read()
	return fields
}

// parseMount reads the fields of a --mount. It runs before variables are replaced, so that a comma in a variable's value cannot
// start a new field.
func parseMount(fields []string) (spec mountSpec, problem string) {
	spec.kind = MountVolume
	for _, field := range fields {
		switch key, value, _ := strings.Cut(field, "="); strings.ToLower(key) {
		case "type":
			spec.kind = value
		case "source", "src":
			spec.source = value
		case "target", "destination", "dst":
			spec.target = value
		case "readonly", "ro":
			spec.readOnly = value != "false" && value != "0"
		case "", "consistency", "relabel", "z":
		default:
			spec.options = append(spec.options, field)
		}
	}
	switch {
	case !slices.Contains([]string{MountHost, MountVolume, MountTmpfs}, spec.kind):
		return spec, "is not of the type bind, volume or tmpfs"
	case spec.target == "":
		return spec, "has no target, as in type=volume,source=NAME,target=/path"
	case spec.kind == MountHost && spec.source == "":
		return spec, "has no source"
	}
	return spec, ""
}

// parseVolume reads [SOURCE:]TARGET[:OPTIONS].
func parseVolume(text string) mountSpec {
	var fields []string
	for start, depth, i := 0, 0, 0; i <= len(text); i++ {
		switch {
		case i == len(text) || text[i] == ':' && depth == 0:
			fields = append(fields, text[start:i])
			start = i + 1
		case text[i] == '{':
			depth++
		case text[i] == '}':
			depth--
		}
	}
	if len(fields) == 1 {
		return mountSpec{kind: MountVolume, target: text}
	}
	spec := mountSpec{kind: MountVolume, source: fields[0], target: fields[1]}
	spec.readOnly = len(fields) > 2 && slices.Contains(strings.Split(fields[2], ","), "ro")
	if strings.Contains(spec.source, "/") || strings.IndexAny(spec.source, ".~") == 0 || strings.HasSuffix(spec.source, "${localWorkspaceFolder}") {
		spec.kind = MountHost
	}
	return spec
}

// resolveMount returns nil for a mount that is left out.
func (r *resolver) resolveMount(from, property string, spec mountSpec) *Mount {
	mount := &Mount{Kind: spec.kind, Target: path.Clean(r.forBox(from, property, spec.target).Reveal()), ReadOnly: spec.readOnly}
	if !usableTarget(mount.Target) {
		r.skip("%s: nothing can be mounted at %s", property, spec.target)
		return nil
	}
	harmless := func(option string) bool {
		key, value, _ := strings.Cut(option, "=")
		return slices.Contains([]string{"tmpfs-size", "tmpfs-mode", "volume-nocopy"}, key) && !strings.ContainsAny(value, "$,")
	}
	for _, option := range spec.options {
		if harmless(option) || r.askForContainer(from, property, "mount "+spec.target+" with the option "+option) {
			mount.Options = append(mount.Options, r.onHost(option).Reveal())
		}
	}
	source := r.onHost(spec.source)
	readsHost := strings.Contains(spec.source, "${localEnv:") || strings.Contains(spec.source, "${env:")
	switch {
	case spec.kind == MountHost:
		shown := ""
		if readsHost {
			shown = spec.source
		}
		return r.resolveBind(from, property, mount, resolve(r.file.Project, source.Reveal()), shown)
	case spec.kind == MountVolume && spec.source != "":
		// Parallel branches must not share a node_modules.
		inProject := disk.IsWithin(r.ProjectPath, mount.Target)
		question := "use the engine's volume " + spec.source + " at " + spec.target + ", which other containers may share"
		mount.Private = true
		switch {
		case strings.Contains(spec.source, "${devcontainerId}") && !readsHost:
			mount.Source = volumeName(source.Reveal())
		case !inProject && r.askForContainer(from, property, question):
			mount.Source = source.Reveal()
			mount.Private = false
		default:
			mount.Source = r.privateName(r.scope("", "", func(string) bool { return false }).expand(spec.source).Reveal())
		}
	}
	return mount
}

// resolveBind completes a bind mount, or returns nil if it lacks consent. A source inside the project needs no consent, because
// the box has those files anyway. If source may hold a secret, shown is the text to display in its place.
func (r *resolver) resolveBind(from, property string, mount *Mount, source, shown string) *Mount {
	actual := disk.Real(source)
	if relative, inside := disk.Within(r.file.Project, actual); inside && shown == "" {
		mount.Kind, mount.Source = MountProject, relative
		return mount
	}
	if shown != "" && actual != source {
		shown += ", a link to " + actual + ","
	}
	verb := "read and write "
	if mount.ReadOnly {
		verb = "read "
	}
	text := verb + cmp.Or(shown, actual) + " of your machine, mounted at " + mount.Target
	if strings.HasSuffix(actual, ".sock") {
		text = "control whatever listens on " + cmp.Or(shown, actual) + " of your machine, mounted at " + mount.Target
	}
	mount.Source = actual
	if !r.decide(Ask{From: from, Property: property, Text: text, Lasting: true, detail: actual}) {
		return nil
	}
	return mount
}

// addMount lets the last mount at a target win.
func (r *resolver) addMount(mount *Mount) {
	if mount != nil && mount.Target != r.ProjectPath {
		r.Mounts = append(slices.DeleteFunc(r.Mounts, func(other Mount) bool { return other.Target == mount.Target }), *mount)
	}
}

// privateName names an engine object that belongs to the box.
func (r *resolver) privateName(name string) string {
	return strings.TrimSuffix("agentbox-"+r.in.ID+"-"+volumeName(name), "-")
}

func volumeName(text string) string {
	return strings.TrimLeft(strings.Map(func(r rune) rune {
		if r == '_' || r == '.' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '-'
	}, text), "-_.")
}

// usableTarget is false where a mount would hide agentbox's own files.
func usableTarget(target string) bool {
	return path.IsAbs(target) && !slices.ContainsFunc([]string{config.BoxPrivate, config.BoxLayer, config.BoxWorkdir}, func(own string) bool {
		covers := disk.IsWithin(target, own)
		inside := disk.IsWithin(own, target)
		return covers && target != config.BoxWorkdir || inside && own != config.BoxWorkdir
	})
}
