package trust

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/ui"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, disk.Write(path, []byte(content), 0o600))
}

func TestConsent(t *testing.T) {
	state := t.TempDir()
	load := func(file string) *Consent {
		consent, err := LoadConsent(state, file)
		must(t, err)
		return consent
	}
	consent := load("/a")
	consent.Granted = []string{"g1", "g2"}
	consent.Refused = []string{"r"}
	must(t, consent.Save())
	for _, c := range []struct {
		file       string
		ids        []string
		yes, known bool
	}{
		{"/a", []string{"g1", "g2"}, true, true},
		{"/a", []string{"r"}, false, true},
		{"/a", []string{"g1", "r"}, false, false},
		{"/a", []string{"g1", "new"}, false, false},
		{"/b", []string{"g1"}, false, false},
	} {
		if yes, known := load(c.file).Answer(c.ids); yes != c.yes || known != c.known {
			t.Errorf("%s %v: got yes=%v known=%v", c.file, c.ids, yes, known)
		}
	}
	must(t, consent.Forget())
	if _, known := load("/a").Answer([]string{"g1"}); known {
		t.Error("a forgotten answer is still known")
	}
	write(t, consent.path, `{"version": 99}`)
	if _, err := LoadConsent(state, "/a"); !errors.Is(err, ui.ErrNewerFormat) {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestAddToListKeepsCommentsAndLineEnds(t *testing.T) {
	path := filepath.Join(t.TempDir(), UserList)
	write(t, path, "# mine\r\na.example")
	must(t, AddToList(path, []gateway.Rule{{Host: "a.example"}, {Host: "b.example"}, {Host: "b.example"}}))
	if got, _ := os.ReadFile(path); string(got) != "# mine\r\na.example\r\nb.example\r\n" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyApprovedRulesReachTheGateway(t *testing.T) {
	state := t.TempDir()
	path := filepath.Join(t.TempDir(), AgentList)
	a := []gateway.Rule{{Host: "a.example"}}
	groups := WatchLists(state, filepath.Join(state, UserList), path)
	list, err := OpenProjectList(state, path)
	must(t, err)
	write(t, path, "a.example\nb.example\n")
	if got := groups()[1].Rules; len(got) > 0 {
		t.Errorf("before approval the gateway has %v", got)
	}
	must(t, list.Approve(t.Context(), a))
	if got := groups()[1].Rules; !slices.Equal(got, a) {
		t.Errorf("after approval the gateway has %v", got)
	}
	write(t, path, "b.example\n")
	unapproved, shrunk, err := list.Review()
	if err != nil || !shrunk || !slices.Equal(unapproved, []gateway.Rule{{Host: "b.example"}}) {
		t.Errorf("Review gave %v, %v, %v", unapproved, shrunk, err)
	}
	must(t, list.Approve(t.Context(), nil))
	if got := groups()[1].Rules; len(got) > 0 {
		t.Errorf("after removal the gateway has %v", got)
	}
	must(t, disk.Link(filepath.Join(state, "elsewhere"), path))
	if err := list.Approve(t.Context(), a); err == nil {
		t.Error("a list that is a link was approved")
	}
}

func TestEditsByABoxArePendingUntilAccepted(t *testing.T) {
	state := t.TempDir()
	project := disk.Real(t.TempDir())
	dockerfile := filepath.Join(project, "Dockerfile")
	write(t, filepath.Join(project, ".devcontainer.json"), `{"build": {"dockerfile": "Dockerfile"}}`)
	write(t, dockerfile, "FROM before")
	expectPending := func(when string, want ...string) *Watch {
		t.Helper()
		watch, err := OpenWatch(state, project)
		must(t, err)
		if got := watch.Pending(); !slices.Equal(got, want) {
			t.Fatalf("%s: got %q, want %q", when, got, want)
		}
		return watch
	}
	must(t, expectPending("at first").Begin(t.Context(), "run-1", ""))
	write(t, dockerfile, "FROM after")
	must(t, expectPending("during the run", "Dockerfile").End(t.Context(), "run-1"))
	must(t, expectPending("after the run", "Dockerfile").Begin(t.Context(), "run-2", ""))
	watch := expectPending("during the next run", "Dockerfile")
	_, stored := watch.Before()
	if got, _ := os.ReadFile(stored(dockerfile)); string(got) != "FROM before" {
		t.Errorf("the earlier content is %q", got)
	}
	must(t, watch.End(t.Context(), "run-"))
	must(t, watch.Accept(t.Context()))
	write(t, dockerfile, "FROM user")
	expectPending("after the user's own edit")
	write(t, watch.path(), "{")
	expectPending("with a damaged record", ".devcontainer.json")
}
