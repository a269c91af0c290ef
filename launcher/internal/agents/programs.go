package agents

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/runtime"
)

// Programs says of names and absolute paths whether an image has such a program.
type Programs map[string]bool

// Lacks is false for a program that has not been looked for.
func (p Programs) Lacks(name string) bool {
	has, known := p[name]
	return known && !has
}

func programsFile(dirs config.Dirs, imageTag string) string {
	return filepath.Join(dirs.Cache, "programs", disk.HashName(imageTag)+".json")
}

// KnownPrograms returns what earlier launches have found out about an image.
func KnownPrograms(dirs config.Dirs, imageTag string) Programs {
	known, _ := disk.ReadJSON[Programs](programsFile(dirs, imageTag))
	return known
}

// LookForPrograms asks the helper's image. It returns nothing if that fails.
func LookForPrograms(ctx context.Context, helper box.Helper, names []string) Programs {
	found := Programs{}
	if len(names) == 0 {
		return found
	}
	const script = `for name; do if type -P -- "$name" >/dev/null; then echo "$name"; fi; done`
	output, err := helper.Output(ctx, runtime.Spec{Entry: image.Script(script, append([]string{"look"}, names...)...)})
	if err != nil {
		return found
	}
	for _, name := range names {
		found[name] = slices.Contains(strings.Split(output, "\n"), name)
	}
	return found
}

// RememberPrograms is the operation that looks for programs in the session's image, and adds the answers to KnownPrograms.
type RememberPrograms struct{ Names []string }

func (RememberPrograms) Describe() []string {
	return []string{"look in the image for the programs of your hooks and MCP servers"}
}

func (r RememberPrograms) Apply(ctx context.Context, t *apply.Target) error {
	dirs, all := t.Box.Host.Dirs, Programs{}
	maps.Copy(all, KnownPrograms(dirs, t.Image.Tag))
	maps.Copy(all, LookForPrograms(ctx, t.Helper(), r.Names))
	_ = disk.WriteJSON(programsFile(dirs, t.Image.Tag), all) // without it, the next launch looks again
	return nil
}
