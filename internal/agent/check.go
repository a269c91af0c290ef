package agent

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
)

// check refuses the first wrong value of a file. The agent is the file's result, with only the file's own folders and APIs.
func (f *agentFile) check(a Agent) error {
	for _, value := range f.texts {
		if err := checkValue(value.key, value.text); err != nil {
			return f.problem(f.lineOf(value), "%s: %.200s", value.key, err)
		}
	}
	for i, folder := range a.Folders {
		if err := folder.check(); err != nil {
			return f.problem(f.lineOfTable("folders", i), "%w", err)
		}
	}
	for i, api := range a.APIs {
		if err := api.check(); err != nil {
			return f.problem(f.lineOfTable("apis", i), "%w", err)
		}
	}
	switch {
	case len(a.MCP.Files) > 0 && a.MCP.Style == "":
		return f.problem(f.lineOfTable("mcp", 0), "this table lists files, so it also needs the key style")
	case a.Binary == "":
		return f.problem(1, "the file lacks the key binary, which names the agent's program").Hint(`add a line such as: binary = %q`, a.Name)
	case a.Package == "" && a.Script == "":
		return f.problem(1, "the file names neither a package nor a script").Hint(`add its npm package, such as: package = %q`, a.Name)
	}
	return nil
}

// check refuses keys of an API that need each other.
func (api API) check() error {
	hasVariables := slices.ContainsFunc(api.Hosts, func(host string) bool { return !isHostName(host) })
	switch {
	case len(api.Keys) == 0:
		return errors.New("this API has no keys")
	case api.When == "" && (hasVariables || api.KeysAreFiles || api.Unless != "" || len(api.Forward)+len(api.OtherHosts) > 0):
		return errors.New("an API needs the key when before it can use unless, forward, other_hosts, keys_are_files, or variables in its hosts")
	}
	return nil
}

// check refuses keys of a folder that need each other.
func (f Folder) check() error {
	top, _, _ := strings.Cut(f.Memory, "/")
	switch {
	case f.Path == "":
		return errors.New("this folder has no path")
	case (f.Deny.Path == "") != (f.Deny.CopyTo == ""):
		return errors.New("this folder's deny needs both path and copy_to")
	case f.Memory != "" && !slices.Contains(f.Private, top):
		return errors.New("this folder's memory does not lie in one of its private subfolders")
	}
	return nil
}

// lineOfTable returns the line of one of the tables that have the same key.
func (f *agentFile) lineOfTable(key string, index int) int {
	tables := lists.Filter(f.tables, func(table entry) bool { return table.key == key })
	if index >= len(tables) {
		return 1
	}
	return f.lineOf(tables[index])
}

// checkValue checks one string of an agent's file, or one string of a list.
func checkValue(key, text string) (err error) {
	if strings.ContainsRune(text, 0) {
		return errors.New("it holds a NUL character")
	}
	switch key {
	case "binary":
		return need(isRelativePath(text) && !strings.Contains(text, "/"), text, "the name of a program")
	case "package":
		return need(!strings.HasPrefix(text, "-") && !strings.ContainsAny(text, " \n") && strings.LastIndex(text, "@") <= 0,
			text, "the name of an npm package, without a version")
	case "script":
		return need(text == "" || strings.HasPrefix(text, "https://"), text, "an https address")
	case "forward", "apis.keys", "apis.endpoint", "apis.when", "apis.unless", "folders.override", "folders.login_variable", "mcp.variable":
		return checkVariableName(text)
	case "apis.forward":
		return checkVariableName(strings.TrimSuffix(text, "*"))
	case "apis.key_prefix":
		return need(len(text) <= 12 && config.IsVariableName("_"+strings.ReplaceAll(text, "-", "")), text, "at most 12 letters, digits, - and _")
	case "env", "root_env", "note.env":
		name, _, hasValue := strings.Cut(text, "=")
		if !hasValue {
			return errors.New("write NAME=VALUE")
		}
		return checkVariableName(name)
	case "hosts":
		_, err = gateway.ParseRule(text)
	case "apis.hosts", "apis.other_hosts":
		err = checkAPIHost(text)
	case "skills", "folders.deny.copy_to":
		return need(text == "" || isPlaceInBox(text), text, "an absolute path in the box")
	case "conversation", "note.unless":
		_, err = regexp.Compile(text)
	case "first_run":
		return needOneOf(text, append(slices.Sorted(maps.Keys(firstRunAnswers)), ""))
	case "hooks":
		return needOneOf(text, append(slices.Sorted(maps.Keys(hookStyles)), ""))
	case "screen.dialog", "screen.busy", "screen.began", "screen.input", "screen.entry", "screen.interrupted", "screen.failed", "screen.finished":
		_, err = regexp.Compile(text)
	case "note.file":
		return need(text == "" || isRelativePath(text), text, "a relative path")
	case "mcp.style":
		return needOneOf(text, mcpStyles)
	case "folders.path", "reads":
		return checkFolderPath(text)
	case "folders.logins", "folders.login_choice", "folders.searched", "folders.instructions":
		return need(isRelativePath(text) && !strings.Contains(text, "/"), text, "the name of a file in the folder")
	case "folders.override_suffix", "folders.private", "folders.seed.path", "folders.watched.paths", "mcp.files",
		"local_guards.paths", "folders.memory", "folders.commands.paths", "folders.guards.paths", "folders.deny.path",
		"note.user_files", "note.project_files":
		return need(isRelativePath(text), text, "a path inside the folder")
	}
	return err
}

func need(holds bool, text, what string) error {
	if holds {
		return nil
	}
	return fmt.Errorf("%.80q is not %s", text, what)
}

func needOneOf(text string, choices []string) error {
	return need(slices.Contains(choices, text), text, fmt.Sprintf("one of %q", choices))
}

// checkVariableName leaves the text out of its error, since a common mistake is to write a key in place of its name.
func checkVariableName(text string) error {
	if config.IsVariableName(text) {
		return nil
	}
	return errors.New("this is not the name of a variable")
}

// checkAPIHost tries a host's name with every variable set.
func checkAPIHost(text string) error {
	host, err := shell.Expand(text, func(string) string { return "value" })
	return need(err == nil && isHostName(host), text, "a host's name in lower case, without a port")
}

func isRelativePath(text string) bool {
	return filepath.IsLocal(text) && text == path.Clean(text) && text != "." && !strings.HasPrefix(text, "~")
}

func isPlaceInBox(text string) bool {
	return path.IsAbs(text) && text == path.Clean(text) && !disk.IsWithin(text, home) && !disk.IsWithin(config.BoxPrivate, text)
}

func checkFolderPath(text string) error {
	if !isRelativePath(text) {
		return need(false, text, "a path inside the home folder, such as .config/NAME")
	}
	target := path.Join(home, text)
	holdsInstall := slices.ContainsFunc(Parts, func(part Part) bool { return part.Target == target })
	if holdsInstall || disk.IsWithin(config.BoxWorkdir, target) {
		return fmt.Errorf("a box uses %s for something else", target)
	}
	return nil
}
