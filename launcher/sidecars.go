package launcher

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// sidecar is a service that --with can start.
type sidecar struct {
	name, image string
	// variable tells the box where it is, and data is its folder to keep.
	variable, data string
	env, command   []string
	// A server on port is ready when it answers greeting, which is a format for printf, with ready.
	port, greeting, ready string
}

var sidecars = []sidecar{
	{
		name: "postgres", variable: "DATABASE_URL=postgres://postgres:postgres@127.0.0.1:5432/postgres", data: "/var/lib/postgresql/data",
		env:  []string{"POSTGRES_PASSWORD=postgres", "PGDATA=/var/lib/postgresql/data"},
		port: "5432", greeting: `\0\0\0\27\0\3\0\0user\0postgres\0\0`, ready: "R",
	},
	{
		name: "redis", variable: "REDIS_URL=redis://127.0.0.1:6379", data: "/data",
		command: []string{"redis-server", "--appendonly", "yes", "--dir", "/data"},
		port:    "6379", greeting: `PING\r\n`, ready: "+",
	},
}

func readSidecars(in *inputs) error {
	for _, text := range strings.FieldsFunc(strings.Join(in.With, ","), func(r rune) bool { return r == ',' }) {
		name, tag, _ := strings.Cut(text, ":")
		at := slices.IndexFunc(sidecars, func(s sidecar) bool { return s.name == name })
		if at < 0 {
			return ui.Usage("--with: there is no service %.80q", name).Hint("choose postgres or redis, with :TAG for a version")
		}
		chosen := sidecars[at]
		chosen.image = "docker.io/library/" + name + ":" + cmp.Or(tag, "latest")
		if _, err := image.FromRef(chosen.image, "--with"); err != nil {
			return err
		}
		in.net.with = append(filter(in.net.with, func(s sidecar) bool { return s.name != name }), chosen)
		if variable, _, _ := strings.Cut(chosen.variable, "="); !slices.ContainsFunc(in.Env, func(given string) bool { return strings.HasPrefix(given, variable+"=") }) {
			in.net.Env = append(in.net.Env, chosen.variable)
		}
	}
	return nil
}

// planSidecars gives a box that has services an idle container to hold their one network, so that any of them can restart.
func (p *planner) planSidecars() error {
	var names []string
	for _, with := range p.net.with {
		names = append(names, with.name)
	}
	if p.dev != nil && p.dev.Compose != nil {
		if clash := filter(names, func(name string) bool { return slices.Contains(p.dev.Compose.Hosts, name) }); len(clash) > 0 {
			return ui.Usage("--with %s: the devcontainer has a service of that name", clash[0]).Hint("leave the flag out")
		}
		names = append(names, p.dev.Compose.Hosts...)
	}
	if len(names) == 0 {
		return nil
	}
	if slices.ContainsFunc([]string{"runsc", "kata", "krun"}, func(name string) bool { return strings.Contains(p.OCIRuntime, name) }) {
		return ui.Usage("under %s a box has a network of its own, which no service can share", p.OCIRuntime).Hint("leave out --oci-runtime, or the services")
	}
	slices.Sort(names)
	// A container cannot move to another network, so what joins this one is named after it.
	prefix := "agentbox-" + p.boxID + "-" + disk.HashName(p.user.String())[:4]
	p.plan.serviceNames, p.plan.holder = names, prefix+"-network"
	p.plan.Network, p.plan.SharesUsers = "container:"+p.plan.holder, true
	p.mount(p.hostsMount())
	for _, with := range p.net.with {
		volume := "agentbox-" + p.boxID + "-" + with.name
		p.plan.volumes = append(p.plan.volumes, volume)
		p.plan.Services = append(p.plan.Services, Service{
			Name: with.name, Container: prefix + disk.HashName(with.image)[:2] + "-" + with.name,
			Mounts: []runtime.Mount{{Type: "volume", Source: volume, Target: with.data}},
		})
	}
	return nil
}

