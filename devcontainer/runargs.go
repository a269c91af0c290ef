package devcontainer

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// runArg is one flag of runArgs. A flag that is listed in longFlags is stored under its long name.
type runArg struct {
	flag, value string
}

var longFlags = map[string]string{
	"-e": "--env", "-v": "--volume", "-u": "--user", "-p": "--publish", "-P": "--publish-all", "-w": "--workdir", "-l": "--label",
	"-h": "--hostname", "-m": "--memory", "-c": "--cpu-shares", "--net": "--network",
}

// ownFlags decide how agentbox finds and talks to its container.
var ownFlags = strings.Fields(`--name --rm --detach --interactive --tty --attach -a -d -i -t -it -ti -dit -itd --entrypoint --workdir
	--userns --restart --log-driver --log-opt --pull --sig-proxy --detach-keys --stop-signal --replace`)

// readRunArgs splits runArgs into flags and their values. It need not know which flags take a value: a word that is not a flag
// can only be the value of the flag before it.
func readRunArgs(n node) (args []runArg) {
	awaitsValue := false
	for _, item := range n.items() {
		word := item.scalar()
		isFlag := len(word) > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9')
		switch {
		case word == "" && !awaitsValue:
		case isFlag:
			flag, value, hasValue := strings.Cut(word, "=")
			if long := longFlags[word[:2]]; long != "" {
				flag = long
				value = strings.TrimPrefix(word[2:], "=")
				hasValue = len(word) > 2
			}
			args = append(args, runArg{cmp.Or(longFlags[flag], flag), value})
			awaitsValue = !hasValue
		case awaitsValue:
			args[len(args)-1].value = word
			awaitsValue = false
		default:
			item.ignore("is neither a flag of `docker run` nor a flag's value")
		}
	}
	return args
}

func (a runArg) String() string {
	if a.value == "" {
		return a.flag
	}
	return a.flag + "=" + a.value
}

func (a runArg) isOn() bool {
	on, _ := strconv.ParseBool(cmp.Or(a.value, "true"))
	return on
}

func (r *resolver) resolveRunArgs() {
	if r.Compose != nil && len(r.file.runArgs) > 0 {
		r.skip("runArgs: with compose, the service's settings in the compose file apply instead")
		return
	}
	var published []string
	for _, arg := range r.file.runArgs {
		switch {
		case slices.Contains(ownFlags, arg.flag) || arg.flag == "--label" && strings.HasPrefix(arg.value, "agentbox."):
			r.skip("runArgs %s: agentbox sets that itself", arg)
		case r.in.Isolated && (strings.HasPrefix(arg.flag, "--net") || strings.HasPrefix(arg.flag, "--publish") || arg.flag == "--pod"):
			r.skip("runArgs %s: this box's only network is agentbox's gateway", arg)
		case arg.flag == "--volume" || arg.flag == "--mount": // asked about as the mount that it is
			r.applyRunArg(arg)
		case arg.flag == "--privileged":
			if arg.isOn() && r.askForContainer(r.file.Name, "runArgs", "run with --privileged, and so with all of this machine's devices") {
				r.Privileged = true
			}
		case !r.askForContainer(r.file.Name, "runArgs", "start the container with "+ui.QuotePOSIX(arg.String())):
		case arg.flag == "--publish" || arg.flag == "--publish-all":
			published = append(published, runArg{arg.flag, r.onHost(arg.value).Reveal()}.String())
		default:
			r.applyRunArg(arg)
		}
	}
	r.protectHostNetwork()
	if r.Network != "" && r.Network != "host" {
		r.RunArgs = append(r.RunArgs, published...)
	} else if len(published) > 0 {
		r.skip("runArgs %s: the box has the host's network, so its ports are the host's", strings.Join(published, " "))
	}
}

// applyRunArg stores a flag in the field that Setup has for it. Any other flag is added to RunArgs.
func (r *resolver) applyRunArg(arg runArg) {
	value := r.onHost(arg.value).Reveal()
	switch arg.flag {
	case "--env":
		name, written, assigned := strings.Cut(arg.value, "=")
		if assigned {
			expanded := r.scope(r.in.Workspace, r.in.ID, func(string) bool { return true }).expand(written)
			r.ContainerEnv = append(r.ContainerEnv, Variable{Name: name, Value: expanded})
		} else {
			r.forward(name)
		}
	case "--env-file":
		r.readEnvFile(resolve(r.file.Project, value))
	case "--user":
		r.ContainerUser = value
	case "--network":
		r.Network = value
	case "--init":
		r.Init = arg.isOn()
	case "--volume":
		r.addMount(r.resolveMount(r.file.Name, "runArgs", parseVolume(arg.value)))
	case "--mount":
		if spec, problem := parseMount(mountFields(arg.value)); problem != "" {
			r.skip("runArgs %s: it %s", arg, problem)
		} else {
			r.addMount(r.resolveMount(r.file.Name, "runArgs", spec))
		}
	default:
		r.RunArgs = append(r.RunArgs, runArg{arg.flag, value}.String())
	}
}

func (r *resolver) forward(name string) {
	if value, set := os.LookupEnv(name); set {
		r.ContainerEnv = append(r.ContainerEnv, Variable{Name: name, Value: Text{{Value: value, Secret: "${localEnv:" + name + "}"}}})
	}
}

// readEnvFile reads an --env-file by the engine's rules. The file is not passed to the engine, which would show the values in
// `inspect`.
func (r *resolver) readEnvFile(path string) {
	actual, owned := r.file.owns(path)
	if !owned && !r.ask(r.file.Name, "runArgs", "give the box the variables in "+actual) {
		return
	}
	text, err := textfile.Read(path)
	if err != nil {
		r.skip("runArgs --env-file: %v", err)
	}
	for line := range strings.SplitSeq(text, "\n") {
		name, value, assigned := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		switch {
		case name == "" || name[0] == '#':
		case assigned:
			r.ContainerEnv = append(r.ContainerEnv, Variable{Name: name, Value: Text{{Value: value, Secret: "(from --env-file)"}}})
		case r.ask(r.file.Name, "runArgs", "give the box your variable "+name):
			r.forward(name)
		}
	}
}
