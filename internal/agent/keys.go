package agent

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"agentbox/internal/config"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
)

// API is a model API that an agent can use.
type API struct {
	// Keys name the variables that hold its credentials, or with KeysAreFiles their paths.
	Keys         []string `toml:"keys"`
	KeysAreFiles bool     `toml:"keys_are_files"`
	// KeyPrefix is how a placeholder has to begin for the agent to accept it.
	KeyPrefix string `toml:"key_prefix"`
	// Hosts get its keys, unless the variable Endpoint names another place. With neither, the gateway cannot stand in for a key.
	Hosts    []string `toml:"hosts"`
	Endpoint string   `toml:"endpoint"`

	// When is a variable that has to be set for the API to be on, and Unless is one that must not be. Without When, it is always on.
	When   string `toml:"when"`
	Unless string `toml:"unless"`
	// Forward and OtherHosts join the agent's Forward and Hosts once When has turned the API on. A name in Forward may end in *.
	// Its Hosts and OtherHosts may then refer to variables, as in ${REGION:-default}.
	Forward    []string `toml:"forward"`
	OtherHosts []string `toml:"other_hosts"`
	// Hint says how to give it a key, or why its keys have to be in the box.
	Hint string `toml:"hint"`

	chosen bool
}

func (api API) isOn() bool { return api.When == "" || api.chosen }

// WithAPIsChosenBy returns the agent with those APIs turned on that an environment of NAME=VALUE chooses. A later entry wins.
func (a Agent) WithAPIsChosenBy(environment []string) Agent {
	if !slices.ContainsFunc(a.APIs, func(api API) bool { return api.When != "" }) {
		return a
	}
	values := map[string]string{}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	a.APIs = slices.Clone(a.APIs)
	for i := range a.APIs {
		api := &a.APIs[i]
		isOff := slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(values[api.When]))
		if isOff || values[api.Unless] != "" {
			continue
		}
		api.chosen, api.Hosts = true, expandHosts(api.Hosts, values)
		a.Forward = lists.Union(a.Forward, append(matchingNames(api.Forward, values), api.When)...)
		for _, host := range expandHosts(api.OtherHosts, values) {
			a.Hosts = lists.Union(a.Hosts, "="+host)
		}
	}
	a.listKeys()
	return a
}

// expandHosts leaves out what is no host's name, as when a variable is not set.
func expandHosts(patterns []string, values map[string]string) (hosts []string) {
	for _, pattern := range patterns {
		host, err := shell.Expand(pattern, func(name string) string { return values[name] })
		host = strings.ToLower(host)
		if err == nil && isHostName(host) {
			hosts = lists.Union(hosts, host)
		}
	}
	return hosts
}

func isHostName(text string) bool {
	destination, err := gateway.ParseSecretHost(text)
	return err == nil && destination.Host == text
}

func matchingNames(patterns []string, values map[string]string) []string {
	return lists.Filter(slices.Sorted(maps.Keys(values)), func(name string) bool {
		return config.IsVariableName(name) && slices.ContainsFunc(patterns, func(pattern string) bool {
			prefix, isPrefix := strings.CutSuffix(pattern, "*")
			return name == pattern || isPrefix && strings.HasPrefix(name, prefix)
		})
	})
}

func (a *Agent) listKeys() {
	a.Keys = nil
	for _, api := range lists.Filter(a.APIs, API.isOn) {
		a.Keys = append(a.Keys, lists.Without(api.Keys, a.Keys)...)
	}
}

// ChosenAPIs lists the APIs that a variable has turned on.
func (a Agent) ChosenAPIs() []API {
	return lists.Filter(a.APIs, func(api API) bool { return api.chosen })
}

// APIOf returns the API that one of the agent's keys is for. A chosen one goes first.
func (a Agent) APIOf(key string) API {
	for _, api := range slices.Concat(a.ChosenAPIs(), a.APIs) {
		if api.isOn() && slices.Contains(api.Keys, key) {
			return api
		}
	}
	return API{}
}

// SavableKeys lists the keys that `auth login` can save, whichever API is on.
func (a Agent) SavableKeys() []string {
	keys := slices.Clone(a.Keys)
	for _, api := range a.APIs {
		if len(api.Hosts) > 0 {
			keys = append(keys, lists.Without(api.Keys, keys)...)
		}
	}
	return keys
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
