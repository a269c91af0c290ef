package testscripts

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// The depths of a test run. Each has all that the one before it has.
const (
	// quick is `./dev.sh test`. It runs each script on one engine, and leaves out the longest.
	quick = iota
	// ci is `./dev.sh test --ci`. It runs every script, and most on both engines.
	ci
	// all is `./dev.sh test --all`. It runs every script on both engines, with the latest agents.
	all
)

func depth() int {
	switch {
	case os.Getenv("AGENTBOX_TEST_ALL") != "":
		return all
	case os.Getenv("AGENTBOX_TEST_CI") != "":
		return ci
	}
	return quick
}

// pinnedAgents keeps a new release of an agent from failing an unrelated change. Move them on when --all passes.
const pinnedAgents = "claude-code=2.1.358 codex=0.177.3 qwen-code=0.24.4 gemini=0.72.0 opencode-ai=1.19.5 pi=1.11.0 copilot=1.0.102"

var (
	// onPodman are the scripts of engine/ whose first engine is podman. Any other script's is docker.
	onPodman = strings.Fields(`agent-claude agent-settings bridge-ports bridge-ssh kills-sync
		build-ends conmon-dies doctor git-churn-1 git-collect git-ends git-guards git-inside git-live
		git-rescued git-kinds git-midway git-moved git-outbox git-side git-submodules git-unreadable git-unsaved hints import-example keep mounts
		net-gvisor project-setup reattach remote-client session settings stash terminal try-installs try-layer twice worktrees`)
	// long scripts are left to CI.
	long = strings.Fields(`agent-login bridge-paste bridge-ports kills-checkpoints kills-landing kills-setup kills-sync kills-undo
		agent-gemini agent-opencode agent-qwen bash-install devcontainer-edits foreign-images git-churn-1 git-churn-2 git-churn-3 agent-conflict
		git-pr-gitlab project-maven project-tools reference-compose-network reference-features snap task-faults try-installs`)
	// onlyWithAll scripts are left out even by CI.
	onlyWithAll = strings.Fields(`agent-clouds agent-copilot agent-pi`)
	// oneEngine are those that take the most time for what they add on their second engine, so that even CI leaves that out.
	oneEngine = strings.Fields(`activity-desktop agent-login bridge-mcp bridge-paste bridge-ports agent-conflict git-churn-3
		git-hooks git-landing git-pr git-pr-gitlab git-sync git-undo task-group
		foreign-arch gate hints-restart net-policy project-setup-ends staged-session task-queue try-random
		agent-codex agent-gemini agent-opencode agent-qwen bash-install devcontainer-consent devcontainer-edits
		devcontainer-lifecycle foreign-images git-ahead git-churn-1 git-churn-2 git-merge-and-rm git-results images import-example installs keep
		kills kills-checkpoints kills-landing kills-setup kills-sync kills-undo
		mounts net-services project-maven project-return project-settings project-tools prune
		reference-compose reference-entrypoint reference-features reference-lifecycle reference-mounts
		reference-root reference-users reference-variables try-installs`)
)

// depthOf returns the least depth at which a script of engine/ runs on an engine.
func depthOf(script, engine string) int {
	firstEngine := slices.Contains(onPodman, script) == (engine == "podman")
	switch {
	case slices.Contains(onlyWithAll, script):
		return all
	case firstEngine && !slices.Contains(long, script):
		return quick
	case firstEngine || !slices.Contains(oneEngine, script):
		return ci
	}
	return all
}

func TestEachListedScriptExists(t *testing.T) {
	for _, script := range slices.Concat(onPodman, long, onlyWithAll, oneEngine) {
		if _, err := os.Stat("engine/" + script + ".txtar"); err != nil {
			t.Error(err)
		}
	}
}

var (
	runBegan = time.Now()
	finished atomic.Int32
)

// showProgress prints a line when a script ends, since `go test` says nothing until all have.
func showProgress(env *testscript.Env) {
	t, ok := env.T().(testing.TB)
	if !ok || testing.Short() || testing.Verbose() {
		return
	}
	began := time.Now()
	t.Cleanup(func() {
		result := "ok"
		if t.Failed() {
			result = "FAIL"
		} else if t.Skipped() {
			result = "skip"
		}
		fmt.Fprintf(os.Stderr, "%6s  #%-3d %-4s  %s (%s)\n",
			time.Since(runBegan).Round(time.Second), finished.Add(1), result, t.Name(), time.Since(began).Round(time.Second))
	})
}
