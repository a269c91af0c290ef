package launcher

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/runtime"
)

const loopbackWays = "--allow-local localhost:PORT lets a box reach a port of yours, and -p PORT publishes one of the box's"

// sharesLoopback has a container on the host's network read a word from a port of this machine. It returns nil if it cannot tell.
func (p prober) sharesLoopback(ctx context.Context) *bool {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil
	}
	defer listener.Close()
	word := disk.RandomName()
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			fmt.Fprintln(connection, word)
			_ = connection.Close()
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	const script = `read -r -t 10 word </dev/tcp/127.0.0.1/"$0"; echo "$word"`
	said, err := p.run(ctx, runtime.Spec{Network: "host", Entry: []string{image.Bash, "-c", script, port}})
	if err != nil {
		return nil
	}
	return new(said == word)
}

// loopbackUse is a setting that names a port on loopback.
type loopbackUse struct {
	setting, port string
}

var loopbackAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:(https?)://(?:[^/@\s]*@)?|^|[^\w.-])(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?::(\d+)|$|[^\w.-])`)
})

// loopbackPort returns the port of the first address on loopback in a text, or "".
func loopbackPort(text string) string {
	for _, match := range loopbackAddress().FindAllStringSubmatch(text, -1) {
		switch scheme, port := strings.ToLower(match[1]), match[2]; {
		case port != "":
			return port
		case scheme == "http":
			return "80"
		case scheme == "https":
			return "443"
		}
	}
	return ""
}

// downloadLoopbackUses lists the settings by which a build or an installer would need loopback.
func (in *inputs) downloadLoopbackUses() []loopbackUse {
	return filter(in.loopbackUses(), func(use loopbackUse) bool {
		return use.setting == npmRegistrySetting || slices.Contains(config.ProxyVariables, use.setting)
	})
}

const npmRegistrySetting = "npm's registry"

func (in *inputs) loopbackUses() (uses []loopbackUse) {
	add := func(setting, value string) {
		if port := loopbackPort(value); port != "" && !strings.EqualFold(setting, "NO_PROXY") {
			uses = union(uses, loopbackUse{setting: setting, port: port})
		}
	}
	for _, variable := range in.env {
		add(variable.Name, variable.Value)
	}
	add(npmRegistrySetting, in.host.NPMRegistry)
	add("the command", strings.Join(in.Args, " "))
	return uses
}

func settingsOf(uses []loopbackUse) string {
	var settings []string
	for _, use := range uses {
		settings = append(settings, use.setting)
	}
	return strings.Join(settings, ", ")
}

func (in *inputs) onHostNetwork() bool {
	return in.net == nil && (in.dev == nil || in.dev.Network == "" || in.dev.Network == "host")
}

// forwardsPorts is true if a devcontainer relies on the host's network for its forwardPorts.
func (in *inputs) forwardsPorts() bool {
	return in.onHostNetwork() && in.dev != nil && len(in.dev.Ports) > 0
}

// loopbackMark exists once the user has been told whose loopback this engine's boxes have. It outlasts the findings.
func (s *launch) loopbackMark() string { return filepath.Join(s.engine.MemoryDir(), "loopback-told") }

func (s *launch) needsLoopbackProbe() bool {
	return s.in.onHostNetwork() && (!disk.Exists(s.loopbackMark()) || s.in.forwardsPorts() || len(s.in.loopbackUses()) > 0)
}

// introduceLoopback warns once for each engine, since no setting shows that a box will start or call a dev server.
func (s *launch) introduceLoopback(shared *bool) {
	if shared == nil || disk.Exists(s.loopbackMark()) {
		return
	}
	if !*shared {
		s.Streams.Warn("with this %s, localhost in a box is not this machine: %s", s.engine.Name, loopbackWays)
	}
	_ = disk.Write(s.loopbackMark(), nil, 0o600)
}

// warnOfLoopback names the settings that will not work because the box has another loopback than the user.
func (p *planner) warnOfLoopback() {
	var cause string
	switch {
	case p.onHostNetwork() && isFalse(p.found.SharesLoopback):
		cause = p.engine.Name + " runs in a VM or in a network of its own"
	case p.net == nil && !p.onHostNetwork():
		cause = "the devcontainer has a network of its own"
	default:
		return
	}
	if uses := p.loopbackUses(); len(uses) > 0 {
		var flags []string
		for _, use := range uses {
			flags = union(flags, "--allow-local localhost:"+use.port)
		}
		p.warn("%s: the box cannot reach this machine's localhost, as %s; add %s", settingsOf(uses), cause, strings.Join(flags, " "))
	}
	if p.forwardsPorts() {
		p.warn("forwardPorts: this machine may not reach the box's ports, as %s; add --net open to publish them", cause)
	}
}

// explainDownloadFailure adds a likely cause to a failed build or installation, which never has the gateway.
func (s *launch) explainDownloadFailure() {
	shared := knownFindings(s.engine).SharesLoopback
	if s.engine.Info.Native || shared != nil && *shared {
		return
	}
	if uses := s.in.downloadLoopbackUses(); len(uses) > 0 {
		s.Streams.Warn("%s: %s runs in a VM or in a network of its own, where builds and installers may not reach this machine's localhost; "+
			"give an address that the engine reaches, such as host.docker.internal or host.containers.internal", settingsOf(uses), s.engine.Name)
	}
}
