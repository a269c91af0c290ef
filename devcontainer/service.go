package devcontainer

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
)

var (
	// harmlessKeys stay within the service's container. Any key that is in no list needs consent.
	harmlessKeys = strings.Fields(`command entrypoint environment expose healthcheck depends_on links networks hostname domainname
		user working_dir labels init tty stdin_open stop_signal stop_grace_period shm_size tmpfs ulimits mem_limit mem_reservation
		memswap_limit cpus cpu_shares pids_limit read_only cap_drop dns dns_search dns_opt extra_hosts platform group_add sysctls volumes restart`)
	// droppedKeys have already been applied by compose, or would make boxes clash.
	droppedKeys = strings.Fields("extends profiles label_file pull_policy develop logging scale attach")
)

// restrict removes from a service everything that would reach the host without consent, or clash with another box.
func (c projectBuilder) restrict(s *Service) {
	d, from := s.definition, "service "+s.Name
	c.takeImage(s, from)
	c.takeEnvironment(s, from)
	c.takeMounts(s, from)
	alias := d.take("container_name").string()
	ports := d.take("ports").list()
	if c.in.Isolated {
		c.isolate(s, alias)
	}
	// Unless deploy reserves devices, which needs consent, only its limits are kept.
	var limits *tree
	if resources := d.get("deploy").get("resources"); resources.get("reservations").get("devices") == nil {
		d.take("deploy")
		limits = resources.get("limits")
	}
	// A restart would follow whatever link the box has put in a mount's place since, and "always" would outlast a reboot.
	mountsProject := slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.Kind == MountProject })
	if restart := d.take("restart"); !restart.isOff() && restart.string() != "no" && !mountsProject {
		d.set("restart", word("on-failure"))
	}
	c.dropUnapprovedKeys(s, from)
	if labels := d.take("labels"); labels != nil {
		for _, label := range labels.settings() {
			if !strings.HasPrefix(label.name, "agentbox.") {
				d.child("labels").set(label.name, word(label.value))
			}
		}
	}
	// The box starts after the services, so none can wait for more than its placeholder.
	if waits := d.get("depends_on").get(c.file.service); waits.isMapping() {
		waits.set("condition", word("service_started"))
	}
	if !c.in.Isolated {
		c.joinNetworks(s, alias)
	}
	c.addPorts(s, ports)
	if limits != nil {
		d.set("deploy", mapping().set("resources", mapping().set("limits", limits)))
	}
}

// dropUnapprovedKeys removes each property of a service that is neither harmless nor granted.
func (c projectBuilder) dropUnapprovedKeys(s *Service, from string) {
	for key, value := range s.definition.all {
		mode := value.string()
		switch {
		case slices.Contains(harmlessKeys, key):
		case key == "network_mode" && (mode == "none" || mode == "bridge" || strings.HasPrefix(mode, "service:")):
		case s.Name == c.file.service && slices.Contains([]string{"privileged", "cap_add", "security_opt"}, key): // applyToBox asks for these
		case value.isOff() || slices.Contains(droppedKeys, key) || strings.HasPrefix(key, "x-") || !c.askForKey(from, key, value):
			s.definition.take(key)
		}
	}
}

// addPorts keeps the container's side of each port mapping. The ports of isolated services count as the box's own.
func (c projectBuilder) addPorts(s *Service, ports []*tree) {
	for _, port := range ports {
		number, protocol, _ := strings.Cut(port.field("target")[strings.LastIndex(port.field("target"), ":")+1:], "/")
		protocol = cmp.Or(protocol, port.get("protocol").string(), "tcp")
		if !c.in.Isolated {
			s.addPort(number + "/" + protocol)
		} else if single, err := strconv.ParseUint(number, 10, 16); err == nil && protocol == "tcp" {
			c.Ports = appendNew(c.Ports, int(single))
		}
	}
}

// isolate removes a service's network settings, and adds the service's host names to Compose.Hosts.
func (c projectBuilder) isolate(s *Service, alias string) {
	d := s.definition
	names := []string{s.Name, alias, d.get("hostname").string()}
	for _, network := range d.get("networks").all {
		names = append(names, network.get("aliases").names()...)
	}
	for _, link := range d.get("links").names() {
		names = append(names, link[strings.LastIndex(link, ":")+1:])
	}
	for _, name := range names {
		if name != "" && name == volumeName(name) {
			c.Compose.Hosts = appendNew(c.Compose.Hosts, name)
		}
	}
	const networkKeys = "networks network_mode links external_links expose hostname domainname dns dns_search dns_opt extra_hosts mac_address sysctls"
	for key := range strings.FieldsSeq(networkKeys) {
		d.take(key)
	}
}

