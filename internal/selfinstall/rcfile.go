package selfinstall

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// section names a block of lines that agentbox keeps in a shell's start-up file.
type section string

const (
	installSection section = "agentbox"
	gateSection    section = "agentbox gate"
)

func (s section) start() string { return "# >>> " + string(s) + " >>>" }
func (s section) end() string   { return "# <<< " + string(s) + " <<<" }

var shells = []string{"bash", "zsh", "fish", "sh"}

// rcFile is a shell's start-up file.
type rcFile struct {
	home, shell, path string
}

func rcFileFor(home, shell string) rcFile {
	path := filepath.Join(home, ".profile")
	switch shell {
	case "bash":
		path = filepath.Join(home, ".bashrc")
	case "zsh":
		path = filepath.Join(cmp.Or(os.Getenv("ZDOTDIR"), home), ".zshrc")
	case "fish":
		path = filepath.Join(config.EnvDir("XDG_CONFIG_HOME", home, ".config"), "fish", "config.fish")
	}
	return rcFile{home: home, shell: shell, path: path}
}

// block is the text that puts dir, which lies below the home folder, on PATH.
func (rc rcFile) block(dir string) string {
	relative, _ := disk.Within(rc.home, dir)
	dir = "$HOME/" + relative
	lines := []string{installSection.start(), `case ":$PATH:" in *":` + dir + `:"*) ;; *) export PATH="` + dir + `:$PATH" ;; esac`}
	switch rc.shell {
	case "bash":
		lines = append(lines, `eval "$(agentbox completion bash)"`)
	case "zsh":
		lines = append(lines, `(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }`, `eval "$(agentbox completion zsh)"`)
	case "fish":
		lines = []string{installSection.start(), `contains "` + dir + `" $PATH; or set -gx PATH "` + dir + `" $PATH`, "agentbox completion fish | source"}
	}
	return strings.Join(append(lines, installSection.end()), "\n") + "\n"
}

// rewrite returns the change that replaces a section of the file with block, or no change if the file is already right. An empty
// block removes the section. verb starts the change's description.
func (rc rcFile) rewrite(of section, verb, block string) ([]Change, error) {
	path := disk.Real(rc.path) // it is often a link into a repository of dotfiles
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var text strings.Builder
	inBlock := false
	for line := range strings.Lines(string(content)) {
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == of.start():
			inBlock = true
		case inBlock && trimmed == of.end():
			text.WriteString(block)
			inBlock, block = false, ""
		case inBlock:
		case of == installSection && isBashToolLine(line, rc.home):
		default:
			text.WriteString(line)
		}
	}
	if inBlock {
		return nil, ui.Fail("%s has %q without %q", rc.path, of.start(), of.end()).Hint("remove agentbox's lines from it by hand")
	}
	if block != "" && text.Len() > 0 && !strings.HasSuffix(text.String(), "\n") {
		text.WriteString("\n")
	}
	text.WriteString(block)
	if text.String() == string(content) {
		return nil, nil
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	return []Change{write(verb+" "+rc.path, path, []byte(text.String()), mode)}, nil
}

// isBashToolLine recognises the lines that set up the bash tool. An indented line does not count, because it may be
// the only command of an if.
func isBashToolLine(line, home string) bool {
	const dir = "~/.local/bin/agentbox"
	plain := strings.NewReplacer(`"`, "", "'", "", "${HOME}", "~", "$HOME", "~", home, "~", "${PATH}", "$PATH").Replace(strings.TrimRight(line, " \r\n"))
	plain, _, _ = strings.Cut(plain, " #")
	source := "source " + dir + "/" + completionFile
	return slices.Contains([]string{
		"export PATH=" + dir + ":$PATH", "export PATH=$PATH:" + dir, source, "[ -f " + dir + "/" + completionFile + " ] && " + source,
	}, plain)
}

// removeAll takes a section out of every shell's file.
func removeAll(dirs config.Dirs, of section) (changes []Change, err error) {
	for _, shell := range shells {
		change, err := rcFileFor(dirs.Home, shell).rewrite(of, "remove "+string(of)+" from", "")
		if err != nil {
			return nil, err
		}
		changes = append(changes, change...)
	}
	return changes, nil
}

// GateOn returns the changes that are still needed to put the gate's shims on the PATH of the user's shell.
func GateOn(dirs config.Dirs, program, shell string) ([]Change, error) {
	rc := rcFileFor(dirs.Home, filepath.Base(shell))
	line := fmt.Sprintf(`[ ! -x %[1]s ] || eval "$(%[1]s gate env)"`, ui.Quote(program))
	if rc.shell == "fish" {
		line = fmt.Sprintf("not test -x %[1]s; or %[1]s gate env --fish | source", ui.Quote(program))
	}
	return rc.rewrite(gateSection, "turn the gate on in", gateSection.start()+"\n"+line+"\n"+gateSection.end()+"\n")
}

// GateOff returns the changes that are still needed to undo GateOn.
func GateOff(dirs config.Dirs) ([]Change, error) { return removeAll(dirs, gateSection) }
