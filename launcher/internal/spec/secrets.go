package spec

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/credentials"
	"agentbox/internal/gateway"
	"agentbox/internal/ui"
)

// readSecrets gives the gateway the values of the secrets, and the box their placeholders.
func (r *Resolver) readSecrets() error {
	n := r.Network
	for _, text := range r.Flags.Secrets {
		if err := r.addSecret(text); err != nil {
			return err
		}
	}
	var realKeys []string
	for _, key := range r.Agent.Keys {
		if r.Command.valueOf(key) == "" || n.hasSecret(key) || r.Flags.RealKeys {
			continue
		}
		if !r.canStandIn(key) {
			realKeys = append(realKeys, key)
		} else if err := r.addAgentKey(key); err != nil {
			return err
		}
	}
	r.warnOfRealKeys(realKeys)
	for i := range n.Secrets {
		secret := &n.Secrets[i]
		secret.Value = strings.TrimSpace(secret.Value)
		if strings.ContainsAny(secret.Value, "\r\n") {
			return ui.Fail("%s has several lines, so it cannot go in a header", secret.Name).Hint("check its value")
		}
		r.unsetVariables(secret.Name)
		n.Env = append(n.Env, secret.Name+"="+secret.Placeholder)
	}
	return r.readRegistryLogins()
}

func (r *Resolver) warnOfRealKeys(keys []string) {
	if len(keys) == 0 {
		return
	}
	subject := keys[0] + " is in the box as it is"
	if r.Agent.APIOf(keys[0]).KeysAreFiles {
		subject = "the file that " + keys[0] + " names is in the box as it is"
	} else if len(keys) > 1 {
		subject = strings.Join(keys, " and ") + " are in the box as they are"
	}
	r.Messages.Warn("%s: %s", subject, cmp.Or(r.Agent.APIOf(keys[0]).Hint, "the gateway cannot stand in for "+r.Agent.Name+"'s API"))
}

// addSecret reads one value of --secret.
func (r *Resolver) addSecret(text string) error {
	const form = "write NAME@HOST[,HOST], where NAME is a variable that you have set"
	n := r.Network
	name, hosts, found := strings.Cut(text, "@")
	if !found || !config.IsVariableName(name) { // the message leaves the text out, as it may hold a value
		return ui.Usage("--secret does not start with a variable's name and @").Hint(form)
	}
	value := cmp.Or(r.Command.valueOf(name), os.Getenv(name))
	if value == "" {
		return ui.Fail("--secret: %s is not set", name).Hint("export it, or leave that flag out")
	}
	if !n.hasSecret(name) {
		n.Secrets = append(n.Secrets, gateway.NewSecret(name, value))
	}
	secret := &n.Secrets[slices.IndexFunc(n.Secrets, func(s gateway.Secret) bool { return s.Name == name })]
	secret.Model = slices.Contains(r.Agent.Keys, name)
	for host := range strings.SplitSeq(hosts, ",") {
		destination, err := gateway.ParseSecretHost(host)
		if err != nil {
			return ui.Usage("--secret %s: %.80q is not a host: %w", name, host, err).Hint(form)
		}
		secret.Hosts = append(secret.Hosts, destination)
	}
	return nil
}

// addAgentKey makes a secret of one of the agent's keys, for the provider's hosts or the user's own endpoint.
func (r *Resolver) addAgentKey(key string) error {
	provider := r.Agent.APIOf(key)
	endpoint, set, err := r.endpoint(provider)
	if err != nil {
		return err
	}
	secret := gateway.NewSecret(key, r.Command.valueOf(key))
	secret.Model = true
	// All placeholders have one length, which the gateway relies on when it looks for them in a body.
	secret.Placeholder = (provider.KeyPrefix + secret.Placeholder)[:len(secret.Placeholder)]
	for _, host := range provider.Hosts {
		secret.Hosts = append(secret.Hosts, gateway.Destination{Host: host})
	}
	if set {
		secret.Hosts = []gateway.Destination{endpoint}
	}
	if set && strings.HasPrefix(r.Command.valueOf(provider.Endpoint), "http:") {
		secret.Plain = &endpoint
	}
	r.Network.Secrets = append(r.Network.Secrets, secret)
	return nil
}

func (r *Resolver) readRegistryLogins() error {
	n := r.Network
	if r.Flags.ComposerAuth {
		logins, err := credentials.Composer(r.Dirs.Home)
		if err != nil {
			return err
		}
		r.unsetVariables("COMPOSER_AUTH")
		n.Secrets, n.Env = append(n.Secrets, logins.Secrets...), append(n.Env, "COMPOSER_AUTH="+logins.Text)
	}
	if r.Flags.NPMAuth {
		logins, err := credentials.NPM(r.Dirs.Home)
		if err != nil {
			return err
		}
		n.Secrets, n.NPMConfig = append(n.Secrets, logins.Secrets...), logins.Text
	}
	return nil
}
