package devcontainer

import (
	"cmp"
	"slices"
	"strings"

	"agentbox/internal/ui"
)

// Compose is a box's compose project. The box itself is not one of its containers: a placeholder
// stands in for its service, and the box joins that container's network.
type Compose struct {
	// Name is the compose project's name, and Dir the folder that its relative paths start at.
	Name, Dir string
	// Texts are the contents of Files, without the parts that lack consent.
	Files, Texts []string
	// Altered is true if Texts differ in meaning from Files.
	Altered bool
	// Missing is a compose file that does not exist.
	Missing string
	// Env is NAME=VALUE for the host variables that compose may see.
	Env      []string
	Profiles []string

	// Services are in an order in which they can start. Main is the placeholder.
	Services []*Service
	Main     *Service
	// Entrypoint and Command come from the box's service. Each is nil if the image's own applies.
	Entrypoint, Command []string
	// Hosts are the names by which isolated services know each other.
	Hosts []string
	// Networks and Volumes are the engine's names of those that belong to the box.
	Networks, Volumes []string

	top *tree
}

// Service is one of a box's services.
type Service struct {
	Name, Container string
	// Config names a Dockerfile if the service has to be built. Set Image to the result.
	Config
	// Mounts of the kind MountProject must be replaced before Render.
	Mounts []Mount
	// Ports are "NUMBER/PROTOCOL", published on the host's loopback at any free port.
	Ports []string

	definition *tree
}

func (r *resolver) resolveCompose() error {
	r.Compose = &Compose{Name: r.privateName(""), top: mapping()}
	written, err := r.readComposeFiles()
	if err != nil || r.Compose.Missing != "" || r.Withheld != "" {
		return err
	}
	document, err := r.interpolated(written)
	if err != nil {
		return err
	}
	services := document.child("services")
	wanted := slices.Concat([]string{r.file.service}, r.file.runServices)
	for _, name := range wanted {
		if services.get(name) == nil && (r.in.Composed != "" || document.get("include") == nil) {
			return ui.Fail("%s: the compose file has no service %s", r.file.Path, name).
				Hint("its services are: %s", cmp.Or(strings.Join(services.names(), ", "), "none"))
		}
	}
	for name, service := range services.all {
		if len(r.file.runServices) == 0 && (r.in.Composed != "" || service.get("profiles") == nil) {
			wanted = append(wanted, name)
		}
	}
	c := projectBuilder{resolver: r, document: document, written: written, visited: map[string]bool{}}
	for _, name := range wanted {
		c.add(name)
	}
	if main := r.Compose.Main; main != nil && !r.in.Isolated {
		r.Network = "container:" + main.Container
	}
	return nil
}

// interpolated returns the document with its variables replaced: the compose command's output if that is known, and
// otherwise written itself, changed to hold each variable's default.
func (r *resolver) interpolated(written *tree) (*tree, error) {
	if r.in.Composed == "" {
		written.rewrite(withDefaults)
		return written, nil
	}
	document, err := parseYAML(r.in.Composed)
	if err != nil {
		return nil, ui.Fail("cannot read compose's output for %s: %w", r.Compose.Files[0], err).Hint("install a newer version of compose")
	}
	document.rewrite(func(text string) string { return strings.ReplaceAll(text, "$$", "$") })
	return document, nil
}

// projectBuilder turns a compose document into the box's compose project.
type projectBuilder struct {
	*resolver
	// written is the document before compose has replaced its variables.
	document, written *tree
	visited           map[string]bool
}

// add adds a service to the project, after the services that it depends on.
func (c projectBuilder) add(name string) {
	if c.visited[name] || c.document.get("services").get(name) == nil {
		return
	}
	c.visited[name] = true
	definition := c.document.get("services").child(name)
	needs := slices.Concat(definition.get("depends_on").names(), definition.get("links").names(), definition.get("volumes_from").names())
	for _, key := range []string{"network_mode", "ipc", "pid"} {
		if other, shared := strings.CutPrefix(definition.get(key).string(), "service:"); shared {
			needs = append(needs, other)
		}
	}
	for _, other := range needs {
		other, _, _ = strings.Cut(other, ":")
		c.add(other)
	}
	service := &Service{Name: name, Container: c.privateName(name), definition: definition}
	c.Compose.Services = append(c.Compose.Services, service)
	c.restrict(service)
	if name == c.file.service {
		c.Compose.Main = service
		c.applyToBox(service)
	}
}

