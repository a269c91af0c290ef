package quarantine

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"agentbox/internal/hazard"
	"agentbox/internal/ui"
)

var (
	npmEvents      = strings.Fields("preinstall install postinstall prepublish preprepare prepare postprepare dependencies")
	composerEvents = lazyRegexp(`^(pre|post)-|^(init|command)$`)
	// buildScripts are the files that an install runs, whatever they hold.
	buildScripts = map[string]string{
		"setup.py": "pip runs it", "build.rs": "cargo runs it", "binding.gyp": "npm builds it",
		"extconf.rb": "gem runs it", ".pnpmfile.cjs": "pnpm runs it",
	}
)

// object is a JSON object whose values are decoded as they are needed, so that a value of the wrong type does not hide the others.
type object map[string]json.RawMessage

// as decodes JSON. It returns the zero value if the JSON is of another type.
func as[T any](raw []byte) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

func parseObject(text []byte) object {
	standard, err := hujson.Standardize(append(bytes.Clone(text), '\n'))
	if err != nil {
		return nil
	}
	return as[object](standard)
}

// words gives a string, or a list of them, as one line.
func words(raw json.RawMessage) string {
	return strings.TrimSpace(as[string](raw) + strings.Join(as[[]string](raw), " "))
}

func (o object) keys() []string { return slices.Sorted(maps.Keys(o)) }

// inspectSettings checks the files that make a tool run something. name is the file's base name after hazard.Fold.
func (s *inspector) inspectSettings(name string, text []byte) {
	kind := hazard.KindOfPath(s.path)
	switch ending := path.Ext(name); {
	case name == "package.json" || name == "composer.json":
		s.inspectManifest(name, text)
	case buildScripts[name] != "":
		s.note(installScript, 0, buildScripts[name])
	case name == ".npmrc" || name == ".yarnrc" || name == ".yarnrc.yml":
		s.noteLines(installScript, text, `(?im)^[^#;\n]*(registry|script-shell|node-options|onload-script|yarn-?path|plugins|^git)\w*["' ]*[ =:].*`)
	case strings.HasPrefix(name, "requirements") && ending == ".txt":
		s.noteLines(installScript, text, `(?m)^[^#\n]*(index-url|find-links|://).*`)
	case name == ".gitattributes":
		s.noteLines(gitSetting, text, `(?m)^[^#\n]*\sfilter=\S+`)
	case slices.Contains([]string{"dockerfile", "containerfile", "compose.yaml", "compose.yml"}, name), strings.HasPrefix(name, "docker-compose."):
		s.note(hazard.ContainerConfig, 0, "builds or starts containers")
	case kind == hazard.EditorConfig && (name == "tasks.json" || ending == ".code-workspace"):
		s.inspectTasks(text)
	case kind != "" && (ending == ".json" || ending == ".jsonc"):
		s.noteCommands(kind, parseObject(text), 0)
	case hazard.IsHook(s.path):
		s.note(gitHook, 0, firstCommand(text))
	}
}

const maxPerFile = 20

func (s *inspector) noteLines(kind string, text []byte, pattern string) {
	for _, match := range regexp.MustCompile(pattern).FindAllIndex(text, maxPerFile) {
		s.note(kind, lineAt(text, match[0]), strings.TrimSpace(string(text[match[0]:match[1]])))
	}
}

func firstCommand(script []byte) string {
	for line := range bytes.Lines(script) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && line[0] != '#' {
			return string(line)
		}
	}
	return "it is empty"
}

func (s *inspector) inspectManifest(name string, text []byte) {
	manifest := parseObject(text)
	if manifest == nil {
		s.note(unread, 0, "it is not valid JSON")
	}
	scripts := as[object](manifest["scripts"])
	for _, event := range scripts.keys() {
		if name == "package.json" && slices.Contains(npmEvents, event) || name == "composer.json" && composerEvents().MatchString(event) {
			s.note(installScript, 0, event+": "+words(scripts[event]))
		}
	}
	for _, key := range []string{"dependencies", "devDependencies", "optionalDependencies"} {
		packages := as[object](manifest[key])
		for _, dependency := range packages.keys() {
			from := as[string](packages[dependency])
			scheme, _, _ := strings.Cut(from, ":")
			if strings.Contains(from, "/") && !slices.Contains([]string{"file", "link", "workspace", "npm", "portal"}, scheme) && from[0] != '.' {
				s.note(installScript, 0, dependency+" is not from the registry: "+from)
			}
		}
	}
}

func (s *inspector) inspectTasks(text []byte) {
	root := parseObject(text)
	if inner := as[object](root["tasks"]); inner != nil { // a .code-workspace
		root = inner
	}
	before := len(s.findings)
	for _, task := range as[[]object](root["tasks"]) {
		if !strings.EqualFold(as[string](as[object](task["runOptions"])["runOn"]), "folderOpen") {
			continue
		}
		var commands []string
		for _, variant := range []object{task, as[object](task["linux"]), as[object](task["osx"]), as[object](task["windows"])} {
			if command := strings.TrimSpace(words(variant["command"]) + words(variant["script"]) + " " + words(variant["args"])); command != "" {
				commands = append(commands, command)
			}
		}
		s.note(editorTask, 0, ui.Quote(as[string](task["label"]))+": "+strings.Join(commands, " | or | "))
	}
	// An editor accepts files that this parser does not, so the bare word counts too.
	if at := bytes.Index(bytes.ToLower(text), []byte("folderopen")); at >= 0 && len(s.findings) == before {
		s.note(editorTask, 0, "it names folderOpen")
	}
}

// noteCommands finds hooks, MCP servers and lifecycle commands, which every tool nests in its own way.
func (s *inspector) noteCommands(kind string, settings object, depth int) {
	const maxDepth = 6
	for _, key := range settings.keys() {
		value := settings[key]
		if command := words(value); command != "" && (strings.HasSuffix(strings.ToLower(key), "command") || strings.HasSuffix(key, "Helper")) {
			s.note(kind, 0, "runs "+strings.TrimSpace(command+" "+words(settings["args"])))
		} else if depth < maxDepth {
			for _, inner := range append(as[[]object](value), as[object](value)) {
				s.noteCommands(kind, inner, depth+1)
			}
		}
	}
}
