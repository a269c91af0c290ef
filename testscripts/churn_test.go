package testscripts

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// boxSteps are what an agent might do. "made" logs a commit; %[1]s is a word that is new each time.
var boxSteps = []string{
	"echo %[1]s >%[1]s && git add -A && git commit -qm %[1]s && made HEAD",
	"echo %[1]s >>README && git commit -qam %[1]s && made HEAD",
	"git commit -q --allow-empty -m %[1]s && made HEAD",
	"git commit -q --amend --allow-empty -m %[1]s && made HEAD",
	"git reset -q --hard HEAD~",
	"git reset -q --soft HEAD~2 && git commit -q --allow-empty -m %[1]s && made HEAD",
	"git switch -qc side/%[1]s",
	"git switch -q b",
	"git switch -q b",
	"git switch -q --detach",
	"git switch -q b && git branch --list 'side/*' | xargs -r git branch -qD",
	"echo %[1]s >>README && git stash -q && made stash",
	"git rebase -q b && made HEAD || git rebase --abort",
	"git tag -a -m tag %[1]s",
	"git gc -q --prune=now",
}

// churn is the state of one run of the property test.
type churn struct {
	ts     *testscript.TestScript
	random *rand.Rand
	words  int
	// onHost are the host's commits, less those that the host itself has thrown away.
	onHost []string
	// states are what the worktree held at some of the box's checkpoints, by their numbers.
	states map[string]string
}

// churn SEED ROUNDS runs random git commands in box b and on the host, kills agentbox or the
// container at a random moment, and checks that no commit is lost and no history is cut. With a third argument, it also
// runs and kills sync, undo and fork, and checks that each checkpoint restores exactly.
func cmdChurn(ts *testscript.TestScript, args []string) {
	seed, _ := strconv.ParseUint(args[0], 10, 64)
	rounds, _ := strconv.Atoi(args[1])
	c := &churn{ts: ts, random: rand.New(rand.NewPCG(seed, 0)), states: map[string]string{}}
	start := c.output("git rev-parse HEAD")
	began := time.Now()
	c.output("agentbox b -- true")
	launch := time.Since(began)
	for range rounds {
		c.round(launch)
		c.output("agentbox stop b")
		c.checkReachable()
		c.output("git merge-base --is-ancestor " + start + " b")
		for range c.random.IntN(3) {
			c.hostStep()
		}
		if len(args) > 2 {
			c.historyStep(launch)
			c.checkReachable()
		}
	}
	for _, number := range slices.Sorted(maps.Keys(c.states)) {
		c.output("agentbox undo b " + number)
		c.checkState("b", number)
	}
	c.output("agentbox rm --force --all")
	c.output("git reflog expire --expire=now --all && git gc -q --prune=now && git fsck --strict --no-dangling && ! test -e .git/shallow")
	if made := c.checkReachable(); made < rounds {
		ts.Fatalf("only %d commits were made", made)
	}
}

func (c *churn) word() string {
	c.words++
	return fmt.Sprint("w", c.words)
}

func (c *churn) output(script string) string {
	c.ts.Logf("$ %s", script)
	c.ts.Check(c.ts.Exec("sh", "-c", script))
	return strings.TrimSpace(c.ts.ReadFile("stdout"))
}

func (c *churn) round(launch time.Duration) {
	script := "made() { git rev-parse $1 >>/log/made; }\n"
	for range 4 + c.random.IntN(10) {
		step := boxSteps[c.random.IntN(len(boxSteps))]
		script += strings.ReplaceAll(step, "%[1]s", c.word()) + "; sleep 0.02\n"
	}
	c.ts.Logf("in the box:\n%s", script)
	session := commandIn(c.ts, "agentbox", "b", "--mount", c.ts.Getenv("WORK")+"/log:/log", "--", "sh", "-c", script)
	var said strings.Builder
	session.Stderr = &said
	c.ts.Check(session.Start())
	time.Sleep(time.Duration(c.random.Float64() * float64(launch+400*time.Millisecond)))
	if c.random.IntN(3) == 0 {
		c.hostCommit()
	}
	victims := c.random.IntN(4)
	if victims&1 != 0 {
		_ = session.Process.Kill()
	}
	if victims&2 != 0 {
		c.output("$ENGINE kill agentbox-$PROJECT-b || true")
	}
	_ = session.Wait()
	c.ts.Logf("killed: agentbox %v, container %v\n%s", victims&1 != 0, victims&2 != 0, said.String())
	c.awaitClients()
}

