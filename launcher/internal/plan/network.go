package plan

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/link"
	"agentbox/internal/lists"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/services"
	"agentbox/runtime"
)

// holderHost is the host name of a box with services.
const holderHost = "agentbox"

func proxyURL() string { return fmt.Sprint("http://127.0.0.1:", link.ProxyPort) }

// proxyEnv has no socks5:// address even in ALL_PROXY, since Python's httpx fails on one.
func proxyEnv(direct []string) (env []string) {
	for _, name := range config.ProxyVariables {
		value := proxyURL()
		if strings.EqualFold(name, "NO_PROXY") {
			value = strings.Join(append([]string{"localhost", "127.0.0.1", "::1"}, direct...), ",")
		}
		env = append(env, name+"="+value)
	}
	// Java reads none of those variables, and Maven takes Java's own settings only when it is told to.
	java := fmt.Sprintf("JAVA_TOOL_OPTIONS=-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%[1]d -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=%[1]d "+
		"-Daether.connector.http.useSystemProperties=true -Dhttp.nonProxyHosts=%[2]s",
		link.ProxyPort, strings.Join(append([]string{"localhost", "127.*"}, direct...), "|"))
	return append(env, "NODE_USE_ENV_PROXY=1", "YARN_HTTP_PROXY="+proxyURL(), "YARN_HTTPS_PROXY="+proxyURL(), java)
}

var caVariables = []string{
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO",
	"CODEX_CA_CERTIFICATE",
}

// planNetwork takes the box off every network, and gives it the gateway.
func (p *planner) planNetwork() error {
	n := p.spec.Network
	if n == nil {
		return nil
	}
	p.plan.Net, p.plan.Network = n.Policy.Mode, "none"
	if err := p.planSidecars(); err != nil {
		return err
	}
	p.plan.Gateway = p.gatewaySettings()

	// The host's own proxy, with its password, is for the gateway alone.
	isProxy := func(name string) bool { return slices.Contains(config.ProxyVariables, name) }
	p.plan.Spec.Env = slices.DeleteFunc(p.plan.Spec.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return isProxy(name)
	})
	p.plan.Spec.Env = append(p.plan.Spec.Env, proxyEnv(p.plan.serviceNames)...)
	p.plan.Env = slices.DeleteFunc(p.plan.Env, func(v config.Variable) bool { return isProxy(v.Name) })
	for i, variable := range p.plan.Env {
		p.plan.Env[i].Value = n.HideSecrets(variable.Value)
	}
	p.plan.Env = append(p.plan.Env, network.Variables(*p.plan.Gateway)...)

	p.layout.MountFromInbox(mailbox.AptConfigFile, "/etc/apt/apt.conf.d/99agentbox") // sudo drops the variables
	if p.plan.Privileged || p.spec.Container.DockerSocket || len(p.dev.LastingGrants()) > 0 {
		p.messages.Warn("the box has been given access to this machine, with which it may get round the gateway")
	}
	return nil
}

// gatewaySettings completes the spec's. Their Env has the variables that may differ between the sessions in a kept container.
func (p *planner) gatewaySettings() *supervisor.Config {
	n := p.spec.Network
	settings := n.Config
	settings.Guest = p.observed.Guest.Command(mailbox.Guest)
	if p.dev != nil {
		for _, port := range p.dev.Ports {
			if !slices.ContainsFunc(settings.Ports, func(other supervisor.Port) bool { return other.Box == port }) {
				settings.Ports = append(slices.Clip(settings.Ports), supervisor.Port{Host: port, Box: port})
			}
		}
	}
	settings.Env = slices.Concat(settings.Env, proxyEnv(p.plan.serviceNames), []string{
		"AGENTBOX_NETWORK=" + n.Policy.Mode + "; the reasons for refusals are in " + mailbox.Inbox + "/" + supervisor.NoticesFile,
		"GIT_SSH_COMMAND=ssh -o " + ui.Quote("ProxyCommand="+strings.Join(settings.Guest, " ")+" connect %h %p"),
	})
	if len(n.Secrets) > 0 {
		for _, name := range caVariables {
			settings.Env = append(settings.Env, name+"="+mailbox.Inbox+"/"+mailbox.CABundleFile)
		}
	}
	if n.NPMConfig != "" {
		settings.Env = append(settings.Env, npmConfigVariable)
	}
	return &settings
}

