package hazard

import (
	"path"
	"slices"
	"strings"
)

const (
	hook    = "a git hook"
	editor  = "editor settings or tasks"
	agent   = "an agent's hooks or MCP servers"
	onEnter = "a file that shell tools such as direnv run in this folder"
)

// runnable maps a file's name, its folder and name, or a folder with a final slash, to what it is.
var runnable = map[string]string{
	".husky/": hook, ".githooks/": hook, ".lefthook/": hook, ".pre-commit-config.yaml": hook,
	"lefthook.yml": hook, ".lefthook.yml": hook, "lefthook-local.yml": hook,
	".gitmodules": "the addresses of submodules", ".lfsconfig": "the address of the LFS server",

	".vscode/tasks.json": editor, ".vscode/settings.json": editor, ".vscode/launch.json": editor, ".vscode/mcp.json": agent,
	".idea/": editor, ".zed/": editor, ".dir-locals.el": editor, ".nvim.lua": editor, ".nvimrc": editor, ".exrc": editor,
	".devcontainer/": "a dev container's set-up", ".devcontainer.json": "a dev container's set-up",

	".envrc": onEnter, "mise.toml": onEnter, ".mise.toml": onEnter,

	".mcp.json": agent, ".claude/settings.json": agent, ".claude/settings.local.json": agent, ".codex/": agent,
	".cursor/hooks.json": agent, ".cursor/mcp.json": agent, ".gemini/settings.json": agent, ".qwen/settings.json": agent,
	"opencode.json": agent, "opencode.jsonc": agent, ".opencode/": agent,
}

// Classify says what could run because of a file at that path, or returns "".
func Classify(name, hooksDir string) string {
	if hooksDir != "" && (name == hooksDir || strings.HasPrefix(name, hooksDir+"/") || hooksDir == "." && !strings.ContainsAny(name, "./")) {
		return hook
	}
	parts := strings.Split(strings.ToLower(name), "/")
	if slices.Contains(parts, "node_modules") { // packages ship such files, and nobody opens them as a project
		return ""
	}
	if strings.HasSuffix(name, ".code-workspace") {
		return editor
	}
	for i, part := range parts {
		for _, key := range []string{part + "/", path.Join(parts[i:]...)} {
			if what := runnable[key]; what != "" {
				return what
			}
		}
	}
	// A file with the name of a settings folder may be a link that stands in for that folder.
	if last := parts[len(parts)-1]; slices.Contains([]string{".vscode", ".claude", ".cursor", ".gemini", ".qwen"}, last) {
		return editor
	}
	return ""
}

// IsHook reports whether a file is, or sets up, a git hook.
func IsHook(name string) bool { return Classify(name, "") == hook }

// mayMatter is a quick test that spares most files a system call.
func mayMatter(file, dir, hooksDir string) bool {
	if file[0] == '.' || dir != "." && (dir[0] == '.' || strings.Contains(dir, "/.")) {
		return true
	}
	inHooksDir := hooksDir != "" && strings.HasPrefix(dir+"/", hooksDir+"/")
	return inHooksDir || runnable[strings.ToLower(file)] != "" || strings.HasSuffix(file, ".code-workspace")
}
