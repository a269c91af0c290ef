package staged

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/changes"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/launcher"
)

func TestHostsAreSummedUpAndClassed(t *testing.T) {
	l := &launcher.Launcher{Dirs: config.Dirs{State: t.TempDir()}}
	var log bytes.Buffer
	for _, contact := range []gateway.Contact{
		{Destination: gateway.Destination{Host: "b.example", Port: 443}, Sent: 1, Received: 10},
		{Destination: gateway.Destination{Host: "192.0.2.1", Port: 443}},
		{Destination: gateway.Destination{Host: "b.example", Port: 443}, Sent: 2, Received: 20},
		{Destination: gateway.Destination{Host: "z.example", Port: 443}, Verdict: gateway.Refused, Reason: gateway.ReasonUnlisted},
	} {
		contact.Version = 1
		must(t, json.NewEncoder(&log).Encode(contact))
	}
	must(t, disk.Write(supervisor.Files{Box: state.Store{Dir: l.Dirs.State}.Box("id")}.Log(), log.Bytes(), 0o600))

	for observed, want := range map[bool][]string{
		true:  {"blocked z.example 1 0 0 true", "unexpected 192.0.2.1 1 0 0 false", "unexpected b.example 2 3 30 true"},
		false: {"blocked z.example 1 0 0 true", "allowed 192.0.2.1 1 0 0 false", "allowed b.example 2 3 30 false"},
	} {
		got := lists.Map(hostsOf(l, "id", observed), func(h Host) string {
			return fmt.Sprintf("%s %s %d %d %d %t", h.Class, h.Host, h.Contacts, h.Sent, h.Received, h.Rule != "")
		})
		if !slices.Equal(got, want) {
			t.Errorf("observed=%t: got %q, want %q", observed, got, want)
		}
	}
}

func TestAGroupCountsFilesAndNotFolders(t *testing.T) {
	project := disk.Real(t.TempDir())
	files{"node_modules/kept": "1", "node_modules/old/a": "1"}.write(t, project)
	c := newChange(t, project, files{"node_modules/kept": "22", "node_modules/old": "", "node_modules/new/a": "333", "node_modules/new/b": "4"})
	groups, _ := c.Layer.Sort(c.list)
	if len(groups) != 1 {
		t.Fatalf("got %d groups", len(groups))
	}
	if got := sumUp(groups[0]); got.Added != 2 || got.Modified != 1 || got.Deleted != 1 || got.Bytes != 6 {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTheToolsOwnWritesAreUsual(t *testing.T) {
	for name, want := range map[string]bool{
		config.BoxHome + "/.config/go/telemetry/local/count": true,
		"/tmp/pnpm-store-operation-locks-1000/a.lock":        true,
		config.BoxHome + "/.config/go/env":                   false,
		config.BoxHome + "/.bash_history.sh":                 false,
		"/tmp/pnpm-store-operation-locks-1000/a.sh":          false,
	} {
		if why := whyUsual(name); (why != "") != want {
			t.Errorf("%s: got %q", name, why)
		}
	}
}

func TestAStoredRunHasNoValuesOfVariables(t *testing.T) {
	request := Run{Command: []string{"npm", "ci"}, Env: []string{"TOKEN=secret", "CI"}, Learn: true}.Request(state.Try, true)
	var stored Run
	must(t, json.Unmarshal(request.Staging.Again, &stored))
	if !slices.Equal(stored.Env, []string{"TOKEN", "CI"}) || stored.Learn {
		t.Errorf("stored %s", request.Staging.Again)
	}
	if !slices.Equal(request.Env, []string{"TOKEN=secret", "CI"}) {
		t.Errorf("the launch gets %q", request.Env)
	}
}

func TestReadPatch(t *testing.T) {
	project := newRepository(t, files{"a mode b/file": "old\n", "gone": "1\n"})
	files{"a mode b/file": "new file mode 100644\n", "gone": "", "new\té": "diff --git a/x b/x\n", ".envrc": "x\n"}.write(t, project)
	runGit(t, project, "add", ".")

	items, err := readPatch(strings.NewReader(runGit(t, project, "diff", "--cached", "--no-renames")))
	must(t, err)
	got := lists.Map(items, func(item Item) string { return item.Verb + " " + item.Path })
	want := []string{changes.Added + " .envrc", changes.Modified + " a mode b/file", changes.Deleted + " gone", changes.Added + " new\té"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if items[0].Note == "" || items[1].Note != "" {
		t.Errorf("only .envrc can run, but the notes are %q and %q", items[0].Note, items[1].Note)
	}
	if summary, hunks := items[1].Detail(); summary != "" || hunks != "@@ -1 +1 @@\n-old\n+new file mode 100644\n" {
		t.Errorf("got %q and %q", summary, hunks)
	}
}
