package spec_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/state"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/spec"
	"agentbox/launcher/internal/workspace"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func resolve(t *testing.T, request spec.Request) (*spec.Spec, error) {
	return spec.Resolve(t.Context(), boxtest.New(t).Host, request, workspace.For(request))
}

func TestTheNetworkModeFollowsFromTheFlags(t *testing.T) {
	for name, c := range map[string]struct {
		request spec.Request
		want    string
	}{
		"nothing":           {spec.Request{}, "host"},
		"--safe":            {spec.Request{Safe: true}, "allowlist"},
		"--allow":           {spec.Request{Allow: []string{"example.com"}}, "allowlist"},
		"--port":            {spec.Request{Ports: []string{"80"}}, "open"},
		"--safe --learn":    {spec.Request{Safe: true, Learn: true}, "open"},
		"--safe --net none": {spec.Request{Safe: true, Net: "none"}, "none"},
	} {
		s, err := resolve(t, c.request)
		if err != nil {
			t.Fatal(name, err)
		}
		got := "host"
		if s.Network != nil {
			got = s.Network.Policy.Mode
		}
		if got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestFlagsThatCannotGoTogetherAreRefused(t *testing.T) {
	try := &state.Staging{Purpose: state.Try}
	for want, request := range map[string]spec.Request{
		"--safe cannot go with --privileged or --ssh": {Safe: true, SSH: true, Privileged: true},
		"--safe needs the gateway":                    {Safe: true, Net: "host"},
		"--learn opens the network":                   {Learn: true, Strict: true},
		"a task cannot go with --use-stash":           {Job: &state.Job{}, UseStash: true},
		"--staged cannot go with --from":              {Staging: try, From: "main"},
		"--preset chooses the image":                  {Preset: "node", Image: "node"},
		"is not [HOST:]BOX":                           {Ports: []string{"80:"}},
		"does not start with a variable's name":       {Secrets: []string{"KEY=value@example.com"}},
		"has no key or login of its own":              {Safe: true, Agent: "codex"},
	} {
		if _, err := resolve(t, request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoValueOfASecretIsInWhatTheBoxOrTheRecordGets(t *testing.T) {
	s, err := resolve(t, spec.Request{Safe: true, Env: []string{"TOKEN=dummy-token"}, Secrets: []string{"TOKEN@example.com"}})
	if err != nil {
		t.Fatal(err)
	}
	seen := fmt.Sprint(s.Network.Env, s.Remembered, s.Container.Env)
	for _, variable := range s.Command.Env {
		seen += variable.Value
	}
	if strings.Contains(seen, "dummy-") || len(s.Network.Secrets) != 2 {
		t.Errorf("with %d secrets, these are not hidden: %s", len(s.Network.Secrets), seen)
	}
}

func TestResolvingLeavesTheRequestAsItWas(t *testing.T) {
	staging := state.Staging{Purpose: state.StagedSession, Prompt: "hello"}
	request := spec.Request{Staging: new(staging), Args: append(make([]string, 0, 9), "--verbose"), Preset: "node:22"}
	s, err := resolve(t, request)
	if err != nil || !slices.Contains(s.Command.Args, "hello") || request.Args[:2][1] != "" || !reflect.DeepEqual(*request.Staging, staging) {
		t.Errorf("got %v, and the request has %q and %+v", err, request.Args[:2], request.Staging)
	}
}
