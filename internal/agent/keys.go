package agent

import (
	"slices"
	"strings"
)

// API is a model API that an agent can use.
type API struct {
	// Keys name the variables that hold its credentials.
	Keys []string `toml:"keys"`
	// Hosts get its keys, unless the variable Endpoint names another place. With neither, the gateway cannot stand in for a key.
	Hosts    []string `toml:"hosts"`
	Endpoint string   `toml:"endpoint"`
}

// APIOf returns the API that one of the agent's keys is for.
func (a Agent) APIOf(key string) API {
	for _, api := range a.APIs {
		if slices.Contains(api.Keys, key) {
			return api
		}
	}
	return API{}
}

// LogsIn reports whether the agent takes a key or keeps a login.
func (a Agent) LogsIn() bool {
	return len(a.Keys) > 0 || slices.ContainsFunc(a.Folders, func(folder Folder) bool { return len(folder.Logins) > 0 })
}

// OrSetKey is the end of a hint on how to log in. It is empty for an agent that takes no key.
func (a Agent) OrSetKey() string {
	if len(a.Keys) == 0 {
		return ""
	}
	return ", or set " + a.Keys[0]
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
