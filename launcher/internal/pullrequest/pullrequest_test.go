package pullrequest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"agentbox/internal/audit"
	"agentbox/internal/boxgit"
	"agentbox/internal/forge"
	"agentbox/internal/gateway"
	"agentbox/internal/keeper"
	"agentbox/internal/policy"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

func TestABoxsWordsStayInABoundedBlockOfCode(t *testing.T) {
	start, end := commitsSection.marks()
	message := boxgit.Message{Commit: "abc", Subject: "@team", Body: "```\n/merge\r/close\n" + end + "\n" + start + strings.Repeat("é\n", 9000)}
	text := describeCommits(slices.Repeat([]boxgit.Message{message}, 100))
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines[1 : len(lines)-1] {
		if !strings.HasPrefix(line, "    ") {
			t.Fatalf("%q is outside the block", line)
		}
	}
	if len(text) > maxMessages+100 || !utf8.ValidString(text) || !strings.HasSuffix(text, " more.\n") {
		t.Errorf("got %d bytes, ending in %q", len(text), lines[len(lines)-1])
	}
	if got := commitsSection.remove(commitsSection.set("mine", text)); got != "mine" {
		t.Errorf("the box's marks have counted: %.100q", got)
	}
}

func TestASectionLeavesTheUsersText(t *testing.T) {
	start, end := receiptSection.marks()
	renewed := start + "\nnew\n\n" + end
	for body, want := range map[string]string{
		"":     renewed,
		"mine": "mine\n\n" + renewed,
		"a\r\n" + start + "\r\nold\r\n" + end + "\r\nb": "a\r\n" + renewed + "\r\nb",
		start + "\nmine\n" + start + "\nold\n" + end:    start + "\nmine\n" + renewed,
	} {
		if got := receiptSection.set(body, "new\n"); got != want {
			t.Errorf("%q: got %q", body, got)
		}
	}
}

func TestAReceiptClaimsOnlyWhatWasRecorded(t *testing.T) {
	contacts := []gateway.Contact{{Destination: gateway.Destination{Host: "example.com", Port: 443}, Verdict: gateway.Allowed}}
	approval := audit.Action{Kind: audit.Push, Command: "git push\n# heading"}.Decided(true, "phone")
	for _, test := range []struct {
		receipt       receipt
		want, without string
	}{
		{receipt{net: "host"}, "contacts were not recorded", "no contact"},
		{receipt{net: "host", hasLog: true, contacts: contacts}, "nothing was restricted", "--net"},
		{receipt{net: "open", contacts: contacts}, "\n    allowed  example.com:443 (1 contact)\n", "nothing was restricted"},
		{receipt{approvals: []audit.Entry{approval}}, "\n    approved by phone, push: git push", "\n# heading"},
		{receipt{commit: "b", verified: &state.Verified{Commit: "a", Passed: true}}, "passed on the merge of a, which is **not** this", "failed"},
		{receipt{commit: "a", verified: &state.Verified{Commit: "a"}}, "failed on the merge of this commit", "passed"},
		{receipt{task: "timeout"}, "last task is `timeout`", "passed"},
	} {
		if got := test.receipt.String(); !strings.Contains(got, test.want) || strings.Contains(got, test.without) {
			t.Errorf("want %q without %q in:\n%s", test.want, test.without, got)
		}
	}
}

func TestApprovalsAreOnlyTheBoxsOwn(t *testing.T) {
	log, now := audit.In(t.TempDir()), time.Now()
	record := &state.Record{Identity: state.Identity{Name: "fix", Project: "/app", Workspace: "/trees/fix"}, Created: now.Add(-time.Hour)}
	for _, action := range []audit.Action{
		{ID: "earlier box", Box: "fix", Folder: "/app", Time: now.Add(-2 * time.Hour), Bucket: policy.Approve},
		{ID: "own", Box: "fix", Folder: "/trees/fix", Time: now, Bucket: policy.Approve},
		{ID: "needed none", Box: "fix", Folder: "/app", Time: now, Bucket: policy.Allow},
		{ID: "other project", Box: "fix", Folder: "/other", Time: now, Bucket: policy.Approve},
		{ID: "other box", Box: "other", Folder: "/app", Time: now, Bucket: policy.Approve},
	} {
		if _, err := log.Append(action.Decided(true, "phone")); err != nil {
			t.Fatal(err)
		}
	}
	if entries, err := readApprovals(t.Context(), log, record); err != nil || len(entries) != 1 || entries[0].ID != "own" {
		t.Errorf("got %+v and %v", entries, err)
	}
}

func TestAPromptIsBoundedAndHasBothKinds(t *testing.T) {
	log := ui.Tail{Limit: maxRawLog}
	for line := range 100_000 {
		fmt.Fprintf(&log, "10%%\r\x1b[1mline %d\x1b[0m\r\n", line)
	}
	tail := logExcerpt(log.String())
	if !strings.HasSuffix(tail, "\nline 99998\nline 99999") || strings.Count(tail, "\n") >= maxLogLines {
		t.Errorf("the log's tail is %q", tail)
	}
	p := prompt{request: &forge.Request{}}
	for range 200 {
		p.addCheck(forge.Check{Name: "unit"}, tail)
		p.addComment(forge.Comment{Body: "\x1b[201~\r!command\n" + strings.Repeat("x", 9000)})
	}
	text := p.String()
	if len(text) > keeper.MaxPrompt/3 || strings.ContainsAny(text, "\x1b\r") || p.checks == 0 || len(p.comments) == 0 {
		t.Errorf("got %d bytes, with %d checks and %d comments", len(text), p.checks, len(p.comments))
	}
	if counted := p.checks + len(p.comments) + p.omitted; counted != 400 {
		t.Errorf("%d items are accounted for", counted)
	}
}

type refusingClient struct{ forge.Client }

func (refusingClient) CanWrite(context.Context, forge.Author) (bool, error) {
	return true, errors.New("forbidden")
}

func TestAnAuthorWhoCannotBeCheckedIsLeftOut(t *testing.T) {
	rights := writeAccess{client: refusingClient{}, known: map[forge.Author]bool{}}
	if rights.has(t.Context(), forge.Author{Name: "somebody"}) || rights.err == nil || !rights.has(t.Context(), forge.Author{IsUser: true}) {
		t.Errorf("got %+v", rights)
	}
}

func TestRequestsGoUpstreamOnlyOnTheSameHost(t *testing.T) {
	at := func(name, host string) remote {
		return remote{name: name, Repository: forge.Repository{Kind: forge.GitHub, Host: host, Path: name + "/app"}}
	}
	for host, want := range map[string]string{"github.com": "upstream", "example.com": "origin"} {
		r := remotes{all: []remote{at("upstream", host), at("origin", "github.com")}}
		own, err := r.pushRemote("", "fix")
		if err != nil || own.name != "origin" || r.target(own).name != want {
			t.Errorf("upstream on %s: got %+v and %v", host, own, err)
		}
	}
}
