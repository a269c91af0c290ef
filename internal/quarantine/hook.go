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

// wall decides for one imported box.
type wall struct {
	tripwire.Wire
	// program is agentbox, with the variables that lead it to the box.
	program []string
}

// HookMain takes the import's folder and the command that starts agentbox, and returns the exit status.
func HookMain(args []string, streams ui.Streams) int {
	block := func(err error) int {
		streams.Say("this call is blocked, as the hook failed: %v", err)
		return statusBlock
	}
	if len(args) < 2 {
		return block(ui.Fail("it is started by `agentbox @NAME --agent-on-host`"))
	}
	w := wall{Wire: tripwire.Wire{Dir: args[0]}, program: args[1:]}
	answered := make(chan error, 1)
	go func() { answered <- w.answer(streams) }()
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

func (w wall) answer(streams ui.Streams) error {
	const maxCall = 64 << 20
	var c call
	if err := json.NewDecoder(io.LimitReader(streams.In, maxCall)).Decode(&c); err != nil {
		return fmt.Errorf("the call is not JSON of at most %s: %w", ui.Size(maxCall), err)
	}
	if err := w.Check(context.Background()); err != nil {
		return err
	}
	reply := struct {
		Verdict verdict `json:"hookSpecificOutput"`
		Message string  `json:"systemMessage,omitempty"`
	}{Verdict: w.decide(c)}
	if caught := w.NewCatches(); len(caught) > 0 {
		reply.Message = "agentbox's tripwire has moved these to " + w.Quarantine() + ":\n" + strings.Join(ui.Shorten(tripwire.Describe(caught), 15), "\n")
	}
	reply.Verdict.Event = "PreToolUse"
	return json.NewEncoder(streams.Out).Encode(reply)
}

// fileTools maps a tool to the field that has its path.
var fileTools = map[string]string{
	"Read": "file_path", "Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path",
	"NotebookRead": "notebook_path", "NotebookEdit": "notebook_path", "Glob": "path", "Grep": "path", "LS": "path",
}

// innerTools touch nothing but the conversation. A subagent's own calls come through the hook too.
var innerTools = strings.Fields(`Agent Task TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell KillBash
	TodoRead TodoWrite AskUserQuestion EnterPlanMode ExitPlanMode ToolSearch StructuredOutput`)

func (w wall) decide(c call) verdict {
	switch {
	case c.Tool == "Bash":
		return w.reroute(c)
	case fileTools[c.Tool] != "":
		return w.confine(c)
	case c.Tool == "WebFetch" || c.Tool == "WebSearch" || c.Tool == "Skill" || strings.HasPrefix(c.Tool, "mcp__") || strings.HasSuffix(c.Tool, "McpResourceTool") || strings.HasSuffix(c.Tool, "McpResourcesTool"):
		return verdict{Decision: "ask", Reason: "agentbox: " + c.Tool + " acts outside the box, and the repository may have steered the agent"}
	case slices.Contains(innerTools, c.Tool) && as[string](c.Input["isolation"])+as[string](c.Input["cwd"]) != "":
		return deny("a subagent works in the workspace itself; leave out isolation and cwd")
	case slices.Contains(innerTools, c.Tool):
		return verdict{}
	}
	return deny("the tool %.80q is unknown here, so it could act outside the box; use Bash or the file tools", c.Tool)
}

// reroute wraps a command for the host's shell, which sees it only as one quoted word. That shell
// then follows a cd, as Claude Code takes the next call's folder from it. It does so without the
// user's own cd function or zsh's chpwd, by which autoenv and rvm run a file in the new folder.
func (w wall) reroute(c call) verdict {
	command := as[string](c.Input["command"])
	if command == "" || strings.ContainsRune(command, 0) {
		return deny("the command is empty, or has a NUL")
	}
	dir, inside := disk.Within(w.Workspace(), disk.Real(c.Dir))
	if !inside {
		dir = "."
	}
	run := ui.Quote(slices.Concat(w.program, []string{"exec", "@" + filepath.Base(w.Dir), "--report-dir", "--cwd=" + dir, "--sh=" + command})...)
	c.Input["command"], _ = json.Marshal(`{ agentbox_dir=$(` + run + ` 3>&1 1>&4 4>&-); agentbox_status=$?; } 4>&1; ` +
		`builtin cd ${ZSH_VERSION:+-q} "${agentbox_dir:-.}"; (exit $agentbox_status)`)
	return verdict{Decision: "allow", Reason: "agentbox: it runs in the box", Input: c.Input}
}

func (w wall) confine(c call) verdict {
	raw, given := c.Input[fileTools[c.Tool]]
	name, searches := as[string](raw), fileTools[c.Tool] == "path"
	writes := !searches && !strings.HasSuffix(c.Tool, "Read")
	pattern := as[string](c.Input["glob"])
	if c.Tool == "Glob" {
		pattern = as[string](c.Input["pattern"])
	}
	if c.Tool == "Glob" && strings.HasPrefix(pattern, w.Workspace()+"/") {
		pattern = pattern[len(w.Workspace())+1:]
	}
	switch {
	case name == "" && (!searches || given && string(raw) != `""` && string(raw) != "null"):
		return deny("%s has no path", c.Tool)
	case strings.Contains(pattern, "..") || leavesFolder().MatchString(pattern):
		return deny("a pattern has to stay in the workspace and out of .git; make it relative, without ..")
	// Claude Code trims a path, and expands a ~.
	case strings.TrimFunc(name, isPadding) != name || strings.HasPrefix(name, "~") || strings.ContainsRune(name, 0) || !filepath.IsAbs(c.Dir), backtracks().MatchString(name):
		return deny("%.200q is not a plain path in the workspace %s", name, w.Workspace())
	}
	place := disk.Real(absolute(disk.Real(c.Dir), name))
	relative, inside := disk.Within(w.Workspace(), place)
	switch kind := hazard.KindOfPath(relative); {
	case !inside && c.Tool == "Read" && c.isOwnOutput(place):
	case !inside && !searches && c.isPlan(place) && !hasDanglingLink(place):
		return verdict{Decision: "ask", Reason: "agentbox: this plan is outside the workspace, among those of your other projects"}
	case !inside || hasDanglingLink(place):
		return deny("%.200s is outside the workspace %s, or a link that may lead there", name, w.Workspace())
	case kind == hazard.NestedRepository:
		return deny("file tools stay out of .git; run git with Bash, in the box")
	case kind != "" && writes:
		return deny("%s would be %s, which the tripwire moves to the quarantine", relative, hazard.Explain(kind))
	}
	return verdict{}
}

// backtracks matches a .. after a name. If that is a link, the path means one thing as text and another to the system.
var backtracks = lazily(`(^|/)([^/]*[^./][^/]*|\.{3,})/(.*/)?\.\.(/|$)`)

var leavesFolder = lazily(`(?i)(^|[{,(|])[\s\\]*[/~]|(^|[/{,])\.git($|[/},])`)

func isPadding(r rune) bool { return r == '\ufeff' || strings.TrimSpace(string(r)) == "" }

// hasDanglingLink takes a path whose other links are resolved.
func hasDanglingLink(place string) bool {
	for ; place != filepath.Dir(place); place = filepath.Dir(place) {
		if _, err := os.Readlink(place); err == nil {
			return true
		}
	}
	return false
}

// isPlan is true where plan mode keeps its files, which is beside the folder of all projects' transcripts.
func (c call) isPlan(place string) bool {
	return filepath.IsAbs(c.Transcript) && filepath.Ext(place) == ".md" && filepath.Dir(place) == disk.Real(filepath.Join(c.Transcript, "../../../plans"))
}

// isOwnOutput is true where Claude Code keeps this session's long results, which it then reads in parts.
func (c call) isOwnOutput(place string) bool {
	if len(c.Session) < 32 || !filepath.IsAbs(c.Transcript) {
		return false
	}
	_, saved := disk.Within(disk.Real(filepath.Join(filepath.Dir(c.Transcript), c.Session, "tool-results")), place)
	return saved || strings.HasSuffix(filepath.Dir(place), "/"+c.Session+"/tasks") && strings.HasSuffix(place, ".output")
}
