// Package gate puts the policy and the user's approval in front of commands on the host, MCP servers, and what a box asks of the host.
package gate

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/internal/approval"
	"agentbox/internal/audit"
	"agentbox/internal/config"
	"agentbox/internal/credentials"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/git"
	"agentbox/internal/policy"
	"agentbox/internal/proc"
	"agentbox/internal/textfile"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// RulesFile is the name of the user's rules in the settings folder.
const RulesFile = "gate-rules"

// Gate judges what this process is asked to do.
type Gate struct {
	ui.Streams
	Dirs           config.Dirs
	dir, workspace string
	// since is when the agent's session began. It is zero outside `gate run`.
	since  time.Time
	masker policy.Masker
	// box names the box that asks, if one does.
	box  string
	asks asker
}

// ForCurrentDir returns the gate for the current folder. Within `gate run`, the workspace stays the one where that began.
func ForCurrentDir(dirs config.Dirs, streams ui.Streams) Gate {
	session, _ := readShims(os.Getenv(sessionVariable))
	return session.gate(dirs, streams)
}

func (s shims) gate(dirs config.Dirs, streams ui.Streams) Gate {
	g := Gate{Streams: streams, Dirs: dirs, workspace: s.Workspace, masker: policy.NewMasker(os.Environ())}
	dir, _ := os.Getwd()
	g.dir = disk.Real(cmp.Or(dir, os.Getenv("PWD"), "/"))
	if g.workspace == "" {
		g.workspace = workspaceOf(g.dir, disk.Real(dirs.Home))
	}
	g.since, _ = time.Parse(time.RFC3339Nano, os.Getenv(sinceVariable))
	return g
}

// workspaceOf is the checkout that holds dir, or else dir. A home folder full of dotfiles is no checkout.
func workspaceOf(dir, home string) string {
	for above := dir; above != home && above != "/"; above = filepath.Dir(above) {
		if disk.Exists(above + "/.git") {
			return above
		}
	}
	return dir
}

// Rules reads the user's own rules. After a bad line it returns the valid rules together with the error.
func Rules(dirs config.Dirs) (rules []policy.Rule, err error) {
	const maxRules = 1000
	lines, err := textfile.Lines(dirs.Setting(RulesFile))
	if len(lines) > maxRules {
		return nil, ui.Usage("%s has more rules than the limit of %d", dirs.Setting(RulesFile), maxRules).
			Hint("combine rules with *, which matches any text")
	}
	for _, line := range lines {
		// A no-break space, as copied from a web page, would keep a rule from ever matching.
		if rule, bad := policy.ParseRule(strings.ReplaceAll(line.Text, "\u00a0", " "), line.Place); bad == nil {
			rules = append(rules, rule)
		} else if err == nil {
			err = ui.Usage("%s: %w", line.Place, bad).Hint("write a line such as: approve make deploy")
		}
	}
	return rules, err
}

func (g Gate) place() (policy.Place, error) {
	rules, err := Rules(g.Dirs)
	return policy.Place{
		Files: os.DirFS("/"), Dir: g.dir, Workspace: g.workspace, Home: g.Dirs.Home, Own: []string{g.Dirs.State, g.Dirs.Settings},
		Rules: rules, Env: os.LookupEnv, Hosts: g.hosts(), Fresh: g.isFresh, GitAlias: gitAlias,
	}, err
}

func (g Gate) hosts() func(string, int) policy.Listing {
	readLists := sync.OnceValues(func() (listed, public []gateway.Rule) {
		for _, project := range []string{trust.AgentList, trust.CommandList} {
			for _, group := range trust.WatchLists(g.Dirs.State, g.Dirs.Setting(trust.UserList), filepath.Join(g.workspace, project))() {
				listed = append(listed, group.Rules...)
			}
		}
		for _, mirror := range credentials.Mirrors(g.Dirs.Home, config.ReadHost(g.Dirs.Home)) {
			public = append(public, gateway.RuleFor(mirror))
		}
		return listed, append(public, gateway.MustParseRules(gateway.Registries...)...)
	})
	return func(host string, port int) policy.Listing {
		covers := func(rule gateway.Rule) bool {
			return rule.Covers(gateway.Destination{Host: host, Port: cmp.Or(port, 443)})
		}
		listed, public := readLists()
		if slices.ContainsFunc(listed, covers) {
			return policy.Listed
		}
		if slices.ContainsFunc(public, covers) {
			return policy.Public
		}
		return policy.Unlisted
	}
}

