package agent

import (
	"slices"
	"strings"
	"testing"
)

func TestAVariableChoosesACloud(t *testing.T) {
	const anthropic = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN"
	for environment, want := range map[string]struct{ moreKeys, key, hosts string }{
		"AWS_BEARER_TOKEN_BEDROCK=t":                         {"", "AWS_BEARER_TOKEN_BEDROCK", ""},
		"CLAUDE_CODE_USE_BEDROCK=1 CLAUDE_CODE_USE_BEDROCK=": {"", "ANTHROPIC_AUTH_TOKEN", "api.anthropic.com"},
		"CLAUDE_CODE_USE_BEDROCK=0":                          {"", "ANTHROPIC_AUTH_TOKEN", "api.anthropic.com"},
		"CLAUDE_CODE_USE_BEDROCK=1": {
			" AWS_BEARER_TOKEN_BEDROCK AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN", "AWS_SECRET_ACCESS_KEY", "",
		},
		"CLAUDE_CODE_USE_BEDROCK=1 AWS_BEARER_TOKEN_BEDROCK=t AWS_DEFAULT_REGION=eu-west-1": {
			" AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_AUTH_TOKEN", "bedrock-runtime.eu-west-1.amazonaws.com bedrock.eu-west-1.amazonaws.com",
		},
		"CLAUDE_CODE_USE_FOUNDRY=true ANTHROPIC_FOUNDRY_RESOURCE=Mine": {
			" ANTHROPIC_FOUNDRY_API_KEY ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "mine.services.ai.azure.com",
		},
		"CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=a.example/": {
			" ANTHROPIC_FOUNDRY_API_KEY ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "",
		},
	} {
		got := lookup(t, "claude-code").WithAPIsChosenBy(strings.Fields(environment))
		if strings.Join(got.Keys, " ") != anthropic+want.moreKeys || strings.Join(got.APIOf(want.key).Hosts, " ") != want.hosts {
			t.Errorf("%s: the keys are %q, and %s goes to %q", environment, got.Keys, want.key, got.APIOf(want.key).Hosts)
		}
	}
}

func TestOnlyTheChosenCloudsVariablesAreForwarded(t *testing.T) {
	plain := lookup(t, "claude-code")
	got := plain.WithAPIsChosenBy([]string{"CLAUDE_CODE_USE_VERTEX=1", "VERTEX_REGION_CLAUDE_X=eu", "AWS_REGION=a", "OTHER=b"}).Forward
	if want := append(slices.Clone(plain.Forward), "VERTEX_REGION_CLAUDE_X", "CLAUDE_CODE_USE_VERTEX"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
