package credentials

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// composerLogin is a bare token, or an object of strings.
type composerLogin struct {
	token  string
	fields map[string]string
}

func (l *composerLogin) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &l.token) != nil {
		_ = json.Unmarshal(data, &l.fields) // what has another shape is left out
	}
	return nil
}

func (l composerLogin) MarshalJSON() ([]byte, error) {
	if l.fields != nil {
		return json.Marshal(l.fields)
	}
	return json.Marshal(l.token)
}

// hideComposerLogin replaces each secret of a login with a placeholder.
func (l *Logins) hideComposerLogin(title string, login composerLogin, host gateway.Destination) composerLogin {
	hosts := []gateway.Destination{host}
	if host.Host == "github.com" {
		hosts = append(hosts, gateway.Destination{Host: "api.github.com"}, gateway.Destination{Host: "codeload.github.com"})
	}
	if login.token != "" {
		login.token = l.hide(title, login.token, hosts...)
	}
	// These values tell composer that the other field is a token. Any other value may be a token itself.
	markers := []string{"", "x-oauth-basic", "oauth2", "private-token", "gitlab-ci-token", "bearer"}
	for _, field := range slices.Sorted(maps.Keys(login.fields)) {
		if value := login.fields[field]; !slices.Contains(markers, value) {
			login.fields[field] = l.hide(title+" ("+field+")", value, hosts...)
		}
	}
	return login
}

func composerHome(home string) string {
	if old := filepath.Join(home, ".composer"); os.Getenv("COMPOSER_HOME") == "" && disk.Exists(filepath.Join(old, "auth.json")) {
		return old
	}
	return cmp.Or(os.Getenv("COMPOSER_HOME"), filepath.Join(config.EnvDir("XDG_CONFIG_HOME", home, ".config"), "composer"))
}

// Composer reads the logins in the user's auth.json. The result's Text is the value for COMPOSER_AUTH.
func Composer(home string) (logins Logins, err error) {
	path := filepath.Join(composerHome(home), "auth.json")
	text, err := textfile.ReadOptional(path)
	if err != nil {
		return logins, err
	}
	var written map[string]json.RawMessage
	if err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(text), "{}")), &written); err != nil {
		line := 1 // only the line is reported, because the parser's message could quote a password
		if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += strings.Count(strings.TrimSpace(text)[:bad.Offset], "\n")
		}
		return logins, ui.Fail("%s:%d: this is not a JSON object", path, line).Hint("fix the file, or leave out --composer-auth")
	}
	hidden := map[string]map[string]composerLogin{}
	for _, kind := range strings.Fields("http-basic bearer github-oauth gitlab-oauth gitlab-token bitbucket-oauth forgejo-token") {
		var byHost map[string]composerLogin
		_ = json.Unmarshal(written[kind], &byHost) // PHP writes an empty one as []
		for _, name := range slices.Sorted(maps.Keys(byHost)) {
			address, _, _ := strings.Cut(name, "/")
			host, err := gateway.ParseSecretHost(address)
			if err != nil {
				return logins, ui.Fail("%s: %s has a login for %q: %w", path, kind, name, err).Hint("fix the file, or leave out --composer-auth")
			}
			if hidden[kind] == nil {
				hidden[kind] = map[string]composerLogin{}
			}
			hidden[kind][name] = logins.hideComposerLogin("composer's "+kind+" for "+name, byHost[name], host)
		}
	}
	if len(logins.Secrets) == 0 {
		return logins, ui.Fail("--composer-auth: %s has no login", path).Hint("run `composer config --global --auth …`, or leave the flag out")
	}
	encoded, err := json.Marshal(hidden)
	logins.Text = string(encoded)
	return logins, err
}
