package credentials

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
	"agentbox/internal/textfile"
)

// Mirrors lists the package registries in the user's own variables and settings, never a project's.
func Mirrors(home string, host config.Host) (mirrors []gateway.Destination) {
	add := func(text string) {
		for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n,|\"'", r) }) {
			if d, err := gateway.DestinationOf(strings.TrimPrefix(word, "sparse+")); err == nil && !slices.Contains(mirrors, d) {
				mirrors = append(mirrors, d)
			}
		}
	}
	add(host.NPMRegistry)
	const variables = "YARN_REGISTRY COREPACK_NPM_REGISTRY PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX GOPROXY RUSTUP_DIST_SERVER"
	for name := range strings.FieldsSeq(variables) {
		add(os.Getenv(name))
	}
	settings := config.EnvDir("XDG_CONFIG_HOME", home, ".config")
	for _, path := range []string{
		config.UserNPMRC(home),
		cmp.Or(os.Getenv("PIP_CONFIG_FILE"), filepath.Join(settings, "pip", "pip.conf")),
		filepath.Join(home, ".pip", "pip.conf"),
		"/etc/pip.conf",
		cmp.Or(os.Getenv("GOENV"), filepath.Join(settings, "go", "env")),
		filepath.Join(config.EnvDir("CARGO_HOME", home, ".cargo"), "config.toml"),
	} {
		found, _ := textfile.Settings(path)
		for _, s := range found {
			if slices.ContainsFunc([]string{"registry", "index-url", "index", "GOPROXY"}, func(key string) bool { return strings.HasSuffix(s.Key, key) }) {
				add(config.ExpandBraced(s.Value))
			}
		}
	}
	for _, repository := range composerRepositories(home) {
		var fields struct{ URL string }
		if json.Unmarshal(repository, &fields) == nil {
			add(fields.URL)
		}
	}
	return mirrors
}

// composerRepositories returns the repositories in the user's config.json, which may hold them as a list or by name.
func composerRepositories(home string) []json.RawMessage {
	text, _ := textfile.Read(filepath.Join(composerHome(home), "config.json"))
	var listed struct{ Repositories []json.RawMessage }
	if json.Unmarshal([]byte(text), &listed) == nil {
		return listed.Repositories
	}
	var named struct{ Repositories map[string]json.RawMessage }
	_ = json.Unmarshal([]byte(text), &named)
	return lists.Map(slices.Sorted(maps.Keys(named.Repositories)), func(name string) json.RawMessage { return named.Repositories[name] })
}
