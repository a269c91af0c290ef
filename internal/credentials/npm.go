package credentials

import (
	"cmp"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/gateway"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// Logins are a package manager's credentials as a box gets them.
type Logins struct {
	// Text is the settings, with placeholders.
	Text    string
	Secrets []gateway.Secret
}

func (l *Logins) hide(name, value string, hosts ...gateway.Destination) string {
	secret := gateway.NewSecret(name, value, hosts...)
	l.Secrets = append(l.Secrets, secret)
	return secret.Placeholder
}

type setting struct{ key, value, place string }

func npmrcPath(home string) string {
	return cmp.Or(os.Getenv("npm_config_userconfig"), os.Getenv("NPM_CONFIG_USERCONFIG"), filepath.Join(home, ".npmrc"))
}

// readSettings reads the KEY = VALUE lines of an ini or TOML file, whatever their section.
func readSettings(path string) (settings []setting, err error) {
	lines, err := textfile.Lines(path)
	for _, line := range lines {
		if key, value, found := strings.Cut(line.Text, "="); found && line.Text[0] != ';' {
			settings = append(settings, setting{strings.TrimSpace(key), strings.Trim(value, " \t\"'"), line.Place})
		}
	}
	return settings, err
}

// expandBraced replaces ${NAME} as npm does. A bare $ may be part of a password.
func expandBraced(text string) string {
	before, rest, _ := strings.Cut(text, "${")
	name, after, found := strings.Cut(rest, "}")
	if !found {
		return text
	}
	return before + os.Getenv(strings.TrimSuffix(name, "?")) + expandBraced(after)
}

// NPM reads the registries and logins in the user's .npmrc.
func NPM(home string) (logins Logins, err error) {
	settings, err := readSettings(npmrcPath(home))
	if err != nil {
		return logins, err
	}
	for _, s := range settings {
		value, at := expandBraced(s.value), strings.LastIndex(s.key, ":")
		if strings.HasPrefix(s.key, "@") && strings.HasSuffix(s.key, ":registry") && !strings.Contains(value, "@") {
			logins.Text += s.key + "=" + value + "\n"
		}
		if !strings.HasPrefix(s.key, "//") || at < 0 || value == "" {
			continue
		}
		host, err := gateway.DestinationOf("https:" + s.key[:at])
		if err != nil {
			return logins, ui.Fail("%s: the registry of this login cannot be read: %w", s.place, err).Hint("write //HOST/:_authToken=TOKEN")
		}
		name := "npm's " + s.key
		decoded, _ := base64.StdEncoding.DecodeString(value)
		switch user, password, _ := strings.Cut(string(decoded), ":"); s.key[at+1:] {
		case "_authToken":
			value = logins.hide(name, value, host)
		case "_password":
			value = base64.StdEncoding.EncodeToString([]byte(logins.hide(name, string(decoded), host)))
		case "_auth":
			value = base64.StdEncoding.EncodeToString([]byte(logins.hide(name+" (user)", user, host) + ":" + logins.hide(name, password, host)))
		case "username", "email", "always-auth":
		default:
			continue
		}
		logins.Text += s.key + "=" + value + "\n"
	}
	if len(logins.Secrets) == 0 {
		return logins, ui.Fail("--npm-auth: %s has no login", npmrcPath(home)).Hint("run `npm login`, or leave the flag out")
	}
	return logins, nil
}
