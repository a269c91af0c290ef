package quarantine

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
)

func newHook(t *testing.T) hook {
	w := hook{Wire: tripwire.Wire{Dir: disk.Real(t.TempDir())}}
	err := errors.Join(
		os.MkdirAll(w.Workspace()+"/src", 0o700), os.MkdirAll(w.Dir+"/outside/deep", 0o700),
		os.Symlink("../outside/deep", w.Workspace()+"/out"),
		os.Symlink("../nothing", w.Workspace()+"/dangling"), os.Symlink("src", w.Workspace()+"/alias"))
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestDecide(t *testing.T) {
	w := newHook(t)
	const session = "01234567-0123-0123-0123-0123456789ab"
	for line := range strings.Lines(`own Read {"file_path": "WS/src/a"}
own Write {"file_path": "../alias/new/b"}
own Read {"file_path": "WS/CLAUDE.md"}
own Grep {"pattern": "/etc/../x"}
own Glob {"pattern": "WS/**/*.js"}
own Glob {"pattern": "**/.gitignore", "path": "WS"}
own Read {"file_path": "/t/SESSION/tool-results/a.txt"}
own TodoWrite {}
deny Write {"file_path": "/t/SESSION/tool-results/a.txt"}
deny Read {"file_path": "/t/other.jsonl"}
deny Read {"file_path": "WS-sibling/a"}
deny Read {"file_path": "WS/../trusted.json"}
deny Read {"file_path": "WS/out/a"}
deny Read {"file_path": "WS/out/../a"}
deny Write {"file_path": "WS/dangling"}
deny Write {"file_path": "WS/dangling/a"}
deny Read {"file_path": "~/.ssh/id"}
deny Read {"file_path": " /etc/passwd"}
deny Read {"file_path": ["/etc/passwd"]}
deny Read {}
deny Edit {"file_path": "WS/.GIT/config"}
deny Read {"file_path": "WS/.git/config"}
deny Write {"file_path": "WS/src/.vscode/tasks.json"}
deny NotebookEdit {"notebook_path": "/tmp/a.ipynb"}
deny Grep {"pattern": "x", "path": "/"}
deny Grep {"pattern": "x", "path": 7}
deny Glob {"pattern": "/etc/*"}
deny Glob {"pattern": "{src,/etc}/*"}
deny Glob {"pattern": "../*"}
deny Glob {"pattern": ".git/*"}
deny Agent {"isolation": "worktree"}
deny Monitor {"command": "true"}
deny Bash {"command": 7}
deny Bash null
allow Bash {"command": "true"}
deny Write {"file_path": "/plans/a.sh"}
deny Write {"file_path": "/plans/b/a.md"}
ask Write {"file_path": "/plans/a.md"}
ask WebSearch {}
ask mcp__files__read {}`) {
		words := strings.SplitN(strings.NewReplacer("WS", w.Workspace(), "SESSION", session).Replace(line), " ", 3)
		got := w.decide(call{
			Tool: words[1], Input: as[object]([]byte(words[2])), Dir: w.Workspace() + "/src", Session: session, Transcript: "/t/" + session + ".jsonl",
		})
		if cmp.Or(got.Decision, "own") != words[0] {
			t.Errorf("%s: got %+v", strings.TrimSpace(line), got)
		}
	}
}

func TestHostShellSeesOneWord(t *testing.T) {
	const command = "echo 'a' \"$(touch x)\" `touch y` !! \\\n# é\r\n}; ) \\'"
	w := newHook(t)
	w.program = []string{"sh", "-c", `printf %s "${5#--sh=}"; printf / >&3; exit 7`, "agentbox"}
	input, _ := json.Marshal(command)
	rewritten := w.reroute(call{Input: object{"command": input, "timeout": []byte("5")}}).Input
	for _, shell := range []string{"bash", "zsh"} {
		if _, err := exec.LookPath(shell); err != nil {
			continue
		}
		cmd := exec.Command(shell, "-c", `cd() { echo own cd; }; chpwd() { echo chpwd; }; eval "$0"; echo " $? $PWD"`, as[string](rewritten["command"]))
		cmd.Dir = t.TempDir()
		if out, err := cmd.CombinedOutput(); string(out) != command+" 7 /\n" || len(disk.List(cmd.Dir)) > 0 || string(rewritten["timeout"]) != "5" {
			t.Errorf("%s printed %q: %v", shell, out, err)
		}
	}
}

func TestHookBlocksOnFailure(t *testing.T) {
	w := newHook(t)
	for input, dir := range map[string]string{"": w.Dir, `{"tool_name": 7}`: w.Dir, `{"tool_name": "TodoWrite"}`: w.Dir + "/gone"} {
		if err := os.WriteFile(w.Dir+"/input", []byte(input), 0o600); err != nil {
			t.Fatal(err)
		}
		in, err := os.Open(w.Dir + "/input")
		if err != nil {
			t.Fatal(err)
		}
		out, err := os.Create(w.Dir + "/output")
		if err != nil {
			t.Fatal(err)
		}
		if status := HookMain([]string{dir, "agentbox"}, ui.Streams{In: in, Out: out, Err: out}); status != statusBlock {
			t.Errorf("%q in %s: status %d", input, dir, status)
		}
		_, _ = in.Close(), out.Close()
	}
}
