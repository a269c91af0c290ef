package launch_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// user is a World whose user has configured Claude Code.
type user struct {
	*boxtest.World
	t    *testing.T
	home string
}

func newUser(t *testing.T, script string) user {
	w := boxtest.New(t)
	u := user{World: w, t: t, home: w.Host.Dirs.Home}
	u.inHome("mkdir -p .claude/skills dotfiles/skill private; echo mine >dotfiles/CLAUDE.md; echo secret >private/diary\n" + script)
	return u
}

// inHome lets the file system's clock move on first, as it has whenever a person does something.
func (u user) inHome(script string) {
	time.Sleep(20 * time.Millisecond)
	u.Shell("HOME=" + u.home + "; cd; " + script)
}

func claude(name string) spec.Request {
	return spec.Request{Name: name, NoAutostart: true, Args: []string{"true"}}
}

func (u user) plan(request spec.Request) plan.Summary {
	u.t.Helper()
	summary, err := launch.Launcher{Host: u.Host}.Plan(u.t.Context(), request)
	u.Must(err)
	return summary
}

// readOnly lists the read-only mounts of a launch that come from outside agentbox's folders, with ~ for the home folder.
func (u user) readOnly(request spec.Request) (mounts []string) {
	for _, mount := range u.plan(request).Mounts {
		if mount.ReadOnly && !disk.IsWithin(u.Host.Dirs.State, mount.Source) && !disk.IsWithin(u.Host.Dirs.Cache, mount.Source) {
			mounts = append(mounts, strings.ReplaceAll(mount.Source+" at "+mount.Target, u.home, "~"))
		}
	}
	slices.Sort(mounts)
	return mounts
}

func (u user) expectMounts(request spec.Request, want ...string) {
	u.t.Helper()
	if got := u.readOnly(request); !slices.Equal(got, want) {
		u.t.Errorf("the mounts are %q, want %q", got, want)
	}
}

func (u user) expectWarnings(request spec.Request, want ...string) {
	u.t.Helper()
	got := u.plan(request).Warnings
	if !slices.EqualFunc(got, want, strings.Contains) {
		u.t.Errorf("the warnings are %q, want %q", got, want)
	}
}

// seen launches a box, and returns the content of a file that it gets in a read-only mount.
func (u user) seen(request spec.Request, target, name string) string {
	u.t.Helper()
	mounts := u.plan(request).Mounts
	u.CallsOf(request)
	at := slices.IndexFunc(mounts, func(mount runtime.Mount) bool { return mount.Target == target && mount.ReadOnly })
	if at < 0 {
		return "(nothing)"
	}
	content, _ := os.ReadFile(filepath.Join(mounts[at].Source, name))
	return strings.TrimSpace(string(content))
}

func TestOnlyTheTargetsOfLinksAreMounted(t *testing.T) {
	u := newUser(t, `ln -s ../dotfiles/CLAUDE.md .claude/CLAUDE.md; ln -s ~/dotfiles/skill .claude/skills/one; ln -s CLAUDE.md .claude/inside
		echo far >dotfiles/far; ln -s ../far dotfiles/skill/nested; ln -s nowhere/at/all .claude/dangling; ln -s loop .claude/loop`)
	want := []string{
		"~/dotfiles/CLAUDE.md at /home/agentbox/dotfiles/CLAUDE.md", "~/dotfiles/far at ~/dotfiles/far", "~/dotfiles/skill at ~/dotfiles/skill",
	}
	u.expectMounts(claude("a"), want...)
	u.CallsOf(claude("a"))
	u.expectMounts(claude("b"), want...)
	u.expectWarnings(claude("b"))
}

func TestNoLinkBringsCredentialsOrAHome(t *testing.T) {
	for _, target := range []string{"~", "~/..", "/", "~/.ssh/id", "~/.config", "~/dotfiles", "~/.codex", "~/.claude.json", "~/../project", "~/pipe"} {
		u := newUser(t, `mkdir -p dotfiles/ssh .config/gh .codex; ln -s dotfiles/ssh .ssh; touch .ssh/id .claude.json; mkfifo pipe
			ln -s `+target+` .claude/skills/link`)
		u.expectMounts(claude("a"))
		u.expectWarnings(claude("a"), "does not get "+u.home+"/.claude/skills/link")
	}
}

