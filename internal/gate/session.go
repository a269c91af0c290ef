package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/approval"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// What `gate run` tells the processes below it: its shims' folder, and when it began.
const (
	sessionVariable = "AGENTBOX_GATE_SHIMS"
	sinceVariable   = "AGENTBOX_GATE_SINCE"
)

// Caveat is shown to the user wherever shims are put in place.
const Caveat = "the gate on the host only catches mistakes: a full path such as /bin/rm bypasses it, and only a box confines an agent"

// InSession reports whether this process is below `gate run`.
func InSession() bool { return os.Getenv(sessionVariable) != "" }

// Workspace is where writes need no approval.
func (g Gate) Workspace() string { return g.workspace }

// Run replaces this process with a command that has shims in front of it.
func (g Gate) Run(ctx context.Context, runner proc.Runner, command []string) error {
	rules, err := Rules(g.Dirs)
	if err != nil {
		return err
	}
	names := installed(rules)
	s := newShims(g.Dirs, disk.HashName(append([]string{g.workspace}, names...)...))
	s.Workspace = g.workspace
	if err := errors.Join(s.link(names), s.writeStartUp()); err != nil {
		return err
	}
	s.pruneOthers()
	if _, err := approval.In(g.Dirs).Start(ctx); err != nil {
		return err
	}
	set := func(name, value string) { err = errors.Join(err, os.Setenv(name, value)) }
	if !InSession() {
		set(usersBashEnv, os.Getenv("BASH_ENV"))
		set(usersZshDir, os.Getenv("ZDOTDIR"))
	}
	set("PATH", strings.Join(append([]string{s.dir}, plainPath()...), ":"))
	set("BASH_ENV", filepath.Join(s.dir, ".bash_env"))
	set("ZDOTDIR", s.dir)
	set(sessionVariable, s.dir)
	set(sinceVariable, time.Now().Format(time.RFC3339Nano))
	path := proc.Find(command[0])
	if path == "" {
		return &ui.Problem{Cause: fmt.Errorf("there is no program %s", command[0]), Fix: "after --, name a program that is on PATH", Status: statusMissing}
	}
	return cmp.Or(err, runner.Become(proc.Command{Name: path, As: command[0], Args: command[1:], Env: os.Environ()}))
}

// These variables keep the user's own values of BASH_ENV and ZDOTDIR.
const (
	usersBashEnv = "AGENTBOX_GATE_BASH_ENV"
	usersZshDir  = "AGENTBOX_GATE_ZDOTDIR"
)

// prependPath returns shell code that makes dir the first folder on PATH.
func prependPath(dir string) string {
	return fmt.Sprintf(`case $PATH in %[1]s:*) ;; *) export PATH=%[1]s:"$PATH" ;; esac`+"\n", ui.Quote(dir))
}

// writeStartUp writes start-up files that put the shims back on PATH after the shell's own files have run. Agents run login shells, and
// the system's profile resets PATH.
func (s shims) writeStartUp() error {
	bashEnv := fmt.Sprintf(`[ ! -r "${%[1]s-}" ] || . "$%[1]s"`+"\n", usersBashEnv)
	err := disk.WriteIfChanged(filepath.Join(s.dir, ".bash_env"), []byte(bashEnv+prependPath(s.dir)))
	for _, name := range []string{".zshenv", ".zprofile", ".zshrc", ".zlogin"} {
		script := fmt.Sprintf("ZDOTDIR=${%[1]s:-$HOME}\n[[ ! -r $ZDOTDIR/%[2]s ]] || source $ZDOTDIR/%[2]s\n%[1]s=$ZDOTDIR ZDOTDIR=%[3]s\n",
			usersZshDir, name, ui.Quote(s.dir))
		err = errors.Join(err, disk.WriteIfChanged(filepath.Join(s.dir, name), []byte(script+prependPath(s.dir))))
	}
	return err
}

// pruneOthers removes the folders with which no session has begun for a year.
func (s shims) pruneOthers() {
	_ = os.Chtimes(s.dir, time.Now(), time.Now())
	for _, dir := range lists.Without(disk.List(filepath.Dir(s.dir)), []string{hostShims(s.Dirs).dir}) {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > 365*24*time.Hour {
			_ = os.RemoveAll(dir)
		}
	}
}