func (g Gate) isFresh(path string) bool {
	born, known := disk.BirthTime(path)
	return !g.since.IsZero() && known && born.After(g.since)
}

func gitAlias(dir, name string) string {
	alias, _ := git.In(proc.Runner{}, dir).WithEnv(coveredVariable+"="+mark("git")).Output(context.Background(), "config", "--get", "alias."+name)
	return alias
}

// Check judges a command, and runs nothing.
func (g Gate) Check(words []string) (policy.Decision, error) {
	place, err := g.place()
	place.Input = func() (string, bool) { return peek(g.In) }
	decision := policy.Command(words, place)
	decision.Reason = g.masker.Text(decision.Reason)
	return decision, err
}

// orAsk makes an allowed action need approval if the user's rules could not all be read, since one of them might have been stricter.
func orAsk(decision policy.Decision, err error) policy.Decision {
	if err != nil && decision.Bucket == policy.Allow {
		decision.Bucket, decision.Reason = policy.Approve, "your rules cannot be read: "+err.Error()
	}
	return decision
}

func newAction(kind, text, folder string, decision policy.Decision) audit.Action {
	return audit.Action{
		ID: disk.RandomName(), Time: time.Now(), Kind: kind, Command: text, Folder: ui.EscapeInvisible(folder),
		Bucket: decision.Bucket, Reason: ui.EscapeInvisible(decision.Reason),
	}
}

// verdict is a judged action. It keeps the means to judge again, since files can change while the user is asked.
type verdict struct {
	Gate
	audit.Action
	first policy.Decision
	judge func() policy.Decision
}

func (g Gate) judge(kind, text string, judge func() policy.Decision) verdict {
	began := time.Now()
	v := verdict{Gate: g, first: judge(), judge: judge}
	v.Action = newAction(kind, text, g.dir, v.first)
	v.Time, v.Box = began, ui.EscapeInvisible(g.box)
	if g.box == "" {
		v.PID = os.Getppid()
		v.Process = ui.EscapeInvisible(processName(v.PID))
	}
	return v
}

// authorize asks the user if need be, records the decision, and returns an error unless the action may go ahead.
func (v verdict) authorize(ctx context.Context) error {
	approvals := approval.In(v.Dirs)
	if v.Bucket != policy.Approve {
		// An allowed command runs even if it cannot be logged: on a full disk it may be the command that makes room.
		if err := approvals.Record(v.Decided(v.Bucket == policy.Allow, approval.ByPolicy)); err != nil {
			v.Warn("this decision is not recorded, because agentbox cannot write its audit log: %v", err)
		}
		if v.Bucket == policy.Block {
			return fmt.Errorf("%s. That is blocked, and cannot be approved", v.Reason)
		}
		return nil
	}
	if _, err := approvals.Status(); err == nil {
		v.Say("waiting for the user's approval (request %s), because %s", v.ID, v.Reason)
	}
	if answer := v.asks.ask(ctx, approvals, approval.Request{Action: v.Action}); !answer.Approved {
		return refusal(v.Reason, answer)
	}
	if !v.first.Equal(v.judge()) {
		v.ID = disk.RandomName()
		v.Reason = "a file or link that it uses has changed since the user was asked"
		_ = approvals.Record(v.Decided(false, approval.ByPolicy))
		return fmt.Errorf("%s", v.Reason)
	}
	return nil
}

func refusal(reason string, answer approval.Answer) error {
	return fmt.Errorf("%s. That needs approval, and %s", strings.TrimSuffix(reason, "."), answer.Why)
}
