package runtime

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// Compose is a call of the engine's compose command.
type Compose struct {
	Project, Dir    string
	Files, Profiles []string
	// Originals are the files that Files are copies of.
	Originals []string
	// Env is NAME=VALUE for the files' variables. They get no others of the host but PATH and HOME.
	Env []string
}

// composeCommand prefers docker-compose for podman too, as `podman compose` does.
func (e *Engine) composeCommand(ctx context.Context) ([]string, error) {
	switch {
	case e.Info.Podman && !e.Info.Remote && proc.Installed("docker-compose"):
		return []string{"docker-compose"}, nil
	case e.Call(ctx, []string{"compose", "version"}) == nil:
		command := e.command("compose")
		return append([]string{command.Name}, command.Args...), nil
	case e.Info.Podman && e.remoteSocket() != "" && proc.Installed("docker-compose"):
		return []string{"docker-compose"}, nil
	case e.Info.Podman && proc.Installed("podman-compose"):
		return []string{"podman-compose"}, nil
	case !e.Info.Podman && proc.Installed(e.Name+"-compose"):
		return []string{e.Name + "-compose"}, nil
	}
	return nil, ui.Fail("the devcontainer uses compose, and %s has no compose command here", e.Name).
		Hint("install docker-compose (or podman-compose, for podman), or pass --no-devcontainer")
}

// remoteSocket returns the unix socket through which a remote podman is reached, if it is reached that way.
func (e *Engine) remoteSocket() string {
	if len(e.flags) > 0 || os.Getenv("CONTAINER_CONNECTION") != "" {
		return ""
	}
	return unixSocket(os.Getenv("CONTAINER_HOST"))
}

func (c Compose) command(program []string, args ...string) proc.Command {
	flags := []string{"-p", c.Project}
	for _, file := range c.Files {
		flags = append(flags, "-f", file)
	}
	for _, profile := range c.Profiles {
		flags = append(flags, "--profile="+profile)
	}
	return proc.Command{Name: program[0], Args: slices.Concat(program[1:], flags, args), Dir: c.Dir}
}

// ComposeConfig returns the files merged, with their variables replaced. It starts nothing.
// podman-compose cannot be told the project's folder, so it gets the original files unless the copies are altered.
func (e *Engine) ComposeConfig(ctx context.Context, c Compose, altered bool) (string, error) {
	program, err := e.composeCommand(ctx)
	if err != nil {
		return "", err
	}
	command := c.command(program, "--project-directory", c.Dir, "config")
	if !altered && program[0] == "podman-compose" {
		c.Files = c.Originals
		command = c.command(program, "config")
	}
	command.Env = append(proc.Environ(func(name string) bool {
		return !slices.Contains([]string{"PATH", "HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR"}, name)
	}), append(c.Env, "PWD="+c.Dir)...)
	return e.runner.Output(ctx, command)
}

// composeVariables are the host's variables that `compose up` gets. A name that ends in "_" is a prefix.
var composeVariables = strings.Fields(`
	PATH HOME TMPDIR DOCKER_ CONTAINER_ CONTAINERS_ PODMAN_ REGISTRY_AUTH_FILE XDG_ DBUS_ SSH_AUTH_SOCK
	SSL_CERT_ HTTPS_PROXY NO_PROXY https_proxy no_proxy`)

func isComposeVariable(name string) bool {
	return slices.ContainsFunc(composeVariables, func(needed string) bool {
		return name == needed || strings.HasSuffix(needed, "_") && strings.HasPrefix(name, needed)
	})
}