// planSidecars puts a box that has services in the network of an idle container, which the services join too.
func (p *planner) planSidecars() error {
	sidecars := p.spec.Network.Sidecars
	names := lists.Map(sidecars, func(sidecar services.Sidecar) string { return sidecar.Name })
	if p.dev != nil && p.dev.Compose != nil {
		if at := slices.IndexFunc(names, func(name string) bool { return slices.Contains(p.dev.Compose.Hosts, name) }); at >= 0 {
			return ui.Usage("--with %s: the devcontainer has a service of that name", names[at]).Hint("leave the flag out")
		}
		names = append(names, p.dev.Compose.Hosts...)
	}
	if len(names) == 0 {
		return nil
	}
	ociRuntime := p.spec.Container.OCIRuntime
	if slices.ContainsFunc([]string{"runsc", "kata", "krun"}, func(name string) bool { return strings.Contains(ociRuntime, name) }) {
		return ui.Usage("under %s a box has a network of its own, which no service can share", ociRuntime).
			Hint("leave out --oci-runtime, or the services")
	}
	slices.Sort(names)
	// A container cannot move to another network, so each container in this one is named after it.
	prefix := "agentbox-" + p.spec.EngineID + "-" + disk.HashName(p.observed.User.String())[:4]
	p.plan.serviceNames, p.plan.holder = names, prefix+services.HolderSuffix
	p.plan.Network, p.plan.SharesUsers = "container:"+p.plan.holder, true
	// This gives the services their names. Podman's --add-host does not reach a container that joins another's network.
	p.layout.MountFromInbox(mailbox.HostsFile, "/etc/hosts")
	for _, sidecar := range sidecars {
		volume := "agentbox-" + p.spec.EngineID + "-" + sidecar.Name
		p.layout.Volumes = append(p.layout.Volumes, volume)
		p.plan.Services = append(p.plan.Services, services.Service{
			Name: sidecar.Name, Container: prefix + disk.HashName(sidecar.Image)[:2] + "-" + sidecar.Name,
			Mounts: []runtime.Mount{{Type: "volume", Source: volume, Target: sidecar.DataDir}},
		})
	}
	return nil
}

// planSocket gives the box the backend's API, for --mount-docker-socket.
func (p *planner) planSocket() error {
	o := p.observed
	if !p.spec.Container.DockerSocket {
		return nil
	}
	socket := backend.Socket{Path: backend.UsualSocket} // a guess, in a plan that is made before the probe has run
	switch {
	case o.Capabilities.Native && o.SocketErr != nil:
		return o.SocketErr
	case o.Capabilities.Native:
		socket = o.LocalSocket
	case o.Findings.Socket != nil:
		socket = *o.Findings.Socket
	}
	p.mountSocket(socket, backend.UsualSocket)
	// The host's own DOCKER_HOST may have been forwarded, and names a path that the box lacks.
	p.plan.Env = slices.DeleteFunc(p.plan.Env, func(v config.Variable) bool { return v.Name == "DOCKER_HOST" })
	p.plan.Spec.Env = append(p.plan.Spec.Env, "DOCKER_HOST=unix://"+backend.UsualSocket)
	return nil
}

func (p *planner) mountSocket(socket backend.Socket, target string) {
	p.layout.MountAsIs(runtime.Mount{Source: socket.Path, Target: target})
	if p.layout.Labels {
		p.layout.Unconfine(socket.Path)
	}
	p.plan.Groups = lists.Union(p.plan.Groups, socket.Groups...)
}