func (c projectBuilder) askForKey(from, key string, value *tree) bool {
	text := "run with " + key + ": " + value.String()
	switch {
	case strings.Contains(value.String(), "${") && c.in.Composed == "":
		return false // asked once its value is known
	case key == "privileged":
		text = "run privileged, with all of this machine's devices"
	case key == "cap_add":
		text = "have the kernel capabilities " + value.String()
	case key == "network_mode" && value.string() == "host":
		text = "use this machine's network (network_mode: host), where its ports can clash with other boxes'"
	case key == "provider":
		text = "run a program on your machine, outside any container (provider: " + value.String() + ")"
	}
	return c.askForContainer(from, key, text)
}

// joinNetworks keeps the container's fixed name as an alias, since other services may use it.
func (c projectBuilder) joinNetworks(s *Service, alias string) {
	if s.definition.get("network_mode") != nil {
		return
	}
	networks := s.definition.child("networks")
	if len(networks.keys) == 0 {
		networks.child("default")
	}
	for _, key := range networks.names() {
		c.define("networks", key)
		if alias != "" {
			networks.child(key).add("aliases", word(alias))
		}
	}
}

// takeImage moves a service's image and build into its Config, so that agentbox does the build. Compose would send .git along,
// and would replace any image of the given name.
func (c projectBuilder) takeImage(s *Service, from string) {
	image := s.definition.take("image")
	build := s.definition.take("build")
	if build.isNull() {
		s.Image = image.string()
		return
	}
	context := cmp.Or(build.field("context"), ".")
	if build.get("dockerfile_inline") != nil || strings.Contains(context, "://") || strings.HasPrefix(context, "git@") {
		c.skip("%s: only a Dockerfile in a local folder can be built", from)
		s.Image = image.string()
		s.Withheld = context
		return
	}
	s.Context = c.fromComposeDir(context)
	s.Dockerfile = resolve(s.Context, cmp.Or(build.get("dockerfile").string(), "Dockerfile"))
	s.Target = build.get("target").string()
	c.askForBuildPaths(&s.Config, from)
	for _, arg := range build.get("args").settings() {
		if !arg.null {
			s.addArg(arg.name, c.mayBeSecret(arg.value, c.holdsHostValue(arg.value)))
		}
	}
	s.CacheFrom = slices.DeleteFunc(build.get("cache_from").names(), func(ref string) bool { return strings.Contains(ref, "=") })
	for key := range build.all {
		if !slices.Contains(strings.Fields("context dockerfile target args cache_from network labels tags"), key) {
			c.skip("%s: build.%s is not used", from, key)
		}
	}
}

func (c projectBuilder) fromComposeDir(written string) string {
	if rest, fromHome := strings.CutPrefix(written+"/", "~/"); fromHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return resolve(c.Compose.Dir, written)
}

func (c projectBuilder) holdsHostValue(value string) bool {
	return slices.ContainsFunc(c.Compose.Env, func(entry string) bool {
		_, secret, _ := strings.Cut(entry, "=")
		return secret != "" && strings.Contains(value, secret)
	})
}

func (c projectBuilder) mayBeSecret(value string, secret bool) Text {
	if secret {
		return Text{{Value: value, Secret: "(from the compose file)"}}
	}
	return literal(value)
}

// takeEnvironment merges a service's env_file and environment into one mapping in which every variable has a value. Not every
// version of compose has read env_file when it prints the merged document.
func (c projectBuilder) takeEnvironment(s *Service, from string) {
	var settings []setting
	for _, item := range s.definition.take("env_file").list() {
		if c.in.Composed == "" {
			continue
		}
		file := c.fromComposeDir(item.field("path"))
		if actual, owned := c.file.owns(file); !owned && !c.askForContainer(from, "env_file", "read the variables in "+actual) {
			continue
		}
		lines, _ := textfile.Lines(file)
		for _, line := range lines {
			settings = append(settings, word(line.Text).settings()...)
		}
	}
	for _, variable := range append(settings, s.definition.take("environment").settings()...) {
		if !variable.null {
			s.definition.child("environment").set(variable.name, word(variable.value))
		}
	}
}

