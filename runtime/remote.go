package runtime

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// Reference returns text from which Choose finds this engine again, in any environment. That is the engine's name and,
// for an engine on another machine, the flags that reach it.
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

// OverSSH is true for an engine that is reached by ssh and does not see this machine's folders.
func (i Info) OverSSH() bool { return strings.HasPrefix(i.Elsewhere, "ssh:") }

// PinContext returns the variables that keep a process on the present docker context, whichever is chosen later.
func PinContext() []string {
	home, _ := os.UserHomeDir()
	if os.Getenv("DOCKER_HOST") != "" || !disk.IsDir(filepath.Join(dockerConfigDir(home), "contexts")) {
		return nil
	}
	return []string{"DOCKER_CONTEXT=" + dockerContext()}
}

// location is the address that the engine's client connects to, and the flags that select that address.
type location struct {
	address string
	flags   []string
}

// checkSharing finds out whether an engine behind a network address sees this machine's folders. The
// address cannot tell: a podman machine, and a tunnel to another machine, are both ssh to loopback.
func (e *Engine) checkSharing(ctx context.Context, where location) error {
	if !strings.HasPrefix(where.address, "ssh:") && !strings.HasPrefix(where.address, "tcp:") {
		return nil
	}
	shared, err := e.seesCacheDir(ctx)
	if err != nil || shared {
		return err
	}
	e.Info.Elsewhere = where.address
	if len(e.flags) == 0 {
		e.Info.Reach = where.flags
	}
	return nil
}

// flagValue returns the value of one of the flags of the engine's Reference, or "".
func (e *Engine) flagValue(name string) string {
	for _, flag := range e.flags {
		if value, found := strings.CutPrefix(flag, name+"="); found {
			return value
		}
	}
	return ""
}

// connectionEnv returns variables that mean the same as the flags of the engine's Reference, for a
// program such as compose that does not take those flags.
func (e *Engine) connectionEnv() []string {
	var env []string
	for _, flag := range e.flags {
		name, value, _ := strings.Cut(flag, "=")
		switch name {
		case "--context":
			env = append(env, "DOCKER_CONTEXT="+value, "DOCKER_HOST=")
		case "--host":
			env = append(env, "DOCKER_HOST="+value, "DOCKER_CONTEXT=")
		case "--connection":
			env = append(env, "CONTAINER_CONNECTION="+value)
		case "--url":
			env = append(env, "CONTAINER_HOST="+value, "CONTAINER_CONNECTION=")
		case "--identity":
			env = append(env, "CONTAINER_SSHKEY="+value)
		}
	}
	return env
}

func (e *Engine) locateDocker(ctx context.Context) location {
	type dockerContext struct {
		Name      string
		Endpoints struct{ Docker struct{ Host string } }
	}
	// The answer takes DOCKER_HOST into account. A client that has no contexts goes by that variable alone.
	current := dockerContext{Name: "default"}
	current.Endpoints.Docker.Host = cmp.Or(e.flagValue("--host"), os.Getenv("DOCKER_HOST"))
	if contexts, _ := queryList[dockerContext](ctx, e, "context", "inspect"); len(contexts) > 0 {
		current = contexts[0]
	}
	address := current.Endpoints.Docker.Host
	if current.Name == "default" {
		return location{address: address, flags: []string{"--host=" + address}}
	}
	return location{address: address, flags: []string{"--context=" + current.Name}}
}

func (e *Engine) locatePodman(ctx context.Context) location {
	address, name := e.flagValue("--url"), e.flagValue("--connection")
	if address == "" && name == "" {
		address, name = os.Getenv("CONTAINER_HOST"), os.Getenv("CONTAINER_CONNECTION")
	}
	if address != "" && name == "" {
		return location{address: address, flags: appendValue([]string{"--url=" + address}, "--identity", os.Getenv("CONTAINER_SSHKEY"))}
	}
	type podmanConnection struct {
		Name, URI string
		Default   bool
	}
	connections, _ := queryList[podmanConnection](ctx, e, "system", "connection", "list", "--format=json")
	for _, connection := range connections {
		if connection.Name == name || name == "" && connection.Default {
			return location{address: connection.URI, flags: []string{"--connection=" + connection.Name}}
		}
	}
	return location{}
}
