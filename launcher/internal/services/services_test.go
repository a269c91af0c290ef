package services

import (
	"slices"
	"testing"

	"agentbox/internal/lists"
)

func TestParseSidecars(t *testing.T) {
	chosen, err := ParseSidecars([]string{"postgres,redis", "postgres:16"})
	images := lists.Map(chosen, func(sidecar Sidecar) string { return sidecar.Image })
	if err != nil || !slices.Equal(images, []string{"docker.io/library/redis:latest", "docker.io/library/postgres:16"}) {
		t.Errorf("got %q and %v", images, err)
	}
	for _, text := range []string{"mysql", "redis:a b"} {
		if _, err := ParseSidecars([]string{text}); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
