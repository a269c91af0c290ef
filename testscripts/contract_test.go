package testscripts

import (
	"testing"

	"agentbox/internal/backend"
	"agentbox/internal/backend/backendtest"
)

// baseImage is the one that the built-in image starts from. `./dev.sh setup` gives it to both engines.
const baseImage = "docker.io/library/node:trixie-slim"

// TestEngineContract holds the real engines to what the fake backend of the unit tests does.
func TestEngineContract(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"podman", "docker"} {
		t.Run(name, func(t *testing.T) {
			findEngine(t, name)
			chosen, _, err := backend.Engines{CacheDir: t.TempDir()}.Choose(t.Context(), name)
			if err != nil {
				t.Fatal(err)
			}
			backendtest.Contract(t, chosen, baseImage)
		})
	}
}