func (c projectBuilder) takeMounts(s *Service, from string) {
	var specs []mountSpec
	for _, volume := range s.definition.take("volumes").list() {
		spec := parseVolume(volume.string())
		if volume.isMapping() {
			spec = mountSpec{kind: volume.field("type"), source: volume.field("source"), target: volume.field("target")}
			spec.readOnly = !volume.get("read_only").isOff()
		}
		if !strings.Contains(spec.source+spec.target, "${") || c.in.Composed != "" {
			specs = append(specs, spec)
		}
	}
	specs = append(specs, c.takeFileMounts(s, from, "secrets", "/run/secrets")...)
	specs = append(specs, c.takeFileMounts(s, from, "configs", "/")...)
	slices.SortStableFunc(specs, func(a, b mountSpec) int { return strings.Compare(a.target, b.target) })
	// The mount that leads to workspaceFolder has the first claim to be the project.
	at := slices.IndexFunc(specs, func(spec mountSpec) bool {
		return spec.kind == MountHost && disk.IsWithin(spec.target, c.WorkspaceFolder)
	})
	if at > 0 {
		specs[0], specs[at] = specs[at], specs[0]
	}
	for _, spec := range specs {
		c.takeMount(s, from, spec)
	}
}

// takeFileMounts turns a service's secrets or configs into read-only bind mounts. A relative target starts at folder.
func (c projectBuilder) takeFileMounts(s *Service, from, kind, folder string) (specs []mountSpec) {
	for _, use := range s.definition.take(kind).list() {
		name := use.field("source")
		file := c.document.get(kind).get(name).get("file").string()
		if file == "" {
			c.skip("%s: only %s that come from a file are used, and %s does not", from, kind, name)
			continue
		}
		target := resolve(folder, cmp.Or(use.get("target").string(), name))
		specs = append(specs, mountSpec{kind: MountHost, source: file, target: target, readOnly: true})
	}
	return specs
}

// takeMount adds one mount to a service or, for the box's service, to the box.
func (c projectBuilder) takeMount(s *Service, from string, spec mountSpec) {
	isBox := s.Name == c.file.service
	mount := &Mount{Kind: spec.kind, Source: spec.source, Target: path.Clean(spec.target), ReadOnly: spec.readOnly}
	switch {
	case !path.IsAbs(mount.Target) || isBox && !usableTarget(mount.Target) || !slices.Contains([]string{MountHost, MountVolume, MountTmpfs}, spec.kind):
		c.skip("%s: the %s mount at %s is not used", from, spec.kind, spec.target)
		return
	case spec.kind == MountHost:
		source := c.fromComposeDir(spec.source)
		if isBox && c.useAsProjectMount(disk.Real(source), mount.Target) {
			return
		}
		// Through the project's parent folder the box could write to the user's checkout, so only the project is mounted.
		if disk.Real(source) == filepath.Dir(c.file.Project) {
			source = c.file.Project
			mount.Target = path.Join(mount.Target, filepath.Base(c.file.Project))
		}
		mount = c.resolveBind(from, "volumes", mount, source, "")
		if mount == nil {
			return
		}
		if mount.Kind == MountProject && !isBox && !mount.ReadOnly {
			c.addWritableProjectMount(s, from, *mount, source)
			return
		}
	case spec.kind == MountVolume && spec.source != "":
		name, private := c.define("volumes", spec.source)
		// Compose makes only the volumes that a service uses, and the engine only plain ones.
		if isBox && len(c.Compose.top.get("volumes").get(spec.source).keys) > 1 {
			s.definition.add("volumes", mount.asTree())
		}
		if isBox {
			mount.Source, mount.Private = name, private
		}
	}
	if isBox {
		c.addMount(mount)
	} else {
		s.Mounts = append(s.Mounts, *mount)
	}
}

// addWritableProjectMount handles a service that wants to write to source, a path in the project. A file stays
// read-only, and writing to a folder needs consent.
func (c projectBuilder) addWritableProjectMount(s *Service, from string, mount Mount, source string) {
	if disk.Exists(source) {
		question := "write to " + mount.Source + " in the project, perhaps as root (it may read that anyway)"
		mount.ReadOnly = isFile(source) || !c.askForContainer(from, "volumes", question)
		s.Mounts = append(s.Mounts, mount)
	} else {
		// The engine would create the missing data folder as root, so the service gets a volume instead.
		c.takeMount(s, from, mountSpec{kind: MountVolume, source: volumeName("project-" + mount.Source), target: mount.Target})
	}
}
