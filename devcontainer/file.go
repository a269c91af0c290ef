package devcontainer

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/textfile"
	"agentbox/internal/worktree"
)

// Label is the name of the image label that holds settings.
const Label = "devcontainer.metadata"

// File is a devcontainer.json whose types have been checked.
type File struct {
	// Path is absolute, and Name is the path from Project.
	Project, Path, Name string
	// stored maps a path to the place to read it from.
	stored func(path string) string

	entry
	image                           string
	build                           buildSpec
	composeFiles, runServices       []string
	service                         string
	features                        []featureUse
	installOrder                    []string
	workspaceFolder                 string
	workspaceMount                  *mountSpec
	runArgs                         []runArg
	appPorts                        []string
	initialize                      []command
	stages, unknown, ignored        []string
	keepUserID, keepRunning, hasGPU bool
}

type buildSpec struct {
	dockerfile, context, target string
	args                        []setting
	cacheFrom, options          []string
}

var fileKeys = strings.Fields(`image build dockerFile context dockerComposeFile service runServices features overrideFeatureInstallOrder
	workspaceFolder workspaceMount runArgs appPort initializeCommand updateRemoteUserUID shutdownAction hostRequirements name $schema`)

// Open reads the configuration at path. If stored is not nil, it says where to read each of the
// project's files from.
func Open(project, path string, stored func(path string) string) (*File, error) {
	if stored == nil {
		stored = func(path string) string { return path }
	}
	text, err := textfile.Read(stored(path))
	if err != nil {
		return nil, err
	}
	root, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	f := root.fields()
	if root.kind() == kindNull {
		root.fail("must be an object")
	}
	file := &File{
		Project:         project,
		Path:            path,
		Name:            path,
		stored:          stored,
		image:           f["image"].string(),
		build:           readBuild(f),
		composeFiles:    lists.Map(f["dockerComposeFile"].itemsOrSelf(), node.string),
		service:         f["service"].string(),
		runServices:     lists.Map(f["runServices"].items(), node.string),
		features:        readFeatureUses(f["features"]),
		installOrder:    lists.Map(f["overrideFeatureInstallOrder"].items(), node.string),
		workspaceFolder: f["workspaceFolder"].string(),
		runArgs:         readRunArgs(f["runArgs"]),
		appPorts:        lists.Map(f["appPort"].itemsOrSelf(), node.scalar),
		initialize:      readCommands(f[initializeStage]),
		keepUserID:      f["updateRemoteUserUID"].kind() != kindNull && !f["updateRemoteUserUID"].boolean(),
		keepRunning:     f["shutdownAction"].oneOf("none", "stopContainer", "stopCompose") == "none",
		hasGPU:          !slices.Contains([]rune{kindNull, 'f', kindString}, rune(f["hostRequirements"].fields()["gpu"].kind())),
	}
	if name, inside := disk.Within(project, path); inside {
		file.Name = name
	}
	file.entry = readEntry(file.Name, f)
	if mount := f["workspaceMount"]; !mount.isEmpty() {
		file.workspaceMount = new(readMount(mount))
	}
	if file.Kind() == KindCompose && file.service == "" {
		f["dockerComposeFile"].fail("also needs the property service, which names the service that the agent runs in")
	}
	for _, member := range root.members() {
		if !slices.Contains(fileKeys, member.key) && !slices.Contains(entryKeys, member.key) && !member.isEmpty() {
			file.unknown = append(file.unknown, member.key)
		}
	}
	for _, stage := range append([]string{initializeStage}, stages...) {
		if f[stage].kind() != kindNull {
			file.stages = append(file.stages, stage)
		}
	}
	file.ignored = root.ignored
	return file, root.err
}

func readBuild(f fields) buildSpec {
	b := f["build"].fields()
	build := buildSpec{
		dockerfile: b["dockerfile"].string(),
		context:    cmp.Or(b["context"].string(), f["context"].string()),
		target:     b["target"].string(),
		args:       readSettings(b["args"]),
		cacheFrom:  lists.Map(b["cacheFrom"].itemsOrSelf(), node.string),
		options:    lists.Map(b["options"].items(), node.scalar),
	}
	if legacy := f["dockerFile"].string(); legacy != "" {
		build.dockerfile = legacy
		build.context = f["context"].string()
	}
	return build
}

// What a configuration makes its container from.
const (
	KindImage      = "image"
	KindDockerfile = "dockerfile"
	KindCompose    = "compose"
)

// Kind says what the container is made from. A file that names no source has KindImage.
func (f *File) Kind() string {
	switch {
	case f.build.dockerfile != "":
		return KindDockerfile
	case f.image == "" && len(f.composeFiles) > 0:
		return KindCompose
	}
	return KindImage
}

// Stored returns the place to read one of the project's files from.
func (f *File) Stored(path string) string { return f.stored(path) }

// fromConfigDir resolves a path that is relative to the folder of devcontainer.json.
func (f *File) fromConfigDir(path string) string { return resolve(filepath.Dir(f.Path), path) }

// owns returns where a path really leads, and reports whether the project may use that place without consent. A
// devcontainer.json outside the project is the user's own choice, so every path that it names is allowed.
func (f *File) owns(path string) (actual string, owned bool) {
	fileInProject := disk.IsWithin(f.Project, f.Path)
	actual = disk.Real(path)
	name, inside := disk.Within(f.Project, actual)
	hidden := slices.ContainsFunc(strings.Split(strings.ToLower(name), "/"), func(part string) bool { return part == ".git" || part == worktree.Folder })
	return actual, inside && !hidden || !fileInProject
}

// ownsStored is like owns, but also allows a path that is read from a stored copy.
func (f *File) ownsStored(path string) (actual string, owned bool) {
	if f.stored(path) != path {
		return path, true
	}
	return f.owns(path)
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Parts lists the other files and folders that make up the configuration, as far as they can be told.
func (f *File) Parts() []string {
	features, _ := f.Features(func(string, string) (string, string, error) { return "", "", nil })
	setup, _ := f.Resolve(Inputs{})
	parts := []string{f.lockFile(), setup.Dockerfile}
	for _, feature := range features {
		parts = append(parts, feature.Dir)
	}
	if setup.Compose != nil {
		parts = append(parts, setup.Compose.Files...)
		for _, service := range setup.Compose.Services {
			parts = append(parts, service.Dockerfile)
		}
	}
	return slices.DeleteFunc(parts, func(path string) bool { return path == "" })
}
