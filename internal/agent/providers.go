package agent

import (
	"slices"
	"strings"
)

// Provider is a model API.
type Provider struct {
	Keys []string
	// Hosts get its keys, unless the variable Endpoint names another place.
	Hosts    []string
	Endpoint string
}

// Cursor is missing from this list, because it needs HTTP/2, which the gateway does not speak where it swaps a key in.
var providers = []Provider{
	{
		Keys: []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}, Endpoint: "ANTHROPIC_BASE_URL",
		Hosts: []string{"api.anthropic.com"},
	},
	{Keys: []string{"CODEX_API_KEY", "OPENAI_API_KEY"}, Hosts: []string{"api.openai.com"}, Endpoint: "OPENAI_BASE_URL"},
	{
		Keys: []string{"DASHSCOPE_API_KEY", "BAILIAN_CODING_PLAN_API_KEY"}, Endpoint: "OPENAI_BASE_URL",
		Hosts: []string{
			"dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com",
			"coding.dashscope.aliyuncs.com", "coding-intl.dashscope.aliyuncs.com",
		},
	},
	{
		Keys: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"}, Endpoint: "GOOGLE_GEMINI_BASE_URL",
		Hosts: []string{"generativelanguage.googleapis.com", "aiplatform.googleapis.com"},
	},
	{Keys: []string{"OPENCODE_API_KEY"}, Hosts: []string{"opencode.ai"}},
	{Keys: []string{"OPENROUTER_API_KEY"}, Hosts: []string{"openrouter.ai"}},
}

// ProviderOf returns the API that a key is for. It has no hosts if that is not known.
func ProviderOf(key string) Provider {
	if at := slices.IndexFunc(providers, func(p Provider) bool { return slices.Contains(p.Keys, key) }); at >= 0 {
		return providers[at]
	}
	return Provider{}
}

// keyByPrefix names the variable for the kinds of key that can be told by how they begin.
var keyByPrefix = map[string]string{"sk-ant-oat": "CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-api": "ANTHROPIC_API_KEY", "sk-or-": "OPENROUTER_API_KEY"}

// KeyFor returns the variable in which the agent takes a key or token.
func (a Agent) KeyFor(value string) string {
	for prefix, key := range keyByPrefix {
		if strings.HasPrefix(value, prefix) && slices.Contains(a.Keys, key) {
			return key
		}
	}
	return a.Keys[0]
}
