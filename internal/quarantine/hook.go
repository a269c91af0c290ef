package quarantine

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/hazard"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
)

// HookName is the program name under which agentbox is Claude Code's PreToolUse hook.
const HookName = "agentbox-hook"

// statusBlock is the only exit status on which Claude Code does not run the tool.
const statusBlock = 2

// call is what Claude Code says of a tool call.
type call struct {
	Tool       string `json:"tool_name"`
	Input      object `json:"tool_input"`
	Dir        string `json:"cwd"`
	Session    string `json:"session_id"`
	Transcript string `json:"transcript_path"`
}

// verdict is the hook's answer. Without a decision, the user's own permission settings make it.
type verdict struct {
	Event    string `json:"hookEventName"`
	Decision string `json:"permissionDecision,omitempty"`
	Reason   string `json:"permissionDecisionReason,omitempty"`
	Input    object `json:"updatedInput,omitempty"`
}

func deny(format string, args ...any) verdict {
	return verdict{Decision: "deny", Reason: "agentbox: " + fmt.Sprintf(format, args...)}
}

// hook decides the tool calls for one imported box.
type hook struct {
	tripwire.Wire
	// program is the command that starts agentbox, with the variables that it needs to find the box.
	program []string
}

// HookMain takes the import's folder and the command that starts agentbox, and returns the exit status.
func HookMain(args []string, streams ui.Streams) int {
	block := func(err error) int {
		streams.Say("this call is blocked, because agentbox's hook failed: %v", err)
		return statusBlock
	}
	if len(args) < 2 {
		return block(ui.Fail("the hook works only when `agentbox @NAME --agent-on-host` has set it up"))
	}
	h := hook{Wire: tripwire.Wire{Dir: args[0]}, program: args[1:]}
	answered := make(chan error, 1)
	go func() { answered <- h.answer(streams) }()
	select {
	case err := <-answered:
		if err != nil {
			return block(err)
		}
		return 0
	case <-time.After(tripwire.Budget + time.Second): // for a system call that hangs
		return block(ui.Fail("it did not finish in %s", tripwire.Budget))
	}
}

func (h hook) answer(streams ui.Streams) error {
	const maxCall = 64 << 20
	var c call
	if err := json.NewDecoder(io.LimitReader(streams.In, maxCall)).Decode(&c); err != nil {
		return fmt.Errorf("the call is not JSON of at most %s: %w", ui.Size(maxCall), err)
	}
	if err := h.Check(context.Background()); err != nil {
		return err
	}
	reply := struct {
		Verdict verdict `json:"hookSpecificOutput"`
		Message string  `json:"systemMessage,omitempty"`
	}{Verdict: h.decide(c)}
	if caught := h.NewCatches(); len(caught) > 0 {
		reply.Message = "agentbox's tripwire has moved these to " + h.Quarantine() + ":\n" + strings.Join(ui.Shorten(tripwire.Describe(caught), 15), "\n")
	}
	reply.Verdict.Event = "PreToolUse"
	return json.NewEncoder(streams.Out).Encode(reply)
}

// fileTools maps a tool to the field that has its path.
var fileTools = map[string]string{
	"Read": "file_path", "Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path",
	"NotebookRead": "notebook_path", "NotebookEdit": "notebook_path", "Glob": "path", "Grep": "path", "LS": "path",
}

// conversationTools touch nothing but the conversation. A subagent's own calls come through the hook too.
var conversationTools = strings.Fields(`Agent Task TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell KillBash
	TodoRead TodoWrite AskUserQuestion EnterPlanMode ExitPlanMode ToolSearch StructuredOutput`)

// isExternalTool reports whether a tool reaches the web, a skill or an MCP server, all of which are outside the box.
func isExternalTool(tool string) bool {
	return tool == "WebFetch" || tool == "WebSearch" || tool == "Skill" ||
		strings.HasPrefix(tool, "mcp__") || strings.HasSuffix(tool, "McpResourceTool") || strings.HasSuffix(tool, "McpResourcesTool")
}

func (h hook) decide(c call) verdict {
	switch {
	case c.Tool == "Bash":
		return h.reroute(c)
	case fileTools[c.Tool] != "":
		return h.confine(c)
	case isExternalTool(c.Tool):
		return verdict{Decision: "ask", Reason: "agentbox: " + c.Tool + " acts outside the box, and the repository may have steered the agent"}
	case slices.Contains(conversationTools, c.Tool) && as[string](c.Input["isolation"])+as[string](c.Input["cwd"]) != "":
		return deny("a subagent works in the workspace itself; leave out isolation and cwd")
	case slices.Contains(conversationTools, c.Tool):
		return verdict{}
	}
	return deny("the tool %.80q is unknown here, so it could act outside the box; use Bash or the file tools", c.Tool)
}

