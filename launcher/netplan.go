package launcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/link"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

const (
	boxGuest      = boxPrivate + "/guest"
	gatewayOrigin = "the gateway"
	// Files in the inbox.
	bundleFile = "ca.crt"
	aptFile    = "apt.conf"
	hostsFile  = "hosts"
	// holderHost is the host name of a box with services.
	holderHost = "agentbox"
)

func proxyURL() string { return fmt.Sprint("http://127.0.0.1:", link.ProxyPort) }

// proxyEnv has no socks5:// even in ALL_PROXY, at the sight of which Python's httpx fails.
func proxyEnv(direct []string) (env []string) {
	for _, name := range config.ProxyVariables {
		value := proxyURL()
		if strings.EqualFold(name, "NO_PROXY") {
			value = strings.Join(append([]string{"localhost", "127.0.0.1", "::1"}, direct...), ",")
		}
		env = append(env, name+"="+value)
	}
	return append(env, "NODE_USE_ENV_PROXY=1", "YARN_HTTP_PROXY="+proxyURL(), "YARN_HTTPS_PROXY="+proxyURL())
}

// planNetwork takes the box off every network, and gives it the gateway.
func (p *planner) planNetwork() error {
	n, spec := p.net, &p.plan.Spec
	planned := n.Config
	p.plan.Net, p.plan.Gateway, spec.Network = n.Policy.Mode, &planned, "none"
	if err := p.planSidecars(); err != nil {
		return err
	}
	if p.dev != nil {
		for _, port := range p.dev.Ports {
			if !slices.ContainsFunc(planned.Ports, func(other supervisor.Port) bool { return other.Box == port }) {
				planned.Ports = append(slices.Clip(planned.Ports), supervisor.Port{Host: port, Box: port})
			}
		}
	}
	isProxy := func(name string) bool { return slices.Contains(config.ProxyVariables, name) }
	spec.Env = filter(spec.Env, func(entry string) bool { name, _, _ := strings.Cut(entry, "="); return !isProxy(name) })
	spec.Env = append(spec.Env, proxyEnv(p.plan.serviceNames)...)

	// These may differ from one session in a kept container to the next.
	planned.Env = slices.Concat(planned.Env, proxyEnv(p.plan.serviceNames), []string{
		"AGENTBOX_NETWORK=" + n.Policy.Mode + "; the reasons for refusals are in " + boxInbox + "/" + supervisor.NoticesFile,
		"GIT_SSH_COMMAND=ssh -o " + ui.Quote("ProxyCommand="+strings.Join(n.Guest, " ")+" connect %h %p"),
	})
	if len(n.Secrets) > 0 {
		for _, name := range strings.Fields("SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO CODEX_CA_CERTIFICATE") {
			planned.Env = append(planned.Env, name+"="+boxInbox+"/"+bundleFile)
		}
	}
	if n.npmrc != "" {
		planned.Env = append(planned.Env, "NPM_CONFIG_GLOBALCONFIG="+boxInbox+"/"+npmrcFile)
	}
	// The host's proxy, with its password, is the gateway's to use.
	p.plan.Env = filter(p.plan.Env, func(v config.Variable) bool { return !isProxy(v.Name) })
	for i, variable := range p.plan.Env {
		p.plan.Env[i].Value = n.hide(variable.Value)
	}
	p.plan.Env = append(p.plan.Env, gatewayVariables(planned)...)
	p.plan.npmrc = n.npmrc

	p.mount(runtime.Mount{Source: n.guest.Dir, Target: boxGuest, ReadOnly: true})
	// sudo drops the variables.
	p.mount(runtime.Mount{Source: filepath.Join(p.folder.Inbox(), aptFile), Target: "/etc/apt/apt.conf.d/99agentbox", ReadOnly: true})
	if spec.Privileged || p.DockerSocket || p.dev != nil && len(p.dev.lastingGrants()) > 0 {
		p.warn("the box has been given access to this machine, with which it may get round the gateway")
	}
	for _, secret := range n.Secrets {
		for _, host := range secret.Hosts {
			if config.IsVariableName(secret.Name) && !secret.Model && !n.mayReach(p.dirs.State, host) {
				p.note("%s is for %s, which the box may not reach; add --allow or --allow-local", secret.Name, host.Host)
			}
		}
	}
	return nil
}

func gatewayVariables(settings supervisor.Config) (variables []config.Variable) {
	for _, entry := range settings.Env {
		name, value, _ := strings.Cut(entry, "=")
		variables = append(variables, config.Variable{Name: name, Value: value, Origin: gatewayOrigin})
	}
	return variables
}

// furnishGateway writes what the box needs to use the gateway.
func (s *launch) furnishGateway(plan Plan) error {
	if plan.Gateway == nil {
		return nil
	}
	apt := fmt.Sprintf("Acquire::http::Proxy %[1]q;\nAcquire::https::Proxy %[1]q;\n", proxyURL())
	if err := disk.WriteIfChanged(filepath.Join(s.folder.Inbox(), aptFile), []byte(apt)); err != nil {
		return err
	}
	if hosts := filepath.Join(s.folder.Inbox(), hostsFile); plan.holder != "" { // for the services' own users too
		text := "127.0.0.1 localhost " + holderHost + " " + strings.Join(plan.serviceNames, " ") + "\n::1 localhost\n"
		if err := errors.Join(disk.WriteIfChanged(hosts, []byte(text)), os.Chmod(hosts, 0o644)); err != nil {
			return err
		}
	}
	if len(plan.Gateway.Secrets) > 0 {
		authority, err := gateway.OpenAuthority(s.gatewayFiles().Authority())
		if err != nil {
			return err
		}
		bundle := slices.Concat(authority.Certificate(), config.PublicCAs(), []byte("\n"), s.in.host.ExtraCAs)
		if err := disk.WriteIfChanged(filepath.Join(s.folder.Inbox(), bundleFile), bundle); err != nil {
			return err
		}
	}
	return s.in.net.guest.Install()
}
