package testscripts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"agentbox/internal/disk"
	"agentbox/testscripts/agents"
)

// patience bounds every wait. It is no speed target.
const patience = 2 * time.Minute

var commands = map[string]func(*testscript.TestScript, bool, []string){
	"status":     affirmative(cmdStatus),
	"hint":       cmdHint,
	"eventually": affirmative(cmdEventually),
	"save":       affirmative(cmdSave),
	"owned":      affirmative(cmdOwned),
	"onecall":    affirmative(cmdOneCall),
	"digest":     affirmative(cmdDigest),
	"freeport":   affirmative(cmdFreePort),
	"term":       affirmative(cmdTerm),
	"churn":      affirmative(cmdChurn),
	"trials":     affirmative(cmdTrials),
	"sidebyside": affirmative(cmdSideBySide),
	"registry":   affirmative(cmdRegistry),
	"scripted":   affirmative(cmdScripted),
	"standin":    affirmative(cmdStandIn),
	"website":    affirmative(cmdWebsite),
	"gitserver":  affirmative(cmdGitServer),
	"forge":      affirmative(cmdForge),
	"namespace":  affirmative(cmdNamespace),
	"results":    affirmative(cmdResults),
	"ntfy":       affirmative(cmdNtfy),
	"phone":      affirmative(cmdPhone),
	"mcp":        affirmative(cmdMCP),
	"edits":      affirmative(cmdEdits),
}

func affirmative(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		command(ts, args)
	}
}

// commandIn returns a command with the script's variables and folder.
func commandIn(ts *testscript.TestScript, args ...string) *exec.Cmd {
	dump := ts.MkAbs(ts.Getenv("WORK") + "/environment")
	ts.Check(ts.Exec("sh", "-c", `env -0 >"$0"`, dump))
	cmd := exec.Command("env", args...)
	cmd.Env, cmd.Dir = strings.Split(strings.TrimSuffix(ts.ReadFile(dump), "\x00"), "\x00"), ts.MkAbs(".")
	return cmd
}

// status N PROGRAM ARGS… is exec with an exact exit status.
func cmdStatus(ts *testscript.TestScript, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// eventually PATTERN PROGRAM ARGS… repeats a command until it succeeds and its output matches.
func cmdEventually(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("no match for %#q in time", args[0])
}

// save NAME [PATTERN] sets a variable to the last output, or to the pattern's group in it.
func cmdSave(ts *testscript.TestScript, args []string) {
	value := strings.TrimSpace(ts.ReadFile("stdout"))
	if len(args) > 1 {
		match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(value + "\n" + ts.ReadFile("stderr"))
		if match == nil {
			ts.Fatalf("no match for %#q", args[1])
			return
		}
		value = match[1]
	}
	ts.Setenv(args[0], value)
}

// owned PATH… checks that everything in these trees belongs to the caller.
func cmdOwned(ts *testscript.TestScript, args []string) {
	for _, tree := range args {
		walk(ts, tree, func(path string, info fs.FileInfo) {
			if stat, _ := info.Sys().(*syscall.Stat_t); int(stat.Uid) != os.Getuid() {
				ts.Fatalf("%s belongs to user %d", path, stat.Uid)
			}
		})
	}
}

// digest PATH… prints a line for each file in these trees, which changes if the file does.
func cmdDigest(ts *testscript.TestScript, args []string) {
	for _, tree := range args {
		walk(ts, tree, func(path string, info fs.FileInfo) {
			content, _ := os.ReadFile(path)
			fmt.Fprintln(ts.Stdout(), path, info.Mode(), disk.HashName(string(content)))
		})
	}
}

func walk(ts *testscript.TestScript, tree string, visit func(string, fs.FileInfo)) {
	ts.Check(filepath.Walk(ts.MkAbs(tree), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(path, info)
		}
		return err
	}))
}

// scripted makes the agent of the folder agents the default one.
func cmdScripted(ts *testscript.TestScript, _ []string) {
	ts.Check(agents.InstallScripted(ts.Getenv("SETTINGS"), ts.Getenv("CACHE")))
	ts.Setenv("AGENTBOX_AGENT", "scripted")
	ts.Setenv("SCRIPTED_KEY", "dummy-key")
}

// lastPort starts at random, as another run of the tests may be going on.
var lastPort = func() *atomic.Int32 {
	port := new(atomic.Int32)
	port.Store(10000 + rand.Int32N(15000))
	return port
}()

// freeport NAME sets a variable to an unused port on loopback. It lies below those that the kernel gives out, so nothing takes it meanwhile.
func cmdFreePort(ts *testscript.TestScript, args []string) {
	const roomForTheNextFreePorts = 10
	for range 100 {
		port := strconv.Itoa(int(lastPort.Add(roomForTheNextFreePorts)))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			ts.Check(listener.Close())
			ts.Setenv(args[0], port)
			return
		}
	}
	ts.Fatalf("no port is free")
}

// inBackticks finds a command in a message. A backtick inside the command's own quotes does not end it.
var inBackticks = regexp.MustCompile("`((?:'[^'\n]*'|\\\\.|[^`'\\\\\n])+)`")

// hint [PATTERN] pastes into a shell the command that the last command's stderr offers in backticks on its "hint:" line.
// A pattern chooses among the commands in backticks on all lines. If the pattern has a group, that group is the command.
// The shell is $HINT_SHELL, or else bash.
func cmdHint(ts *testscript.TestScript, negated bool, args []string) {
	offered := offeredCommands(ts.ReadFile("stderr"), args)
	if len(offered) != 1 {
		ts.Fatalf("want one offered command, found %q", offered)
	}
	ts.Logf("pasting: %s", offered[0])
	err := ts.Exec(cmp.Or(ts.Getenv("HINT_SHELL"), "bash"), "-c", offered[0])
	if !negated {
		ts.Check(err)
	} else if err == nil {
		ts.Fatalf("unexpected success of the hint")
	}
}

// offeredCommands returns the different commands in stderr that fit the arguments of hint.
func offeredCommands(stderr string, args []string) []string {
	pattern := regexp.MustCompile("")
	if len(args) > 0 {
		pattern = regexp.MustCompile("(?m)" + args[0])
	} else {
		stderr = strings.Join(regexp.MustCompile("(?m)^hint: .*").FindAllString(stderr, -1), "\n")
	}
	var offered []string
	if pattern.NumSubexp() > 0 {
		for _, match := range pattern.FindAllStringSubmatch(stderr, -1) {
			offered = append(offered, match[1])
		}
	} else {
		for _, match := range inBackticks.FindAllStringSubmatch(stderr, -1) {
			if pattern.MatchString(match[1]) {
				offered = append(offered, match[1])
			}
		}
	}
	slices.Sort(offered)
	return slices.Compact(offered)
}

// linkCall matches the engine calls of a box's supervisor: it attaches the link, and later asks whether the container has ended.
var linkCall = regexp.MustCompile(`agentbox-guest attach|^(--remote )?ps `)

// onecall checks that a launch has made exactly one engine call since $WORK/calls was removed, and that this call came first.
// The link's calls may follow it, since a command that lasts over a tenth of a second gets a link.
func cmdOneCall(ts *testscript.TestScript, _ []string) {
	calls := slices.Collect(strings.Lines(ts.ReadFile(ts.Getenv("WORK") + "/calls")))
	if len(calls) == 0 || linkCall.MatchString(calls[0]) || len(slices.DeleteFunc(slices.Clone(calls), linkCall.MatchString)) != 1 {
		ts.Fatalf("want one engine call, and after it only those of the link; got:\n%s", strings.Join(calls, ""))
	}
}
