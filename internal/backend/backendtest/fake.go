// Package backendtest has a backend for tests that need no engine, and the contract that every backend must pass.
package backendtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"agentbox/internal/backend"
	"agentbox/internal/health"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Fake keeps its containers, images and volumes in memory. It is also a Finder that finds only itself.
type Fake struct {
	// Dir is an empty folder for what callers remember of the backend.
	Dir string
	Has backend.Capabilities
	// User, if set, is that of all containers.
	User *runtime.User
	// Program stands for whatever a container runs, and returns its exit status.
	Program func(Process) int
	// Fail may make a call fail before it has any effect. It gets the name of the method, and may be nil.
	Fail func(method string) error

	mu         sync.Mutex
	calls      []string
	containers map[string]*container
	images     map[string]runtime.Image
	volumes    []string
}

// Calls lists the methods that have been called, apart from those that a real backend answers from memory.
func (f *Fake) Calls() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

// call runs a method's body with the lock held, unless Fail objects.
func (f *Fake) call(method string, body func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.containers == nil {
		f.containers, f.images = map[string]*container{}, map[string]runtime.Image{}
	}
	f.calls = append(f.calls, method)
	if f.Fail != nil {
		if err := f.Fail(method); err != nil {
			return err
		}
	}
	return body()
}

func nothing() error { return nil }

func (f *Fake) Choose(context.Context, string) (chosen backend.Backend, passedOver, err error) {
	return f, nil, nil
}

func (f *Fake) Names() []string                    { return []string{f.Reference()} }
func (f *Fake) Used() []string                     { return f.Names() }
func (f *Fake) Installed(string) bool              { return true }
func (f *Fake) Name() string                       { return "fake" }
func (f *Fake) Reference() string                  { return "fake" }
func (f *Fake) Capabilities() backend.Capabilities { return f.Has }
func (f *Fake) Forget()                            {}
func (f *Fake) MemoryDir() string                  { return f.Dir }
func (f *Fake) FindingsDir() string                { return filepath.Join(f.Dir, "findings") }
func (f *Fake) Refresh(context.Context) error      { return f.call("Refresh", nothing) }

func (f *Fake) Recheck(context.Context) (bool, error) { return false, f.call("Recheck", nothing) }

func (f *Fake) UserOn(_ string, caller runtime.User) runtime.User { return *cmp.Or(f.User, &caller) }

func (f *Fake) LocalSocket() (backend.Socket, error) {
	return backend.Socket{Path: "/run/fake.sock"}, nil
}

func (f *Fake) CheckHealth(_ context.Context, report *health.Report) error {
	report.OK("engine", "fake")
	return f.call("CheckHealth", nothing)
}

func (f *Fake) CheckHardening(context.Context, string) error { return nil }

func (f *Fake) ExplainMountFailure([]runtime.Mount, string) *ui.Problem { return nil }

func (f *Fake) Existing(_ context.Context, kind string, names []string) (existing []string, err error) {
	if kind != backend.Volume || len(names) == 0 {
		return nil, nil
	}
	err = f.call("Existing", func() error {
		existing = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(f.volumes, name) })
		return nil
	})
	return existing, err
}

func (f *Fake) RemoveAll(_ context.Context, kind string, names []string) error {
	if kind != backend.Volume || len(names) == 0 {
		return nil
	}
	return f.call("RemoveAll", func() error {
		for name, c := range f.containers {
			if slices.ContainsFunc(c.spec.Mounts, func(mount runtime.Mount) bool { return slices.Contains(names, mount.Source) }) {
				return fmt.Errorf("a volume is in use by %s", name)
			}
		}
		f.volumes = slices.DeleteFunc(f.volumes, func(name string) bool { return slices.Contains(names, name) })
		return nil
	})
}

// Leftovers names all containers and volumes.
func (f *Fake) Leftovers() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	names := slices.Clone(f.volumes)
	for name := range f.containers {
		names = append(names, name)
	}
	return names
}

func (f *Fake) Pause(context.Context, string) error   { return errors.ErrUnsupported }
func (f *Fake) Unpause(context.Context, string) error { return errors.ErrUnsupported }
