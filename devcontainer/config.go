package devcontainer

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Config is what agentbox uses of a devcontainer.json. It names an Image, a Dockerfile or neither.
type Config struct {
	Image string
	// Dockerfile and Context are absolute.
	Dockerfile, Context string
	Target              string
	// Args are NAME=VALUE, in the order of their names.
	Args []string
	// Skipped names what the file asks for and does not get.
	Skipped []string
}

type document struct {
	Image string `json:"image"`
	Build struct {
		Dockerfile string                     `json:"dockerfile"`
		Context    string                     `json:"context"`
		Target     string                     `json:"target"`
		Args       map[string]json.RawMessage `json:"args"`
		Options    json.RawMessage            `json:"options"`
		CacheFrom  json.RawMessage            `json:"cacheFrom"`
	} `json:"build"`
	// The older spelling of build.dockerfile and build.context.
	DockerFile string `json:"dockerFile"`
	Context    string `json:"context"`
}

// handled are the keys that are used, or that only an editor needs.
var handled = []string{
	"image", "build", "dockerFile", "context",
	"name", "$schema", "customizations", "settings", "extensions", "portsAttributes", "otherPortsAttributes", "hostRequirements",
}

// Load reads the configuration at path for the project in that folder.
func Load(project, path string) (Config, error) {
	file, err := readSource(path)
	if err != nil {
		return Config{}, err
	}
	doc, err := decode[document](file)
	if err != nil {
		return Config{}, err
	}
	keys, err := decode[map[string]json.RawMessage](file)
	if err != nil {
		return Config{}, err
	}
	keys["build.options"], keys["build.cacheFrom"] = doc.Build.Options, doc.Build.CacheFrom
	var result Config
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(handled, key) && !isEmpty(keys[key]) {
			result.Skipped = append(result.Skipped, key)
		}
	}

	dockerfile, context := doc.Build.Dockerfile, doc.Build.Context
	if doc.DockerFile != "" {
		dockerfile, context = doc.DockerFile, doc.Context
	}
	if dockerfile == "" {
		result.Image = result.expand(project, doc.Image)
		return result, nil
	}
	dir := filepath.Dir(path)
	result.Target = result.expand(project, doc.Build.Target)
	result.Dockerfile = resolve(dir, result.expand(project, dockerfile))
	result.Context = resolve(dir, result.expand(project, cmp.Or(context, ".")))
	for _, name := range slices.Sorted(maps.Keys(doc.Build.Args)) {
		value := string(doc.Build.Args[name]) // a number or boolean stays as written
		_ = json.Unmarshal(doc.Build.Args[name], &value)
		result.Args = append(result.Args, name+"="+result.expand(project, value))
	}
	return result, result.checkPaths(project, path)
}

func (c *Config) checkPaths(project, file string) error {
	_, fileInProject := disk.Within(project, file)
	for _, path := range []string{c.Dockerfile, c.Context} {
		// A project must not get the host's other files into an image by asking.
		if _, inside := disk.Within(project, disk.Real(path)); !inside && fileInProject {
			return ui.Fail("%s: %s lies outside the project", file, disk.Real(path)).
				Hint("if you trust it, build it yourself and pass --image; or pass --no-devcontainer")
		}
	}
	if !isFile(c.Dockerfile) {
		return ui.Fail("%s: the Dockerfile %s does not exist", file, c.Dockerfile).Hint(skipHint)
	}
	if !disk.IsDir(c.Context) {
		return ui.Fail("%s: the build context %s is not a folder", file, c.Context).Hint(skipHint)
	}
	return nil
}

// expand replaces the variables that tell nothing of the host's environment. ${localEnv:…} gets
// its default, and is noted as skipped.
func (c *Config) expand(project, text string) string {
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "${")
		variable, after, found := strings.Cut(rest, "}")
		if !found {
			return out.String() + text
		}
		value := "${" + variable + "}"
		switch kind, argument, _ := strings.Cut(variable, ":"); kind {
		case "localWorkspaceFolder":
			value = project
		case "localWorkspaceFolderBasename":
			value = filepath.Base(project)
		case "containerWorkspaceFolder":
			value = config.BoxWorkdir
		case "containerWorkspaceFolderBasename":
			value = filepath.Base(config.BoxWorkdir)
		case "localEnv", "env":
			var name string
			name, value, _ = strings.Cut(argument, ":")
			if skipped := "${" + kind + ":" + name + "}"; !slices.Contains(c.Skipped, skipped) {
				c.Skipped = append(c.Skipped, skipped)
			}
		}
		out.WriteString(before + value)
		text = after
	}
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func isEmpty(value json.RawMessage) bool {
	return slices.Contains([]string{"", "null", "{}", "[]", `""`}, strings.Join(strings.Fields(string(value)), ""))
}
