package runtime

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

const (
	// cacheFormat changes whenever Info gets a field, so that older answers are asked for again.
	cacheFormat = 6
	// cacheLifetime bounds the effect of a change that leaves no trace on this machine.
	cacheLifetime = 24 * time.Hour
)

// cachedInfo is an engine's answer, with what is needed to tell that the answer has gone stale.
type cachedInfo struct {
	Info
	Asked time.Time `json:"asked"`
	Stamp string    `json:"stamp"`
}

// MemoryDir is where facts about this engine's images can be kept.
func (e *Engine) MemoryDir() string { return e.ownCacheDir }

func (e *Engine) infoFile() string { return filepath.Join(e.ownCacheDir, "info.json") }

// FindingsDir is where the results of probes are kept. It is emptied whenever the engine is asked about itself again.
func (e *Engine) FindingsDir() string { return filepath.Join(e.ownCacheDir, "findings") }

// Forget makes the next Choose ask the engine again.
func (e *Engine) Forget() { _ = os.Remove(e.infoFile()) }

// loadCached fills Info from the cache, and reports whether that answer can still be trusted. It runs no program.
func (e *Engine) loadCached() bool {
	remembered, err := disk.ReadJSON[cachedInfo](e.infoFile())
	if err != nil || remembered.Format != cacheFormat {
		return false
	}
	e.Info = remembered.Info
	return time.Since(remembered.Asked).Abs() < cacheLifetime && remembered.Stamp == e.stamp()
}

func (e *Engine) saveCached() error {
	if e.readOnly {
		return nil
	}
	err := os.RemoveAll(e.FindingsDir())
	if err == nil {
		err = disk.WriteJSON(e.infoFile(), cachedInfo{Info: e.Info, Asked: time.Now(), Stamp: e.stamp()})
	}
	if err != nil {
		return cacheError(e.cacheDir, err)
	}
	return nil
}

// Recheck asks the engine about itself again, unless this Engine has done so already, and remembers
// the answer. It reports whether the answer differs from the remembered one.
func (e *Engine) Recheck(ctx context.Context) (changed bool, err error) {
	if e.asked {
		return false, nil
	}
	before := e.Info
	if err := e.Refresh(ctx); err != nil {
		return false, err
	}
	return !reflect.DeepEqual(before, e.Info), e.saveCached()
}

// stamp changes when the engine may have changed. An upgrade replaces the client, a restart of the
// daemon or of its VM replaces the socket, and podman rewrites its files when a machine is resized or
// another connection becomes the default.
func (e *Engine) stamp() string {
	paths := []string{proc.Find(e.Name), e.Info.Program}
	if e.Info.Podman {
		home, _ := os.UserHomeDir()
		configDir := filepath.Join(home, ".config")
		if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
			configDir = dir
		}
		configDir = filepath.Join(configDir, "containers")
		machines, _ := filepath.Glob(filepath.Join(configDir, "podman", "machine", "*", "*.json"))
		paths = append(paths, machines...)
		paths = append(paths, unixSocket(os.Getenv("CONTAINER_HOST")))
		for _, name := range []string{"containers.conf", "storage.conf", "podman-connections.json"} {
			paths = append(paths, filepath.Join(configDir, name))
		}
	} else {
		paths = append(paths, e.Info.Socket)
	}
	var stamps []string
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamps = append(stamps, path, disk.Stamp(info))
		}
	}
	return disk.HashName(stamps...)
}
