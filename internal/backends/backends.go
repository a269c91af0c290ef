// Package backends lists the kinds of backend. It is the one place that has to learn of a new one.
package backends

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/kube"
	"agentbox/runtime"
)

// All finds a backend of any kind. Its fields say where backends remember their answers, and how they run programs.
type All runtime.Finder

// kinds has a finder for each kind. The first one also gets the empty reference, which asks for the first backend that works.
func (a All) kinds() []backend.Finder {
	return []backend.Finder{backend.Engines(a), kube.Finder(a)}
}

// kindOf goes by the first word of a reference, which is one of a finder's Names.
func (a All) kindOf(reference string) backend.Finder {
	name, _, _ := strings.Cut(reference, " ")
	for _, kind := range a.kinds() {
		if slices.Contains(kind.Names(), name) {
			return kind
		}
	}
	return a.kinds()[0]
}

// Choose returns the backend with that reference.
func (a All) Choose(ctx context.Context, reference string) (chosen backend.Backend, passedOver, err error) {
	return a.kindOf(reference).Choose(ctx, reference)
}

// Installed reports whether this machine has the program for a reference.
func (a All) Installed(reference string) bool { return a.kindOf(reference).Installed(reference) }

// Names lists the backends of all kinds.
func (a All) Names() (names []string) {
	for _, kind := range a.kinds() {
		names = append(names, kind.Names()...)
	}
	return names
}

// Used lists the used backends of all kinds.
func (a All) Used() (references []string) {
	for _, kind := range a.kinds() {
		references = append(references, kind.Used()...)
	}
	return references
}