// awaitClients is needed because the engine's client outlives a killed agentbox, and may only now start the container.
func (c *churn) awaitClients() {
	cmdEventually(c.ts, []string{`\A\z`, "sh", "-c", "pgrep -f -- '--name=agentbox-'$PROJECT'-[bf]' || true"})
}

// state describes a box's files.
func (c *churn) state(box string) string {
	return c.output("cd $TREES/" + box + " && find . -name .git -prune -o -type f -exec cksum {} + | sort -k3")
}

func (c *churn) checkState(box, number string) {
	if got := c.state(box); got != c.states[number] {
		c.ts.Fatalf("checkpoint %s had\n%s\nbut box %s has\n%s", number, c.states[number], box, got)
	}
}

// historyStep notes the present state, and then runs sync, undo or fork. Half the time that is killed.
func (c *churn) historyStep(launch time.Duration) {
	c.output("agentbox exec b -- sh -c 'echo " + c.word() + " >>notes'")
	c.states[c.output("agentbox checkpoints b | awk 'END {print $1}'")] = c.state("b")
	numbers := slices.Sorted(maps.Keys(c.states))
	number, box := numbers[c.random.IntN(len(numbers))], "b"
	args := []string{"undo", box, number}
	switch c.random.IntN(4) {
	case 0:
		box = "f" + c.word()
		args = []string{"fork", "b", box, "--at", number}
	case 1, 2:
		file := []string{"README", c.word()}[c.random.IntN(2)] // the first one conflicts
		c.output("echo main >>" + file + " && git add " + file + " && git commit -qm main")
		args = []string{"sync", box, []string{"--merge", "--rebase"}[c.random.IntN(2)]}
	}
	command := commandIn(c.ts, append([]string{"agentbox"}, args...)...)
	var said strings.Builder
	command.Stderr = &said
	c.ts.Check(command.Start())
	kills := c.random.IntN(2) == 0
	if kills {
		time.Sleep(time.Duration(c.random.Float64() * c.random.Float64() * float64(launch)))
		_ = command.Process.Kill()
	}
	err := command.Wait()
	c.ts.Logf("%v, killed %v: %v\n%s", args, kills, err, said.String())
	c.awaitClients()
	c.output("agentbox stop --all")
	switch {
	case args[0] == "sync" && err != nil:
		c.output("agentbox sync b --abort || true")
	case err == nil && args[0] != "sync":
		c.checkState(box, number)
	case err != nil && !kills:
		c.ts.Fatalf("it has failed")
	}
}

// hostCommit moves the branch as a commit in the worktree does, without racing for the index.
func (c *churn) hostCommit() {
	id := c.output("old=$(git rev-parse b) && new=$(git commit-tree -p $old -m " + c.word() + " $old^{tree}) && " +
		"git update-ref refs/heads/b $new $old && echo $new || true")
	if id != "" {
		c.onHost = append(c.onHost, id)
	}
}

func (c *churn) hostStep() {
	const tree = "cd $TREES/b && "
	switch c.random.IntN(4) {
	case 0:
		c.onHost = append(c.onHost, c.output(tree+"echo x >"+c.word()+" && git add -A && git commit -qm host && git rev-parse HEAD"))
	case 1:
		if tip := c.output("git rev-parse b"); tip != c.output("git merge-base main b") {
			c.onHost = slices.DeleteFunc(c.onHost, func(id string) bool { return id == tip })
			c.output(tree + "git reset -q --hard HEAD~")
		}
	case 2:
		c.output("git reflog expire --expire=now --all && git gc -q --prune=now")
	default:
		c.hostCommit()
	}
}

func (c *churn) checkReachable() (made int) {
	log, _ := os.ReadFile(c.ts.Getenv("WORK") + "/log/made")
	c.output("git rev-list --all >$WORK/reachable")
	reachable := c.ts.ReadFile(c.ts.Getenv("WORK") + "/reachable")
	ids := append(strings.Fields(string(log)), c.onHost...)
	for _, id := range ids {
		if !strings.Contains(reachable, id) {
			c.ts.Fatalf("commit %s is lost", id)
		}
	}
	return len(ids)
}