// ComposeUp starts all services. The files' variables must have been replaced already. With keep, it replaces no container.
func (e *Engine) ComposeUp(ctx context.Context, c Compose, keep bool, progress io.Writer) error {
	program, err := e.composeCommand(ctx)
	if err != nil {
		return err
	}
	option := "--remove-orphans"
	if keep {
		option = "--no-recreate"
	}
	command := c.command(program, "up", "-d", option)
	command.Stdout, command.Stderr = progress, progress
	command.Env = proc.Environ(func(name string) bool { return !isComposeVariable(name) })
	command.Env = append(command.Env, e.connectionEnv()...)
	if e.Info.Podman && program[0] == "docker-compose" {
		socket := e.remoteSocket()
		if !e.Info.Remote {
			var stop func()
			socket, stop, err = e.startAPIService(ctx)
			if err != nil {
				return err
			}
			defer stop()
		}
		command.Env = append(command.Env, "DOCKER_HOST=unix://"+socket, "DOCKER_CONTEXT=")
	}
	return e.runner.Run(ctx, command)
}

// startAPIService offers podman's API for a moment, on a socket that only the user can open.
func (e *Engine) startAPIService(ctx context.Context) (socket string, stop func(), err error) {
	dir, err := os.MkdirTemp("/tmp", "agentbox-") // a socket's path must be short
	if err != nil {
		return "", nil, err
	}
	socket = filepath.Join(dir, "api")
	// The service has a time limit, so that it ends even if agentbox is killed.
	service, err := e.runner.Start(context.WithoutCancel(ctx), e.command("system", "service", "--time=60", "unix://"+socket))
	stop = func() {
		if service != nil {
			service.Kill()
			_, _ = service.Wait()
		}
		_ = os.RemoveAll(dir)
	}
	if err == nil && !proc.Poll(ctx, 10*time.Millisecond, infoTimeout, func() bool { return disk.Exists(socket) }) {
		err = context.Cause(ctx)
		if err == nil {
			err = ui.Fail("podman's API service did not start").Hint("run `podman system service` to see why")
		}
	}
	if err != nil {
		stop()
	}
	return socket, stop, err
}

// StopAll stops containers at the same time. Some may be gone already.
func (e *Engine) StopAll(ctx context.Context, names []string, grace time.Duration) {
	args := []string{"stop", "-t", strconv.Itoa(int(grace.Seconds()))}
	args = appendIf(args, e.Info.Podman, "--ignore")
	_ = e.Call(ctx, append(args, names...))
}

// Existing returns those of the networks or volumes that exist.
func (e *Engine) Existing(ctx context.Context, kind string, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	listed, err := queryList[struct{ Name string }](ctx, e, kind, "ls", "--format", wholeAsJSON)
	var existing []string
	for _, object := range listed {
		if slices.Contains(names, object.Name) {
			existing = append(existing, object.Name)
		}
	}
	return existing, err
}

// RemoveAll removes the named objects of a kind, "volume" or "network", that exist.
func (e *Engine) RemoveAll(ctx context.Context, kind string, names []string) error {
	existing, err := e.Existing(ctx, kind, names)
	if len(existing) == 0 {
		return err
	}
	if err := e.Call(ctx, append([]string{kind, "rm"}, existing...)); err != nil {
		return fmt.Errorf("cannot remove its %s: %w", kind, err)
	}
	return nil
}

// Ports lists a container's published ports, as "80/tcp -> 127.0.0.1:32768".
func (e *Engine) Ports(ctx context.Context, name string) []string {
	type inspected struct {
		NetworkSettings struct {
			Ports map[string][]struct{ HostIP, HostPort string }
		}
	}
	containers, _ := queryList[inspected](ctx, e, "container", "inspect", name)
	var lines []string
	for _, container := range containers {
		for port, bindings := range container.NetworkSettings.Ports {
			for _, binding := range bindings {
				lines = append(lines, port+" -> "+net.JoinHostPort(cmp.Or(binding.HostIP, "0.0.0.0"), binding.HostPort))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// LastWords returns the end of a container's log.
func (e *Engine) LastWords(ctx context.Context, name string) string {
	var log strings.Builder
	command := e.command("logs", "--tail=8", name)
	command.Stdout, command.Stderr = &log, &log
	_ = e.runner.Run(ctx, command)
	return strings.TrimSpace(log.String())
}
