package policy_test

import (
	"slices"
	"testing"

	"agentbox/internal/policy"
)

func withRules(t *testing.T, lines ...string) policy.Place {
	t.Helper()
	p := place()
	for _, line := range lines {
		rule, err := policy.ParseRule(line, "settings:1")
		if err != nil {
			t.Fatal(err)
		}
		p.Rules = append(p.Rules, rule)
	}
	return p
}

func TestParseRule(t *testing.T) {
	for line, want := range map[string]policy.Rule{
		"allow git push origin *":     {Bucket: policy.Allow, Words: []string{"git", "push", "origin", "*"}},
		"block /usr/bin/Make 'a b'":   {Bucket: policy.Block, Words: []string{"make", "a b"}},
		"approve mcp:getUser":         {Bucket: policy.Approve, Words: []string{"mcp:getUser"}},
		`approve echo '$HOME' "a; b"`: {Bucket: policy.Approve, Words: []string{"echo", "$HOME", "a; b"}},
	} {
		got, err := policy.ParseRule(line, "here")
		if err != nil || got.Bucket != want.Bucket || !slices.Equal(got.Words, want.Words) || got.Origin != "here" {
			t.Errorf("%s: got %v, %v", line, got, err)
		}
	}
	for _, line := range []string{"", "allow", "permit ls", "allow 'ls", "allow ls; rm", "allow rm $HOME", "allow rm $(pwd)", "allow cat <(ls)",
		"block ''"} {
		if got, err := policy.ParseRule(line, "here"); err == nil {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

func TestRules(t *testing.T) {
	p := withRules(t, "allow git push origin topic-*", "allow rm *", "allow ssh dev *", "block ssh dev reboot", "approve make install",
		"block npm publish", "allow env *")
	for line, want := range map[string]policy.Bucket{
		"git push origin topic-1":               policy.Allow,
		"git push origin topic-1 --force":       policy.Approve,
		"git push origin main":                  policy.Approve,
		"git push origin topic-$(cat list.txt)": policy.Approve,
		"git push origin topic-1; git push":     policy.Approve,
		"sudo git push origin topic-1":          policy.Approve,
		"rm -rf ../other":                       policy.Allow,
		"rm -rf ~":                              policy.Block,
		"rm /etc/hosts":                         policy.Block,
		"ssh dev uptime":                        policy.Allow,
		"ssh dev uptime > ~/.bashrc":            policy.Approve,
		"ssh dev $(cat .env)":                   policy.Approve,
		"ssh dev sudo reboot":                   policy.Block,
		"make -j4 install":                      policy.Approve,
		"make test":                             policy.Allow,
		"env make install":                      policy.Approve,
		"sh -c '/usr/bin/npm --tag x publish'":  policy.Block,
	} {
		if d := policy.Command([]string{line}, p); d.Bucket != want {
			t.Errorf("%s: got %s (%s), want %s", line, d.Bucket, d.Reason, want)
		}
	}
}

func TestShimmedAddsProgramsOfStrictRules(t *testing.T) {
	names := policy.Shimmed(withRules(t, "block mine", "allow other", "block mcp:x", "block a*").Rules)
	if added := names[len(policy.Shimmed(nil)):]; !slices.Equal(added, []string{"mine"}) {
		t.Errorf("got %q", added)
	}
}
