package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"agentbox/internal/ui"
	"agentbox/runtime"
)

func TestAReferenceKeepsAllSettings(t *testing.T) {
	want := Settings{
		Context: "arn:aws:eks/a b&c=d", Namespace: "n", Registry: "r.example", Engine: "docker --host=ssh://far", Template: "/a b",
		AcceptOpenNetwork: true, kubeconfig: "/a:/b", client: "c",
	}
	if got, err := parseReference(want.Reference()); got != want || err != nil {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestOnlyAClustersReferenceIsReworded(t *testing.T) {
	for reference, want := range map[string]string{
		Settings{Context: "work", Namespace: "agents", client: "c"}.Reference(): "Kubernetes, in namespace agents of work",
		"docker --context=work": "docker --context=work",
	} {
		if got := Readable(reference); got != want {
			t.Errorf("%q: got %q, want %q", reference, got, want)
		}
	}
}

func TestARegistryNeedsAHost(t *testing.T) {
	for registry, isValid := range map[string]bool{
		"localhost:5000": true, "r.example/team/": true, "localhost": true, "": false, "team": false, "team/project": false,
		"https://r.example": false, "r.example/UPPER": false, "--x.example": false, "r.example/a b": false,
	} {
		if err := (&Settings{Registry: registry}).checkRegistry(); (err == nil) != isValid {
			t.Errorf("%q: got %v", registry, err)
		}
	}
}

func TestTemplates(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "# nothing": "", "\ufeffkind: Pod\r\nspec:\r\n  nodeSelector: {pool: 1}": "",
		`{"spec": {"tolerations": [{"key": "a", "tolerationSeconds": 5}]}}`: "",
		"spec:\n  hostNetwork: true\n":                                      "line 2: field hostNetwork",
		"spec:\n  containers: []\n":                                         "line 2: field containers",
		"spec:\n\tnodeSelector: {}\n":                                       "line 2",
		"spec: {}\n---\nspec: {}\n":                                         "more than one document",
	} {
		path := filepath.Join(t.TempDir(), "pod.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := readTemplate(path); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestATemplateCannotTakeAPodOutOfItsPolicy(t *testing.T) {
	added := template{Metadata: templateMetadata{Labels: map[string]string{podLabel: "mine", clientLabel: "other", "team": "tools"}}}
	spec := runtime.Spec{Name: "agentbox-Ünï_/" + strings.Repeat("x", 100), Entry: []string{"true"}, Deadline: time.Minute}
	p := newPod(spec, added, "client", "arm64")
	labels := p.Metadata.Labels
	if labels[podLabel] == "mine" || labels[clientLabel] != "client" || labels["team"] != "tools" || !denyAll(p).Spec.PodSelector.matches(labels) {
		t.Errorf("got the labels %v", labels)
	}
	if !namespacePattern().MatchString(p.Metadata.GenerateName+"abcde") || p.Spec.ActiveDeadlineSeconds != 60 {
		t.Errorf("got the name %s and a deadline of %d", p.Metadata.GenerateName, p.Spec.ActiveDeadlineSeconds)
	}
}

func TestOnlyAChangeOfAccessNeedsAMountOfItsOwn(t *testing.T) {
	var got []string
	for _, mount := range podMounts([]runtime.Mount{
		{Target: "/home/a/app"}, {Target: "/home/a"}, {Target: "/home/a/rules", ReadOnly: true}, {Target: "/home/a/rules/x"}, {Target: "/tmp"},
	}) {
		got = append(got, mount.Target)
	}
	if want := []string{marksDir, "/home/a", "/home/a/rules", "/home/a/rules/x", "/tmp", "/var/tmp"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWhichPoliciesLetAPodOut(t *testing.T) {
	const rule = `"policyTypes": ["Egress"], "egress": [{}]`
	expression := func(operator string) string {
		return `"podSelector": {"matchExpressions": [{"key": "a", "operator": "` + operator + `", "values": ["1"]}]}, ` + rule
	}
	for spec, want := range map[string]bool{
		rule: true, `"policyTypes": ["Egress"]`: false, `"policyTypes": ["Ingress"], "egress": [{}]`: false,
		`"podSelector": {"matchLabels": {"a": "1"}}, ` + rule: true, `"podSelector": {"matchLabels": {"b": ""}}, ` + rule: false,
		expression("In"): true, expression("NotIn"): false, expression("Exists"): true, expression("DoesNotExist"): false, expression("New"): true,
	} {
		var policy networkPolicy
		if err := json.Unmarshal([]byte(`{"spec": {`+spec+`}}`), &policy); err != nil || policy.letsOut(map[string]string{"a": "1"}) != want {
			t.Errorf("%s: want %v (%v)", spec, want, err)
		}
	}
}

func TestWhichFailuresMayPass(t *testing.T) {
	for said, mayPass := range map[string]bool{
		"The connection to the server 127.0.0.1:6443 was refused - did you specify the right host or port?":    true,
		"error: You must be logged in to the server (Unauthorized)":                                            true,
		`Error from server (Forbidden): pods is forbidden: User "a" cannot list resource "pods"`:               true,
		`Error from server (Forbidden): pods "a" is forbidden: exceeded quota: small`:                          false,
		`Error from server (Forbidden): pods "a" is forbidden: violates PodSecurity`:                           false,
		`Error from server (NotFound): namespaces "a" not found`:                                               false,
		`The Pod "a" is invalid: spec.tolerations[0].operator: Unsupported value: "Is": supported values: "a"`: false,
	} {
		err := kubectl{}.explain(t.Context(), errors.New(said))
		problem, _ := errors.AsType[*ui.Problem](err)
		if errors.Is(err, runtime.ErrNotWorking) != mayPass || !strings.Contains(err.Error(), said) || problem == nil || problem.Fix == "" {
			t.Errorf("%s: got %v", said, err)
		}
	}
}

func TestAPodOnALostNodeCountsAsGoneAfterItsGracePeriod(t *testing.T) {
	deleted := func(end time.Duration, grace int) *pod {
		return &pod{Metadata: metadata{DeletionTimestamp: time.Now().Add(end), DeletionGracePeriodSeconds: grace}}
	}
	if (&pod{}).isGone() || deleted(time.Minute, 30).isGone() || !deleted(-time.Second, 30).isGone() || !deleted(time.Minute, 1).isGone() {
		t.Error("the wrong Pods are gone")
	}
}

func TestTheLabsRoleHasEachPermission(t *testing.T) {
	type rule struct{ Resources, Verbs []string }
	var role struct{ Rules []rule }
	text, err := os.ReadFile("../../testscripts/lab/kubernetes/role.yaml")
	if err = errors.Join(err, yaml.Unmarshal(text, &role)); err != nil {
		t.Fatal(err)
	}
	for _, needed := range permissions {
		verb, resource, _ := strings.Cut(needed.String(), " ")
		if !slices.ContainsFunc(role.Rules, func(r rule) bool { return slices.Contains(r.Resources, resource) && slices.Contains(r.Verbs, verb) }) {
			t.Errorf("the Role lacks %s", needed)
		}
	}
}
