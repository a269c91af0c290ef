package launcher

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/credentials"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
)

const secretForm = "write NAME@HOST[,HOST], where NAME is a variable that you have set"

func (l *Launcher) keys() credentials.Keys { return credentials.Keys{StateDir: l.Dirs.State} }

func (in *inputs) hasKey() bool {
	return slices.ContainsFunc(in.agent.Keys, func(key string) bool {
		return in.valueOf(key) != "" || slices.ContainsFunc(in.Secrets, func(text string) bool { return strings.HasPrefix(text, key+"@") }) ||
			in.net != nil && slices.ContainsFunc(in.net.Secrets, func(s gateway.Secret) bool { return s.Name == key })
	})
}

// readSavedKey comes last in the order of flag, environment and saved key.
func (l *Launcher) readSavedKey(in *inputs) error {
	if in.loggingIn {
		in.env = filter(in.env, func(v config.Variable) bool { return !slices.Contains(in.agent.Keys, v.Name) })
		return nil
	}
	if in.hasKey() {
		return nil
	}
	load := l.keys().Load
	if l.DryRun { // a keychain may ask
		load = l.keys().Find
	}
	saved, err := load(in.agent.Name)
	if saved != nil {
		in.env = append(in.env, config.Variable{Name: saved.Variable, Value: cmp.Or(saved.Value, "(in the keychain)"), Origin: "auth login"})
	}
	return err
}

// readSecrets puts placeholders in the place of their values in the box's environment.
func (l *Launcher) readSecrets(in *inputs) error {
	n := in.net
	for _, text := range in.Secrets {
		name, hosts, found := strings.Cut(text, "@")
		if !found || !config.IsVariableName(name) { // the text is left out, as it may hold a value
			return ui.Usage("--secret does not start with a variable's name and @").Hint(secretForm)
		}
		value := cmp.Or(in.valueOf(name), os.Getenv(name))
		if value == "" {
			return ui.Fail("--secret: %s is not set", name).Hint("export it, or leave that flag out")
		}
		at := slices.IndexFunc(n.Secrets, func(s gateway.Secret) bool { return s.Name == name })
		if at < 0 {
			at, n.Secrets = len(n.Secrets), append(n.Secrets, gateway.NewSecret(name, value))
		}
		for host := range strings.SplitSeq(hosts, ",") {
			d, err := gateway.ParseSecretHost(host)
			if err != nil {
				return ui.Usage("--secret %s: %.80q is not a host: %w", name, host, err).Hint(secretForm)
			}
			n.Secrets[at].Hosts = append(n.Secrets[at].Hosts, d)
		}
		n.Secrets[at].Model = slices.Contains(in.agent.Keys, name)
	}
	if err := in.hideAgentKeys(); err != nil {
		return err
	}
	for i, secret := range n.Secrets {
		if n.Secrets[i].Value = strings.TrimSpace(secret.Value); strings.ContainsAny(n.Secrets[i].Value, "\r\n") {
			return ui.Fail("%s has several lines, so it cannot go in a header", secret.Name).Hint("check its value")
		}
		in.env = filter(in.env, func(v config.Variable) bool { return v.Name != secret.Name })
		n.Env = append(n.Env, secret.Name+"="+secret.Placeholder)
	}
	return l.readLogins(in)
}

func (in *inputs) hideAgentKeys() error {
	for _, key := range in.agent.Keys {
		provider := agent.ProviderOf(key)
		named := slices.ContainsFunc(in.net.Secrets, func(s gateway.Secret) bool { return s.Name == key })
		if in.valueOf(key) == "" || named || in.RealKeys {
			continue
		}
		if len(provider.Hosts) == 0 {
			in.warnings = append(in.warnings, key+" is in the box as it is: the gateway cannot stand in for "+in.agent.Name+"'s API")
			continue
		}
		secret := gateway.NewSecret(key, in.valueOf(key))
		endpoint, set, err := in.endpoint(provider)
		if secret.Model = true; err != nil {
			return err
		}
		for _, host := range provider.Hosts {
			secret.Hosts = append(secret.Hosts, gateway.Destination{Host: host})
		}
		if set {
			secret.Hosts = []gateway.Destination{endpoint}
		}
		if set && strings.HasPrefix(in.valueOf(provider.Endpoint), "http:") {
			secret.Plain = &endpoint
		}
		in.net.Secrets = append(in.net.Secrets, secret)
	}
	return nil
}

func (l *Launcher) readLogins(in *inputs) error {
	n := in.net
	if in.ComposerAuth {
		logins, err := credentials.Composer(l.Dirs.Home)
		if err != nil {
			return err
		}
		in.env = filter(in.env, func(v config.Variable) bool { return v.Name != "COMPOSER_AUTH" })
		n.Secrets, n.Env = append(n.Secrets, logins.Secrets...), append(n.Env, "COMPOSER_AUTH="+logins.Text)
	}
	if in.NPMAuth {
		logins, err := credentials.NPM(l.Dirs.Home)
		if err != nil {
			return err
		}
		n.Secrets, n.npmrc = append(n.Secrets, logins.Secrets...), logins.Text
	}
	return nil
}

// hide catches a secret's value on its way in under another name.
func (n *network) hide(value string) string {
	for _, secret := range n.Secrets {
		if config.IsVariableName(secret.Name) {
			value = secret.Hide(value)
		}
	}
	return value
}

// findValues gets the values of a running box's secrets again, from wherever its launch could have had them.
func (b *box) findValues(secrets []gateway.Secret) {
	composer, _ := credentials.Composer(b.Dirs.Home)
	npm, _ := credentials.NPM(b.Dirs.Home)
	for i, secret := range secrets {
		candidates := []string{strings.TrimSpace(os.Getenv(secret.Name))}
		for _, login := range slices.Concat(composer.Secrets, npm.Secrets) {
			candidates = append(candidates, login.Value)
		}
		same := func(value string) bool { return value != "" && b.checkOf(secret.Name, value) == secret.Check }
		if secret.Model && !same(candidates[0]) {
			if saved, _ := b.keys().Load(b.record.Agent); saved != nil {
				candidates = append(candidates, saved.Value)
			}
		}
		if at := slices.IndexFunc(candidates, same); at >= 0 {
			secrets[i].Value = candidates[at]
		} else {
			b.Streams.Warn("%s does not have the session's value here, so its placeholder is refused until a command that has it joins the box", secret.Name)
		}
	}
}

// standsIn reports whether the gateway gives the box a variable, given as NAME or NAME=VALUE, in its own way.
func standsIn(settings supervisor.Config, text string) bool {
	name, _, _ := strings.Cut(text, "=")
	return slices.ContainsFunc(settings.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (b *box) checkOf(name, value string) string { return disk.HashName(b.folder.ID, name, value)[:4] }
