// Package runtime drives podman and docker through their command lines.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// The engines' program names.
const (
	Podman = "podman"
	Docker = "docker"
)

// Engine is an installed container engine.
type Engine struct {
	// Name is the program to run.
	Name string
	Info Info

	runner proc.Runner
	// cacheDir is agentbox's cache folder, and ownCacheDir is the folder in it for this engine and connection.
	cacheDir, ownCacheDir string
	readOnly              bool
	// asked is true once Info has come from the engine itself, and not from the cache.
	asked bool
	// flags go before every subcommand. They come from a Reference, and select another machine's engine.
	flags []string
}

// Finder picks engines, and remembers what they said so that a warm launch need not ask again.
type Finder struct {
	Runner   proc.Runner
	CacheDir string
	// ReadOnly keeps new answers from being remembered.
	ReadOnly bool
	// NoCache has the engines asked even if their answers are remembered.
	NoCache bool
}

// Choose returns the named engine or, without a name, the first that works. If that is docker
// because podman is broken, passedOver says what is wrong with podman.
func (f Finder) Choose(ctx context.Context, name string) (engine *Engine, passedOver, err error) {
	hasPodman, hasDocker := proc.Installed(Podman), proc.Installed(Docker)
	switch {
	case name != "":
	case !hasPodman && !hasDocker:
		return nil, nil, ui.Fail("no container engine found: neither podman nor docker is on PATH").
			Hint("install podman (https://podman.io/docs/installation) or docker")
	case !hasDocker:
		name = Podman
	case !hasPodman:
		name = Docker
	default:
		engine, passedOver = f.open(ctx, Podman, true)
		if passedOver == nil || ctx.Err() != nil {
			return engine, nil, passedOver
		}
		if engine != nil { // podman works, and only its answer could not be remembered
			return nil, nil, passedOver
		}
		engine, err = f.open(ctx, Docker, false)
		if err != nil && engine == nil {
			return nil, nil, ui.Fail("%w\n%w", passedOver, err).Hint("%s; or %s", startHint(Podman), startHint(Docker))
		}
		return engine, passedOver, err
	}
	engine, err = f.open(ctx, name, false)
	return engine, nil, err
}

// open trusts a remembered answer. Otherwise it asks the engine and, with tryRuntime, has it start a container.
func (f Finder) open(ctx context.Context, name string, tryRuntime bool) (*Engine, error) {
	name, flags := splitReference(name)
	if !proc.Installed(name) {
		return nil, ui.Fail("%s is not on PATH", name).Hint("install it, or leave out --%s", name)
	}
	engine := &Engine{Name: name, runner: f.Runner, flags: flags, cacheDir: f.CacheDir, readOnly: f.ReadOnly}
	engine.ownCacheDir = filepath.Join(f.CacheDir, "engines", name+"-"+connection())
	if len(flags) > 0 {
		engine.ownCacheDir = filepath.Join(f.CacheDir, "engines", name+"-"+disk.HashName(flags...))
	}
	if !f.NoCache && engine.loadCached() {
		return engine, nil
	}
	if err := engine.Refresh(ctx); err != nil {
		return nil, err
	}
	if tryRuntime {
		if err := engine.TryRuntime(ctx); err != nil {
			return nil, err
		}
	}
	return engine, engine.saveCached()
}

// connection names the daemon or store that the engines' clients would use.
func connection() string {
	var parts []string
	for _, name := range []string{"DOCKER_HOST", "DOCKER_CONFIG", "CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINERS_STORAGE_CONF"} {
		parts = append(parts, os.Getenv(name))
	}
	return disk.HashName(append(parts, dockerContext())...)
}

func dockerContext() string {
	home, _ := os.UserHomeDir()
	// `docker context use` writes its choice here.
	config, _ := disk.ReadJSON[struct{ CurrentContext string }](filepath.Join(dockerConfigDir(home), "config.json"))
	return cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
}

func dockerConfigDir(home string) string {
	if dir := os.Getenv("DOCKER_CONFIG"); dir != "" {
		return dir
	}
	return filepath.Join(home, ".docker")
}

// TryRuntime checks that a local podman can set a container up, which `podman info` does not
// show. It needs no image: in an empty root, "command not found" is as far as one can get.
func (e *Engine) TryRuntime(ctx context.Context) error {
	if !e.Info.Podman || e.Info.Remote {
		return nil
	}
	root, err := os.MkdirTemp("", "agentbox-empty-")
	if err != nil {
		return err
	}
	defer func() { _ = disk.RemoveAll(root) }()
	const commandNotFound = 127
	_, err = e.output(ctx, "run", "--rm", "--network=host", "--security-opt=label=disable", "--rootfs", root, "/none")
	if err == nil || proc.Exited(err, commandNotFound) {
		return nil
	}
	return e.notWorking(err)
}

// ErrNotWorking is in the error of an engine that does not answer.
var ErrNotWorking = errors.New("installed but not working")

func (e *Engine) notWorking(err error) error {
	if _, interrupted := errors.AsType[proc.Interrupted](err); interrupted {
		return err
	}
	lines := strings.Split(err.Error(), "\n")
	return ui.Fail("%s is %w: %s", e.Name, ErrNotWorking, lines[len(lines)-1]).Hint("%s", startHint(e.Name))
}

func startHint(name string) string {
	if name == Docker {
		return "start docker (sudo systemctl start docker, or Docker Desktop) and check that your user may use its socket"
	}
	return "run `podman info` to see why (on macOS: podman machine start)"
}

func (e *Engine) command(args ...string) proc.Command {
	return proc.Command{Name: cmp.Or(e.Info.Program, e.Name), Args: slices.Concat(e.flags, args)}
}

func (e *Engine) output(ctx context.Context, args ...string) (string, error) {
	out, err := e.runner.Output(ctx, e.command(args...))
	return withoutShimBanner(out), err
}
