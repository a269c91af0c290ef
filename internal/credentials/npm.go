package credentials

import (
	"encoding/base64"
	"strings"

	"agentbox/internal/config"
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

// hide records a secret that only hosts may receive, and returns its placeholder.
func (l *Logins) hide(name, value string, hosts ...gateway.Destination) string {
	secret := gateway.NewSecret(name, value, hosts...)
	l.Secrets = append(l.Secrets, secret)
	return secret.Placeholder
}

// NPM reads the registries and logins in the user's .npmrc.
func NPM(home string) (logins Logins, err error) {
	settings, err := textfile.Settings(config.UserNPMRC(home))
	if err != nil {
		return logins, err
	}
	var text strings.Builder
	for _, s := range settings {
		value := config.ExpandBraced(s.Value)
		at := strings.LastIndex(s.Key, ":")
		if strings.HasPrefix(s.Key, "@") && strings.HasSuffix(s.Key, ":registry") && !strings.Contains(value, "@") {
			text.WriteString(s.Key + "=" + value + "\n")
		}
		if !strings.HasPrefix(s.Key, "//") || at < 0 || value == "" {
			continue
		}
		host, err := gateway.DestinationOf("https:" + s.Key[:at])
		if err != nil {
			return logins, ui.Fail("%s: the registry of this login cannot be read: %w", s.Place, err).Hint("write //HOST/:_authToken=TOKEN")
		}
		name := "npm's " + s.Key
		decoded, _ := base64.StdEncoding.DecodeString(value)
		switch s.Key[at+1:] {
		case "_authToken":
			value = logins.hide(name, value, host)
		case "_password":
			value = base64.StdEncoding.EncodeToString([]byte(logins.hide(name, string(decoded), host)))
		case "_auth":
			user, password, _ := strings.Cut(string(decoded), ":")
			user = logins.hide(name+" (user)", user, host)
			password = logins.hide(name, password, host)
			value = base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
		case "username", "email", "always-auth":
		default:
			continue
		}
		text.WriteString(s.Key + "=" + value + "\n")
	}
	logins.Text = text.String()
	if len(logins.Secrets) == 0 {
		return logins, ui.Fail("--npm-auth: %s has no login", config.UserNPMRC(home)).Hint("run `npm login`, or leave the flag out")
	}
	return logins, nil
}