func TestALinkFromTheTimeOfABoxIsNotFollowed(t *testing.T) {
	u := newUser(t, "ln -s ~/dotfiles/CLAUDE.md .claude/CLAUDE.md; ln -s ~/dotfiles/skill .claude/skills/one")
	running := claude("running")
	running.Keep = true
	u.CallsOf(running)
	u.inHome("ln -sfn ~/private/diary .claude/CLAUDE.md")
	const skill = "~/dotfiles/skill at ~/dotfiles/skill"
	u.expectMounts(claude("other"), skill)

	// It stays doubtful when that box has gone, and no safe box or other agent gets a copy.
	b, err := session.Boxes{Host: u.Host}.OpenNamed(t.Context(), "running")
	u.Must(err)
	u.Must(session.Erase(t.Context(), b))
	b.Unlock()
	u.expectMounts(claude("other"), skill)
	u.expectWarnings(claude("other"), "a box may have made", "agentbox config trust-link "+u.home+"/.claude/CLAUDE.md")
	safe := claude("safe")
	safe.Safe = true
	if got := u.seen(safe, "/home/agentbox/.claude/CLAUDE.md", "."); got != "(nothing)" {
		t.Errorf("a safe box gets %q", got)
	}
	u.inHome("mkdir .codex; ln -s ~/.claude/CLAUDE.md .codex/AGENTS.md")
	codex := claude("codex")
	codex.Agent = "codex"
	u.expectMounts(codex)

	// A link from after that time is the user's, and so is one that they vouch for.
	u.inHome("touch dotfiles/new; ln -s ~/dotfiles/new .claude/new")
	u.Must(agents.TrustLinks(u.Host, []string{u.home + "/.claude/CLAUDE.md"}))
	u.expectMounts(claude("other"), "~/dotfiles/new at ~/dotfiles/new", skill, "~/private/diary at ~/private/diary")
}

func TestATargetThatBoxesCanWriteIsCopied(t *testing.T) {
	u := newUser(t, "mkdir .codex; echo shared >.claude/skills/one; ln -s ~/.claude/skills .codex/skills")
	u.CallsOf(claude("a"))
	codex := claude("b")
	codex.Agent = "codex"
	u.expectMounts(codex)
	if got := u.seen(codex, u.home+"/.claude/skills", "one"); got != "shared" {
		t.Errorf("the box gets %q", got)
	}
}

func TestASafeBoxGetsInstructionsAndDenyRulesOnly(t *testing.T) {
	u := newUser(t, `ln -s ~/dotfiles/CLAUDE.md .claude/CLAUDE.md
		echo '{"env": {"A": "b"}, "permissions": {"allow": ["Bash"], "deny": ["Read(x)"]}, "hooks": {"PreToolUse": [{"matcher": "a"}]}}' \
		>.claude/settings.json; echo '{"mcpServers": {"s": {"command": "x"}}}' >.claude.json`)
	safe := spec.Request{Name: "a", Safe: true}
	u.expectMounts(safe)
	u.expectWarnings(safe, "does not get your hooks.PreToolUse")
	if command := u.plan(safe).Command; len(command) != 1 {
		t.Errorf("the command is %q", command)
	}
	if got := u.seen(safe, "/home/agentbox/.claude/CLAUDE.md", "."); got != "mine" {
		t.Errorf("the instructions are %q", got)
	}
	if got := u.seen(safe, "/etc/claude-code/managed-settings.d/agentbox.json", "."); got != `{"permissions":{"deny":["Read(x)"]}}` {
		t.Errorf("the rules are %q", got)
	}
}

func TestAKeptContainerStartsWithoutANewLink(t *testing.T) {
	u := newUser(t, "ln -s ~/dotfiles/skill .claude/skills/one")
	kept := claude("a")
	kept.Keep = true
	u.CallsOf(kept)
	u.inHome("ln -s ../dotfiles/CLAUDE.md .claude/CLAUDE.md")
	u.Must(agents.TrustLinks(u.Host, []string{u.home + "/.claude/CLAUDE.md"}))
	u.expectWarnings(kept, "the kept container was made without")

	u.inHome("rmdir dotfiles/skill; ln -s ~/private dotfiles/skill")
	if _, err := u.Launch(kept); err == nil || !strings.Contains(err.Error(), "behind a link now") {
		t.Errorf("a container whose mount leads elsewhere: %v", err)
	}
}