// hostsMount gives the services their names. Podman's --add-host does not reach a container that joins another's network.
func (p *planner) hostsMount() runtime.Mount {
	return runtime.Mount{Source: filepath.Join(p.folder.Inbox(), hostsFile), Target: "/etc/hosts", ReadOnly: true}
}

// startSidecars makes those that the box does not have yet, and starts the others.
func (s *launch) startSidecars(ctx context.Context, plan Plan) error {
	if plan.holder == "" {
		return nil
	}
	owned, labels := s.owned(), s.serviceLabels()
	owned.Running, owned.Containers = true, union(owned.Containers, plan.serviceContainers()[:1+len(s.in.net.with)]...)
	if err := s.folder.Save(s.record); err != nil {
		return err
	}
	holder := runtime.Spec{Name: plan.holder, Image: plan.Image, User: plan.User, Labels: labels, Network: "none", Keep: true, Hardened: true, Entry: idleCommand}
	holder.Extra = []string{"--hostname=" + holderHost}
	calls := [][]string{s.engine.RunArgs(holder, true)}
	for i, with := range s.in.net.with {
		calls = append(calls, s.engine.ServiceArgs(runtime.Spec{
			Name: plan.Services[i].Container, Image: with.image, Labels: labels, Network: plan.Network, Env: with.env, Mounts: plan.Services[i].Mounts, Entry: with.command,
		}))
	}
	existing, err := s.engine.Containers(ctx, runtime.LabelServes+"="+s.folder.ID)
	for i, name := range plan.serviceContainers()[:len(calls)] {
		if slices.ContainsFunc(existing, func(c runtime.Container) bool { return c.Name == name }) {
			calls[i] = s.engine.StartArgs(name, true)
		}
		if err == nil {
			err = s.engine.Call(ctx, calls[i])
		}
		if err != nil {
			return ui.Fail("cannot start %s: %w", name, err).Hint("remove it with `%s rm -f %s`; its data stays", s.engine.Name, name)
		}
	}
	return s.awaitSidecars(ctx, plan.serviceContainers())
}

// pullSidecars comes before anything is changed, as it may take long or fail.
func (s *launch) pullSidecars(ctx context.Context) error {
	if s.in.net == nil {
		return nil
	}
	for _, with := range s.in.net.with {
		if _, err := s.builder.Pull(ctx, image.Source{Ref: with.image, Origin: "--with"}); err != nil {
			return err
		}
	}
	return nil
}

// awaitSidecars waits for those among a box's services that --with has started. The first of containers holds their network.
func (b *box) awaitSidecars(ctx context.Context, containers []string) error {
	const ask = `for ((i = 0; i < 20; i++)); do
		(exec 3<>/dev/tcp/127.0.0.1/"$1" && printf "$2" >&3 && read -rn1 -t2 answer <&3 && [[ $answer == "$3" ]]) 2>/dev/null && exit
		sleep 0.1
	done; exit 1`
	const maxRounds = 60
	for _, with := range sidecars {
		prefix, held := strings.CutSuffix(containers[0], "-network")
		at := slices.IndexFunc(containers, func(name string) bool {
			return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, "-"+with.name)
		})
		if !held || at < 0 {
			continue
		}
		b.Streams.Say("starting %s", with.name)
		for round := 1; b.engine.Call(ctx, b.engine.ExecArgs(containers[0], false, image.Bash, "-c", ask, "ask", with.port, with.greeting, with.ready)) != nil; round++ {
			found, err := b.engine.FindContainer(ctx, containers[at])
			if err != nil {
				return err
			} else if found == nil || !found.Running || round == maxRounds {
				return ui.Fail("%s did not become ready:\n%s", with.name, b.engine.LastWords(ctx, containers[at])).
					Hint("if its data is from another version, name that one: --with %s:TAG", with.name)
			}
		}
	}
	return nil
}