// networkOwner returns the service whose network the named service uses, following network_mode. The empty name stands for the
// box's service. The result is nil if there is no such service, or if c is nil.
func (c *Compose) networkOwner(name string) *Service {
	if c == nil {
		return nil
	}
	find := func(name string) *Service {
		if at := slices.IndexFunc(c.Services, func(s *Service) bool { return s.Name == name }); at >= 0 {
			return c.Services[at]
		}
		return nil
	}
	service := c.Main
	if name != "" {
		service = find(name)
	}
	for range c.Services {
		if service == nil {
			break
		}
		other, shared := strings.CutPrefix(service.definition.get("network_mode").string(), "service:")
		if !shared {
			return service
		}
		service = find(other)
	}
	return nil
}

func (s *Service) addPort(port string) {
	if mode := s.definition.get("network_mode").string(); mode == "" || mode == "bridge" {
		s.Ports = appendNew(s.Ports, port)
	}
}

// Join puts isolated services on a network. Each service also gets the variables in env that it does not set itself.
func (c *Compose) Join(network string, env []string) {
	for _, service := range c.Services {
		own := service.definition.set("network_mode", word(network)).child("environment")
		for _, variable := range sequence(env...).settings() {
			if own.get(variable.name) == nil {
				own.set(variable.name, word(variable.value))
			}
		}
	}
}

// Render writes the project for the compose command. The placeholder runs the command idle, as the given user.
func (c *Compose) Render(user string, idle, labels []string) (string, error) {
	c.Main.definition.set("user", word(user)).set("entrypoint", sequence(idle[0])).set("command", sequence(idle[1:]...)).
		set("healthcheck", mapping().set("disable", boolNode(true)))
	services := c.top.child("services")
	for _, service := range c.Services {
		definition := mapping()
		definition.overlay(service.definition)
		definition.set("image", word(service.Image)).set("container_name", word(service.Container))
		own := mapping()
		for _, label := range append(definition.get("labels").settings(), sequence(labels...).settings()...) {
			own.set(label.name, word(label.value))
		}
		definition.set("labels", own)
		for _, port := range service.Ports {
			definition.add("ports", word("127.0.0.1::"+port))
		}
		for _, mount := range service.Mounts {
			definition.add("volumes", mount.asTree())
		}
		services.set(service.Name, definition)
	}
	return c.top.encode(func(text string) string { return strings.ReplaceAll(text, "$", "$$") })
}

func (m Mount) asTree() *tree {
	t := mapping().set("type", word(m.Kind)).set("target", word(m.Target)).set("read_only", boolNode(m.ReadOnly))
	if m.Source != "" {
		t.set("source", word(m.Source))
	}
	if slices.Contains(m.Options, "z") {
		t.set("bind", mapping().set("selinux", word("z")))
	}
	return t
}

// define copies the top-level definition of a network or volume into the project, and returns the engine's name for it. Without
// consent, the network or volume has no special options and belongs to the box.
func (c projectBuilder) define(kind, key string) (name string, private bool) {
	const from = "the compose file"
	written := c.document.get(kind).get(key)
	definition := mapping()
	noun := strings.TrimSuffix(kind, "s")
	name = c.Compose.Name + "_" + volumeName(key)
	private = true
	if external := written.get("external"); !external.isOff() {
		shared := cmp.Or(external.get("name").string(), written.get("name").string(), key)
		if c.askForContainer(from, kind, "use the engine's "+noun+" "+shared+", which other containers may share") {
			name, private = shared, false
			definition.set("external", boolNode(true))
		}
	}
	for property, value := range written.all {
		switch {
		case !private || value.isOff() || strings.HasPrefix(property, "x-") || slices.Contains([]string{"name", "external", "labels"}, property):
		case property == "driver" && (value.string() == "local" || value.string() == "bridge"):
		case slices.Contains([]string{"internal", "attachable", "enable_ipv4", "enable_ipv6"}, property),
			c.askForContainer(from, kind, "make the "+noun+" "+key+" with "+property+": "+value.String()):
			definition.set(property, value)
		}
	}
	c.Compose.top.child(kind).set(key, definition.set("name", word(name)))
	if private && kind == "networks" {
		c.Compose.Networks = appendNew(c.Compose.Networks, name)
	} else if private {
		c.Compose.Volumes = appendNew(c.Compose.Volumes, name)
	}
	return name, private
}
