package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// Reference is the engine's name and, for another machine's, the flags that reach it from any environment. Choose takes it.
func (e *Engine) Reference() string {
	return strings.Join(append([]string{e.Name}, e.Info.Reach...), " ")
}

func splitReference(reference string) (name string, flags []string) {
	parts := strings.Split(reference, " --")
	for _, part := range parts[1:] {
		flags = append(flags, "--"+part)
	}
	return parts[0], flags
}

// Installed reports whether the program of an engine's name or reference is on PATH.
func Installed(reference string) bool {
	name, _ := splitReference(reference)
	return proc.Installed(name)
}

// OverSSH is true for an engine that surely has other files than this machine. One on TCP may share them, as in CI.
func (i Info) OverSSH() bool { return strings.HasPrefix(i.Elsewhere, "ssh:") }

// PinContext returns the variables that keep a process on the present docker context, whichever is chosen later.
func PinContext() []string {
	home, _ := os.UserHomeDir()
	if os.Getenv("DOCKER_HOST") != "" || !disk.IsDir(filepath.Join(dockerConfigDir(home), "contexts")) {
		return nil
	}
	return []string{"DOCKER_CONTEXT=" + dockerContext()}
}

func isElsewhere(endpoint string) bool {
	address, err := url.Parse(endpoint)
	return err == nil && (address.Scheme == "ssh" || address.Scheme == "tcp" && address.Hostname() != "localhost" && !net.ParseIP(address.Hostname()).IsLoopback())
}

func (e *Engine) locateDocker(ctx context.Context) {
	// This already takes DOCKER_HOST into account. Without an answer there is just no socket to offer.
	out, _ := e.output(ctx, "context", "inspect", "--format", "{{.Endpoints.docker.Host}} {{.Name}}")
	endpoint, name := out[:max(0, strings.LastIndex(out, " "))], out[strings.LastIndex(out, " ")+1:]
	if e.Info.Socket = unixSocket(endpoint); !isElsewhere(endpoint) {
		return
	}
	if e.Info.Elsewhere, e.Info.Reach = endpoint, []string{"--context=" + name}; name == "default" {
		e.Info.Reach = []string{"--host=" + endpoint}
	}
}

// locatePodman passes over a podman machine, which is reached by ssh too but shares the home folder.
func (e *Engine) locatePodman(ctx context.Context) {
	if address := os.Getenv("CONTAINER_HOST"); address != "" && os.Getenv("CONTAINER_CONNECTION") == "" {
		if isElsewhere(address) {
			e.Info.Elsewhere, e.Info.Reach = address, []string{"--url=" + address}
		}
		if key := os.Getenv("CONTAINER_SSHKEY"); key != "" && isElsewhere(address) {
			e.Info.Reach = append(e.Info.Reach, "--identity="+key)
		}
		return
	}
	var connections []struct {
		Name, URI string
		Default   bool
	}
	out, _ := e.output(ctx, "system", "connection", "list", "--format=json")
	_ = json.Unmarshal([]byte(out), &connections)
	for _, c := range connections {
		chosen := cmp.Or(os.Getenv("CONTAINER_CONNECTION"), map[bool]string{true: c.Name}[c.Default])
		isMachine := strings.HasPrefix(c.Name, "podman-machine") || strings.Contains(c.URI, "core@127.0.0.1:") || strings.Contains(c.URI, "core@localhost:")
		if c.Name == chosen && isElsewhere(c.URI) && !isMachine {
			e.Info.Elsewhere, e.Info.Reach = c.URI, []string{"--connection=" + c.Name}
		}
	}
}
