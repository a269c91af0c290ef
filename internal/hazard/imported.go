package hazard

import (
	"path"
	"strings"
	"unicode"
)

// The kinds of thing that an imported workspace may not hold.
const (
	EditorConfig     = "editor-config"
	AgentConfig      = "agent-config"
	ShellConfig      = "shell-config"
	ContainerConfig  = "container-config"
	NestedRepository = "nested-repository"
	LinkOut          = "link"
)

// Explain says in words what a kind is.
func Explain(kind string) string { return explanations[kind] }

var explanations = map[string]string{
	EditorConfig:     editor,
	AgentConfig:      "an agent's instructions or settings",
	ShellConfig:      onEnter,
	ContainerConfig:  "a container's set-up",
	NestedRepository: "a nested repository",
	LinkOut:          "a link that can lead out of the workspace or into .git, or that stands in for a folder of settings",
}

// configNames lists the names of files and folders by kind, in lower case. A name may start with its parent folder, or with a *
// that stands for all but the extension.
var configNames = map[string]string{
	EditorConfig: `.vscode .idea .zed .fleet .vs .helix .theia .externaltoolbuilders *.code-workspace *.sublime-project *.ipr *.iws
		.dir-locals.el .dir-locals-2.el .nvim.lua .nvimrc .exrc .vimrc .lvimrc .lazy.lua`,
	AgentConfig: `.claude claude.md claude.local.md .mcp.json .agents agents.md agents.override.md agent.md .codex .gemini gemini.md .qwen qwen.md
		.cursor .cursorrules .opencode opencode.json opencode.jsonc .windsurf .windsurfrules .continue .cline .clinerules .roo .roomodes .rules
		.kiro .amazonq .junie .trae .aider.conf.yml copilot-instructions.md
		.github/instructions .github/prompts .github/agents .github/hooks .github/skills`,
	ShellConfig:     `.envrc .direnv .autoenv .autoenv.zsh .mise mise.toml .mise.toml mise.local.toml .mise.local.toml .config/mise`,
	ContainerConfig: `.devcontainer .devcontainer.json .agentbox`,
}

var configKinds = func() map[string]string {
	kinds := map[string]string{".git": NestedRepository, ".hg": NestedRepository, ".jj": NestedRepository, ".sl": NestedRepository}
	for kind, names := range configNames {
		for name := range strings.FieldsSeq(names) {
			kinds[name] = kind
		}
	}
	return kinds
}()

// ConfigPatterns lists the names of configuration files and folders as git's patterns, for any depth and letter case.
func ConfigPatterns() (patterns []string) {
	for _, kind := range []string{EditorConfig, AgentConfig, ShellConfig, ContainerConfig} {
		for name := range strings.FieldsSeq(configNames[kind]) {
			var pattern strings.Builder
			if strings.Contains(name, "/") {
				pattern.WriteString("**/")
			}
			for _, r := range name {
				if unicode.IsLetter(r) {
					pattern.WriteString("[" + string(r) + string(unicode.ToUpper(r)) + "]")
				} else {
					pattern.WriteRune(r)
				}
			}
			patterns = append(patterns, pattern.String())
		}
	}
	return patterns
}

// Fold spells a name as a file system that ignores case may take it.
func Fold(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		return strings.ToLower(name)
	}
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

// KindOfEntry returns the kind of a folder's entry, judged by its own name and the folder's name. It returns "" for an ordinary
// entry.
func KindOfEntry(dir, entry string) string {
	entry = Fold(entry)
	if kind := configKinds[entry]; kind != "" {
		return kind
	}
	if parent := path.Base(dir); parent[0] == '.' || parent[0] > unicode.MaxASCII {
		if kind := configKinds[Fold(parent)+"/"+entry]; kind != "" {
			return kind
		}
	}
	return configKinds["*"+path.Ext(entry)]
}

// KindOfPath is like KindOfEntry, but also judges every folder on the path. A nested repository wins, and otherwise the
// outermost match.
func KindOfPath(name string) (kind string) {
	for ; name != "." && name != "/" && kind != NestedRepository; name = path.Dir(name) {
		if outer := KindOfEntry(path.Dir(name), path.Base(name)); outer != "" {
			kind = outer
		}
	}
	return kind
}

// configParents are the folders, such as .github, in which only some names count.
var configParents = func() map[string]bool {
	parents := map[string]bool{}
	for name := range configKinds {
		if parent, _, nested := strings.Cut(name, "/"); nested {
			parents[parent] = true
		}
	}
	return parents
}()

// MayLeadOut judges a link by its text alone, so that no later change to another link can make the answer wrong.
// That is why it refuses a .. after a name: the name could be a link to the root. Root may be empty.
func MayLeadOut(root, name, target string) bool {
	if configParents[Fold(path.Base(name))] { // the files behind such a link would be checked under another name
		return true
	}
	depth := strings.Count(name, "/")
	if within, inside := strings.CutPrefix(target+"/", root+"/"); inside && root != "" {
		target = within
		depth = 0
	} else if path.IsAbs(target) {
		return true
	}
	for part := range strings.SplitSeq(target, "/") {
		switch {
		case part == "" || part == ".":
		case part == ".." && depth > 0:
			depth--
		case part == ".." || Fold(part) == ".git":
			return true
		default:
			depth = 0
		}
	}
	return false
}