func TestWhatCannotRunIsNamed(t *testing.T) {
	u := newUser(t, `mkdir .claude/hooks; touch .claude/hooks/fine.sh private/check.py
		hook() { printf '{"hooks": [{"command": "%s"}]}' "$1"; }
		echo "{\"hooks\": {\"Stop\": [$(hook "$HOME/.claude/hooks/fine.sh"), $(hook '~/.claude/hooks/fine.sh; $CLAUDE_PROJECT_DIR/x'),
			$(hook 'cd /; python3 $HOME/private/check.py'), $(hook '~/bin/guard')]}}" >.claude/settings.json
		echo '{"mcpServers": {"fine": {"command": "npx"}, "local": {"url": "http://localhost:9000/mcp"},
			"token": {"url": "https://a.example/", "headers": {"A": "${TOKEN}"}}}}' >.claude.json`)
	request := claude("a")
	request.Net = "open"
	u.expectWarnings(request,
		"hooks.Stop.2.hooks.0.command cannot run, as the box has no ~/private/check.py",
		"hooks.Stop.3.hooks.0.command cannot run, as the box has no ~/bin/guard",
		"localhost:9000; --mcp local runs it", "only with --env TOKEN")
}

func TestDenyRulesThatDoNotReachTheBoxAreNamed(t *testing.T) {
	u := newUser(t, `cd ../project; mkdir .claude; echo '{"permissions": {"deny": ["Bash"]}}' >.claude/settings.local.json
		echo "{\"permissions\": {\"deny\": [\"Read(/$PWD/.env)\"]}}" >~/.claude/settings.json`)
	u.CallsOf(claude("a"))
	u.expectWarnings(claude("a"), "a box has the project at another path", "lacks your .claude/settings.local.json")
}

func TestAKeyFileIsMountedOnlyForItsCloud(t *testing.T) {
	u := newUser(t, "mkdir -p .config/gcloud; touch .config/gcloud/key.json .config/gcloud/other")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", u.home+"/.config/gcloud/key.json")
	u.expectMounts(claude("a"))
	t.Setenv("CLAUDE_CODE_USE_VERTEX", "1")
	u.expectMounts(claude("a"), "~/.config/gcloud/key.json at ~/.config/gcloud/key.json")
}

func TestABoxOutlastsItsAgentsFile(t *testing.T) {
	for _, accident := range []string{"rm settings/agents/mine.toml", "echo broken >settings/agents/mine.toml"} {
		u := newUser(t, `mkdir -p settings/agents; printf 'version = 1\nbinary = "mine"\npackage = "mine"\n[[folders]]\npath = ".mine"' \
			>settings/agents/mine.toml`)
		u.CallsOf(spec.Request{Name: "a", Agent: "mine", Keep: true, Safe: true})
		u.inHome(accident)
		b, err := session.Boxes{Host: u.Host}.OpenNamed(t.Context(), "a")
		u.Must(err)
		u.Must(session.Erase(t.Context(), b))
		b.Unlock()
	}
}

func TestABoxCannotBringBackALinkThatTheUserRemoved(t *testing.T) {
	const link = "ln -s ~/private/diary .claude/CLAUDE.md"
	u := newUser(t, link)
	if _, known := disk.BirthTime(u.home); !known {
		t.Skip("this file system keeps no birth times")
	}
	running := claude("running")
	running.Keep = true
	u.CallsOf(running)
	u.inHome("rm .claude/CLAUDE.md; " + link)
	u.expectMounts(claude("other"))
}

func TestATaskOnAnotherMachineGetsItsCopiesAsVolumes(t *testing.T) {
	u := newUser(t, `echo mine >.claude/CLAUDE.md; echo '{"permissions": {"deny": ["Bash"]}}' >.claude/settings.json`)
	u.Backend.Has.Native, u.Backend.Has.Elsewhere = false, "ssh://far"
	mounts := u.plan(spec.Request{Name: "a", Job: &state.Job{ID: "task"}}).Mounts
	holdsRules := func(mount runtime.Mount) bool {
		return mount.Target == "/etc/claude-code/managed-settings.d" && mount.ReadOnly
	}
	isFromHere := func(mount runtime.Mount) bool { return mount.Type == "" }
	if !slices.ContainsFunc(mounts, holdsRules) || slices.ContainsFunc(mounts, isFromHere) {
		t.Errorf("the mounts are %+v", mounts)
	}
}
