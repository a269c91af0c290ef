package devcontainer

import (
	"cmp"
	"slices"
	"strings"
)

// placeholderKeys are the properties that stay with the placeholder. They shape the network, which the box joins.
var placeholderKeys = strings.Fields(`networks network_mode depends_on links expose hostname domainname dns dns_search dns_opt
	extra_hosts mac_address sysctls labels volumes`)

// runFlags are the flags of the engine's run for a service's plain properties.
var runFlags = map[string]string{
	"shm_size": "--shm-size", "mem_limit": "--memory", "mem_reservation": "--memory-reservation", "memswap_limit": "--memory-swap",
	"cpus": "--cpus", "cpu_shares": "--cpu-shares", "pids_limit": "--pids-limit", "cap_drop": "--cap-drop", "group_add": "--group-add",
	"tmpfs": "--tmpfs", "ipc": "--ipc", "pid": "--pid", "cgroup": "--cgroupns", "runtime": "--runtime", "gpus": "--gpus", "platform": "--platform",
	"device_cgroup_rules": "--device-cgroup-rule",
}

// applyToBox moves the settings of the box's service to the box itself. The placeholder keeps only the network settings.
func (c projectBuilder) applyToBox(s *Service) {
	d, from := s.definition, "service "+s.Name
	skipped := c.Skipped
	c.Config = s.Config
	s.Config = Config{}
	c.Skipped = skipped
	c.ContainerUser = d.take("user").string()
	c.Compose.Entrypoint = commandWords(d.take("entrypoint"))
	c.Compose.Command = commandWords(d.take("command"))
	c.mergePrivileges(entry{
		from: from, init: !d.take("init").isOff(), privileged: !d.take("privileged").isOff(),
		capAdd: d.take("cap_add").names(), securityOpt: d.take("security_opt").names(),
	})
	// A value that is not written literally in the file came from a variable or an env_file, so it may be a secret.
	written := c.written.get("services").get(s.Name).get("environment").settings()
	for _, variable := range d.take("environment").settings() {
		c.ContainerEnv = append(c.ContainerEnv, Variable{Name: variable.name, Value: c.mayBeSecret(variable.value, !slices.Contains(written, variable))})
	}
	c.ServiceVariables = len(c.ContainerEnv)
	for name, limit := range d.take("ulimits").all {
		c.RunArgs = append(c.RunArgs, "--ulimit="+name+"="+limit.field("soft")+":"+limit.field("hard"))
	}
	for _, device := range d.take("devices").list() {
		parts := []string{device.field("source"), device.get("target").string(), device.get("permissions").string()}
		c.RunArgs = append(c.RunArgs, "--device="+strings.TrimRight(strings.Join(parts, ":"), ":"))
	}
	for key, value := range d.all {
		switch flag := runFlags[key]; {
		case slices.Contains(placeholderKeys, key):
			continue
		case flag != "" && !strings.HasPrefix(value.string(), "service:"):
			for _, text := range value.names() {
				c.RunArgs = append(c.RunArgs, flag+"="+cmp.Or(text, "all"))
			}
		case !slices.Contains(strings.Fields("tty stdin_open restart working_dir stop_signal stop_grace_period healthcheck"), key):
			c.skip("%s: %s does not apply to the box", from, key)
		}
		d.take(key)
	}
}

// commandWords returns nil only where the property is absent.
func commandWords(command *tree) []string {
	switch {
	case command.isNull():
		return nil
	case command.isOff():
		return []string{}
	case command.string() != "":
		return []string{"/bin/sh", "-c", "exec " + command.string() + ` "$@"`, "sh"}
	}
	return command.names()
}
