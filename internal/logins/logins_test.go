package logins

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
)

func TestOnlyANewerValidLoginIsCopied(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		age     time.Duration
		copied  bool
	}{
		"newer":           {`{"new": 1}`, time.Minute, true},
		"older":           {`{"new": 1}`, 2 * time.Hour, false},
		"from the future": {`{"new": 1}`, -time.Hour, false},
		"cut short":       {`{"new"`, time.Minute, false},
	} {
		from, to := t.TempDir(), t.TempDir()
		write := func(dir, content string, age time.Duration) error {
			file := filepath.Join(dir, "auth.json")
			return errors.Join(os.WriteFile(file, []byte(content), 0o600), os.Chtimes(file, time.Time{}, time.Now().Add(-age)))
		}
		if err := errors.Join(write(from, c.content, c.age), write(to, "{}", time.Hour), copyIfNewer(from, to, "auth.json")); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(filepath.Join(to, "auth.json")); (string(got) == c.content) != c.copied {
			t.Errorf("%s: the login is %s", name, got)
		}
	}
}

// user has logged an agent in for safe boxes, an hour ago.
type user struct {
	t     *testing.T
	dirs  config.Dirs
	agent agent.Agent
	// folder has the login, under name.
	folder agent.Folder
	name   string
}

func loggedIn(t *testing.T, agentName, login string) user {
	u := user{t: t, dirs: config.Dirs{Settings: t.TempDir(), State: t.TempDir()}}
	var err error
	u.agent, err = agent.Lookup(u.dirs, agentName)
	u.must(err)
	for _, folder := range u.agent.Folders {
		if len(folder.Logins) > 0 {
			u.folder, u.name = folder, folder.Logins[0]
		}
	}
	u.write(u.dir(), login)
	u.must(os.Chtimes(u.file(u.dir()), time.Time{}, time.Now().Add(-time.Hour)))
	return u
}

func (u user) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u user) dir() string               { return Dir(u.dirs, u.agent.Name) }
func (u user) file(own string) string    { return filepath.Join(u.folder.In(own), u.name) }
func (u user) write(own, content string) { u.must(disk.Write(u.file(own), []byte(content), 0o600)) }

func (u user) read(own string) string {
	content, _ := os.ReadFile(u.file(own))
	return string(content)
}

func TestARenewalIsPassedOnButNothingThatRuns(t *testing.T) {
	const oauth = `{"a": {"type": "oauth", "refresh": "old"}}`
	for _, c := range []struct {
		agent, changed string
		passedOn       bool
	}{
		{"claude-code", `{"renewed": 1}`, true},
		{"pi", `{"a": {"type": "oauth", "refresh": "new"}}`, true},
		{"pi", `{"a": {"type": "api_key", "key": "!command"}}`, false},
		{"opencode-ai", `{"a": {"type": "oauth", "refresh": "new"}}`, true},
		{"opencode-ai", `{"https://a.example": {"type": "wellknown"}}`, false},
		{"copilot", `{"anySetting": 1}`, false},
	} {
		u, first, second := loggedIn(t, c.agent, oauth), t.TempDir(), t.TempDir()
		u.must(Give(u.dir(), first, u.agent))
		u.write(first, c.changed)
		PassOn(u.dir(), first, u.agent)
		u.must(Give(u.dir(), second, u.agent))
		want := oauth
		if c.passedOn {
			want = c.changed
		}
		if got := u.read(second); got != want {
			t.Errorf("%s: the next box gets %s", c.agent, got)
		}
	}
}

func TestRunningBoxesGetEachOthersRenewal(t *testing.T) {
	u := loggedIn(t, "codex", `"first"`)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	folders := map[string]string{"a": t.TempDir(), "b": t.TempDir()}
	for id, own := range folders {
		u.must(Give(u.dir(), own, u.agent))
		record := &state.Record{Agent: "codex", Container: &state.Container{Name: id, SafeAgent: own}, Engine: "docker"}
		record.Identity = state.Identity{ID: id, Name: id, Kind: state.InPlace, Project: own, Workspace: own}
		u.must(state.Store{Dir: u.dirs.State}.Box(id).Save(record))
		running.Go(func() { KeepCurrent(ctx, u.dirs, id) })
	}
	u.write(folders["a"], `"renewed"`)
	for deadline := time.Now().Add(10 * time.Second); u.read(folders["b"]) != `"renewed"`; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the other box still has %s", u.read(folders["b"]))
		}
	}
}