// reroute rewrites a Bash command so that it runs in the box. The host's shell sees the command only as one quoted word. That
// shell then changes to the folder in which the command ended, because Claude Code takes the next call's folder from it. The
// change bypasses the user's own cd function and zsh's chpwd, by which autoenv and rvm run a file in the new folder.
func (h hook) reroute(c call) verdict {
	command := as[string](c.Input["command"])
	if command == "" || strings.ContainsRune(command, 0) {
		return deny("the command is empty, or has a NUL")
	}
	dir, inside := disk.Within(h.Workspace(), disk.Real(c.Dir))
	if !inside {
		dir = "."
	}
	run := ui.Quote(slices.Concat(h.program, []string{"exec", "@" + filepath.Base(h.Dir), "--report-dir", "--cwd=" + dir, "--sh=" + command})...)
	c.Input["command"], _ = json.Marshal(`{ agentbox_dir=$(` + run + ` 3>&1 1>&4 4>&-); agentbox_status=$?; } 4>&1; ` +
		`builtin cd ${ZSH_VERSION:+-q} "${agentbox_dir:-.}"; (exit $agentbox_status)`)
	return verdict{Decision: "allow", Reason: "agentbox: it runs in the box", Input: c.Input}
}

// searchPattern returns the file pattern of a Glob or Grep call. For Glob, a leading path of the workspace is removed.
func (h hook) searchPattern(c call) string {
	if c.Tool == "Glob" {
		return strings.TrimPrefix(as[string](c.Input["pattern"]), h.Workspace()+"/")
	}
	return as[string](c.Input["glob"])
}

// isPlainPath reports whether a path means the same to Claude Code as to the hook. Claude Code trims a path, and expands a ~.
func isPlainPath(name string) bool {
	return strings.TrimFunc(name, isPadding) == name && !strings.HasPrefix(name, "~") && !strings.ContainsRune(name, 0) &&
		!backtracks().MatchString(name)
}

// confine keeps a file tool inside the workspace and out of .git, and stops it from writing what the tripwire would move.
func (h hook) confine(c call) verdict {
	raw, given := c.Input[fileTools[c.Tool]]
	name := as[string](raw)
	searches := fileTools[c.Tool] == "path"
	writes := !searches && !strings.HasSuffix(c.Tool, "Read")
	pattern := h.searchPattern(c)
	switch {
	case name == "" && (!searches || given && string(raw) != `""` && string(raw) != "null"):
		return deny("%s has no path", c.Tool)
	case strings.Contains(pattern, "..") || leavesFolder().MatchString(pattern):
		return deny("a pattern has to stay in the workspace and out of .git; make it relative, without ..")
	case !isPlainPath(name) || !filepath.IsAbs(c.Dir):
		return deny("%.200q is not a plain path in the workspace %s", name, h.Workspace())
	}
	resolved := disk.Real(absolute(disk.Real(c.Dir), name))
	relative, inside := disk.Within(h.Workspace(), resolved)
	switch kind := hazard.KindOfPath(relative); {
	case !inside && c.Tool == "Read" && c.isOwnOutput(resolved):
	case !inside && !searches && c.isPlan(resolved) && !hasDanglingLink(resolved):
		return verdict{Decision: "ask", Reason: "agentbox: this plan is outside the workspace, among those of your other projects"}
	case !inside || hasDanglingLink(resolved):
		return deny("%.200s is outside the workspace %s, or a link that may lead there", name, h.Workspace())
	case kind == hazard.NestedRepository:
		return deny("file tools stay out of .git; run git with Bash, in the box")
	case kind != "" && writes:
		return deny("%s would be %s, which the tripwire moves to the quarantine", relative, hazard.Explain(kind))
	}
	return verdict{}
}

// backtracks matches a .. after a name. If the name is a link, the path means one thing as text and another to the system.
var backtracks = lazyRegexp(`(^|/)([^/]*[^./][^/]*|\.{3,})/(.*/)?\.\.(/|$)`)

// leavesFolder matches a file pattern that has an absolute or ~ alternative, or that names .git.
var leavesFolder = lazyRegexp(`(?i)(^|[{,(|])[\s\\]*[/~]|(^|[/{,])\.git($|[/},])`)

func isPadding(r rune) bool { return r == '\ufeff' || strings.TrimSpace(string(r)) == "" }

// hasDanglingLink reports whether a path still has a link in it. The caller has resolved every link that leads somewhere.
func hasDanglingLink(resolved string) bool {
	for ; resolved != filepath.Dir(resolved); resolved = filepath.Dir(resolved) {
		if _, err := os.Readlink(resolved); err == nil {
			return true
		}
	}
	return false
}

// isPlan reports whether a path is a file of plan mode. Those lie beside the folder of all projects' transcripts.
func (c call) isPlan(resolved string) bool {
	return filepath.IsAbs(c.Transcript) && filepath.Ext(resolved) == ".md" &&
		filepath.Dir(resolved) == disk.Real(filepath.Join(c.Transcript, "../../../plans"))
}

// isOwnOutput reports whether a path is one where Claude Code keeps this session's long results, which it then reads in parts.
func (c call) isOwnOutput(resolved string) bool {
	if len(c.Session) < 32 || !filepath.IsAbs(c.Transcript) {
		return false
	}
	saved := disk.IsWithin(disk.Real(filepath.Join(filepath.Dir(c.Transcript), c.Session, "tool-results")), resolved)
	return saved || strings.HasSuffix(filepath.Dir(resolved), "/"+c.Session+"/tasks") && strings.HasSuffix(resolved, ".output")
}
