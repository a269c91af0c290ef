package forge

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
)

// withProgram makes a shell script the only program on PATH.
func withProgram(t *testing.T, name, script string) {
	t.Helper()
	dir := t.TempDir()
	if err := disk.Write(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
}

func TestIdentify(t *testing.T) {
	withProgram(t, "ssh", `[ "$2" = work ] && echo hostname github.com || echo hostname 192.0.2.1`)
	t.Setenv("GH_HOST", "")
	t.Setenv("GITLAB_HOST", "https://code.example.com")
	for address, want := range map[string]Repository{
		"git@github.com:team/app.git":              {GitHub, "github.com", "team/app"},
		"https://user:secret@GitHub.com/team/app/": {GitHub, "github.com", "team/app"},
		"ssh://git@ssh.github.com:443/team/app":    {GitHub, "github.com", "team/app"},
		"work:team/app":                            {GitHub, "github.com", "team/app"},
		"git@gitlab.com:group/part/app.git":        {GitLab, "gitlab.com", "group/part/app"},
		"ssh://git@code.example.com:2222/team/app": {GitLab, "code.example.com", "team/app"},
		"https://github.com.example.com:8443/a/b":  {"", "github.com.example.com:8443", "a/b"},
		"../app.git":                                 {},
		"file:///srv/team/app.git":                   {},
		"https://github.com/team/../app":             {},
		"ssh://-oProxyCommand=anything/team/app.git": {},
	} {
		if got, ok := Identify(t.Context(), proc.Runner{}, address); ok != (want.Host != "") || ok && got != want {
			t.Errorf("%s: got %+v and %t", address, got, ok)
		}
	}
}

func TestSiblingAddress(t *testing.T) {
	for _, test := range []struct{ address, path, want string }{
		{"https://user:secret@github.com/team/app", "other/app", "https://github.com/other/app.git"},
		{"git@github.com:team/app.git", "other/app", "ssh://git@github.com/other/app.git"},
		{"git@github.com:team/app.git", "", ""},
	} {
		if got := SiblingAddress(test.address, test.path); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestOverall(t *testing.T) {
	for words, want := range map[string]Result{"": NoChecks, "passed passed": Passed, "pending passed": Pending, "pending failed passed": Failed} {
		var checks []Check
		for word := range strings.FieldsSeq(words) {
			checks = append(checks, Check{Result: Result(word)})
		}
		if got := Overall(checks); got != want {
			t.Errorf("%q: got %s", words, got)
		}
	}
}

var exampleRepository = Repository{GitHub, "github.test", "team/app"}

func TestChecksAreReadFromEveryPage(t *testing.T) {
	withProgram(t, "gh", `case $2 in
		*/check-runs*) echo '{"check_runs":[{"conclusion":"success"}]}{"check_runs":[{"conclusion":"timed_out"}]}' ;;
		*) echo '{"statuses":[]}' ;; esac`)
	checks, err := For(proc.Runner{}, exampleRepository).Checks(t.Context(), &Request{Commit: "abc"})
	if err != nil || len(checks) != 2 || Overall(checks) != Failed {
		t.Errorf("got %+v and %v", checks, err)
	}
}

func TestAnOlderGhGivesLogsAndRunsInNoCheckout(t *testing.T) {
	withProgram(t, "gh", `[ -z "$3" ] || { echo "unknown flag: $3" >&2; exit 1; }; echo "$PWD$GIT_DIR"`)
	t.Setenv("GIT_DIR", "elsewhere")
	var log strings.Builder
	if err := For(proc.Runner{}, exampleRepository).WriteLog(t.Context(), Check{logPath: "log"}, &log); err != nil || log.String() != "/\n" {
		t.Errorf("got %q and %v", log.String(), err)
	}
}

func TestAFailedRefreshKeepsWhatIsKnown(t *testing.T) {
	withProgram(t, "gh", "echo offline >&2; exit 1")
	box := state.Store{Dir: t.TempDir()}.Box("id")
	before := Tracked{Summary: Summary{Number: 1, State: Open, Checks: Passed, AsOf: time.Unix(1e9, 0).UTC()}, Repository: exampleRepository}
	if err := before.Save(box); err != nil {
		t.Fatal(err)
	}
	err := refresh(t.Context(), box)
	if after, _ := Load(box); err == nil || after.Summary != before.Summary {
		t.Errorf("got %+v and %v", after, err)
	}
}

func TestChangeDoesNotBringBackARemovedBox(t *testing.T) {
	box := state.Store{Dir: t.TempDir()}.Box("id")
	if err := Change(t.Context(), box, 1, func(*Tracked) {}); err != nil || disk.Exists(box.Dir) {
		t.Errorf("got %v, and the folder exists: %t", err, disk.Exists(box.Dir))
	}
}

func TestNoRefreshIsStartedTwiceAMinuteOrForAFinishedRequest(t *testing.T) {
	store := state.Store{Dir: t.TempDir()}
	log := store.Box("id").Path(refreshLog)
	for requestState, age := range map[State]time.Duration{Open: 50 * time.Second, Merged: time.Hour} {
		if err := disk.Write(log, []byte("earlier"), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(log, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		(&Tracked{Summary: Summary{State: requestState}}).RefreshInBackground(proc.Runner{}, store, "id")
		if text, _ := os.ReadFile(log); string(text) != "earlier" {
			t.Errorf("a refresh was started for a request that is %s", requestState)
		}
	}
}
