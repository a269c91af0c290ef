package services

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/runtime"
)

// Sidecar is a service that --with can start.
type Sidecar struct {
	Name, Image string
	// Variable is NAME=VALUE, and tells the box where the service is. DataDir is its folder to keep.
	Variable, DataDir string
	Env, Command      []string
	// The server on port is ready when it answers greeting, which is a format for printf, with the character ready.
	port, greeting, ready string
}

var sidecars = []Sidecar{
	{
		Name: "postgres", Variable: "DATABASE_URL=postgres://postgres:postgres@127.0.0.1:5432/postgres", DataDir: "/var/lib/postgresql/data",
		Env:  []string{"POSTGRES_PASSWORD=postgres", "PGDATA=/var/lib/postgresql/data"},
		port: "5432", greeting: `\0\0\0\27\0\3\0\0user\0postgres\0\0`, ready: "R",
	},
	{
		Name: "redis", Variable: "REDIS_URL=redis://127.0.0.1:6379", DataDir: "/data",
		Command: []string{"redis-server", "--appendonly", "yes", "--dir", "/data"},
		port:    "6379", greeting: `PING\r\n`, ready: "+",
	},
}

// ParseSidecars reads the values of --with. If a service is named twice, the later one counts.
func ParseSidecars(values []string) (chosen []Sidecar, err error) {
	for _, text := range strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' }) {
		name, tag, _ := strings.Cut(text, ":")
		named := func(s Sidecar) bool { return s.Name == name }
		at := slices.IndexFunc(sidecars, named)
		if at < 0 {
			return nil, ui.Usage("--with: there is no service %.80q", name).Hint("choose postgres or redis, with :TAG for a version")
		}
		sidecar := sidecars[at]
		sidecar.Image = "docker.io/library/" + name + ":" + cmp.Or(tag, "latest")
		if _, err := image.FromRef(sidecar.Image, "--with"); err != nil {
			return nil, err
		}
		chosen = append(slices.DeleteFunc(chosen, named), sidecar)
	}
	return chosen, nil
}

// HolderSuffix ends the name of the idle container that holds the network of a box and its services.
// With that container, any of the others can restart.
const HolderSuffix = "-network"

// PullSidecar is the operation that pulls a sidecar's image, unless the backend has it.
type PullSidecar struct{ Image string }

func (p PullSidecar) Describe() []string {
	return []string{"pull " + p.Image + ", unless the engine has it"}
}

func (p PullSidecar) Apply(ctx context.Context, t *apply.Target) error {
	_, err := t.Builder.Pull(ctx, image.Source{Ref: p.Image, Origin: "--with"})
	return err
}

// StartSidecars is the operation that starts the network's holder and the sidecars, and waits until those answer.
// It makes the containers that the box does not have yet.
type StartSidecars struct {
	Holder   runtime.Spec
	Sidecars []runtime.Spec
}

func (s StartSidecars) Describe() []string {
	lines := lists.Map(s.Sidecars, func(sidecar runtime.Spec) string { return "start the service " + sidecar.Image })
	return append([]string{"start a container that holds the services' network"}, lines...)
}

func (s StartSidecars) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	s.Holder.Labels = labels(b)
	names, calls := []string{s.Holder.Name}, []backend.Call{backend.Run{Spec: s.Holder, Detach: true}}
	for _, sidecar := range s.Sidecars {
		sidecar.Labels = labels(b)
		names, calls = append(names, sidecar.Name), append(calls, backend.RunService{Spec: sidecar})
	}
	// The record comes first, so that a kill leaves no container that agentbox does not know.
	owned := b.Record.OwnedHere()
	owned.Running, owned.Containers = true, lists.Union(owned.Containers, names...)
	if err := b.Save(); err != nil {
		return err
	}
	existing, err := b.Backend.Containers(ctx, servesLabel(b))
	if err != nil {
		return err
	}
	for i, name := range names {
		if slices.ContainsFunc(existing, func(c runtime.Container) bool { return c.Name == name }) {
			calls[i] = backend.Start{Container: name, Detach: true}
		}
		if err := b.Backend.Do(ctx, calls[i]); err != nil {
			return ui.Fail("cannot start %s: %w", name, err).Hint("remove it with `%s rm -f %s`; its data stays", b.Backend.Name(), name)
		}
	}
	return awaitSidecars(ctx, b, names)
}

const readyScript = `for ((i = 0; i < 20; i++)); do
	(exec 3<>/dev/tcp/127.0.0.1/"$1" && printf "$2" >&3 && read -rn1 -t2 answer <&3 && [[ $answer == "$3" ]]) 2>/dev/null && exit
	sleep 0.1
done; exit 1`

// awaitSidecars waits for the sidecars among a box's services. The first of containers holds their network.
func awaitSidecars(ctx context.Context, b *box.Box, containers []string) error {
	const maxRounds = 60
	prefix, held := strings.CutSuffix(containers[0], HolderSuffix)
	for _, sidecar := range sidecars {
		at := slices.IndexFunc(containers, func(name string) bool {
			return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, "-"+sidecar.Name)
		})
		if !held || at < 0 {
			continue
		}
		b.Streams.Say("starting %s", sidecar.Name)
		ask := backend.Exec{Container: containers[0], Command: image.Script(readyScript, "ask", sidecar.port, sidecar.greeting, sidecar.ready)}
		for round := 1; b.Backend.Do(ctx, ask) != nil; round++ {
			found, err := b.Backend.FindContainer(ctx, containers[at])
			if err != nil {
				return err
			}
			if found == nil || !found.Running || round == maxRounds {
				return ui.Fail("%s did not become ready:\n%s", sidecar.Name, b.Backend.Logs(ctx, containers[at])).
					Hint("if its data is from another version, name that one: --with %s:TAG", sidecar.Name)
			}
		}
	}
	return nil
}
