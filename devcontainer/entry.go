package devcontainer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/lists"
)

const (
	initializeStage = "initializeCommand"
	// The first createStages of stages run once for each container.
	createStages = 3
)

var stages = []string{"onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand", "postAttachCommand"}

// entry holds the properties that merge across an image's label, the features and the file.
// Its strings still have their variables.
type entry struct {
	// from names the entry in messages.
	from                      string
	containerUser, remoteUser string
	userEnvProbe, waitFor     string
	entrypoint                string
	init, privileged          bool
	// overrideCommand is nil where it is not given.
	overrideCommand         *bool
	capAdd, securityOpt     []string
	containerEnv, remoteEnv []setting
	mounts                  []mountSpec
	ports                   []port
	// commands has the commands of each of stages.
	commands [][]command
}

type setting struct {
	name, value string
	null        bool
}

// command is one program. Those of one stage and entry run at the same time.
type command struct {
	name  string
	words []string
	// shell is true if words is one line for /bin/sh.
	shell bool
}

// port is a port to forward. Without a service it is the box's own.
type port struct {
	service string
	number  int
}

var entryKeys = slices.Concat(stages, strings.Fields(`containerUser remoteUser userEnvProbe waitFor entrypoint init privileged
	overrideCommand capAdd securityOpt containerEnv remoteEnv mounts forwardPorts`))

func readEntry(from string, f fields) entry {
	e := entry{
		from:          from,
		containerUser: f["containerUser"].scalar(),
		remoteUser:    f["remoteUser"].scalar(),
		entrypoint:    f["entrypoint"].string(),
		userEnvProbe:  f["userEnvProbe"].oneOf("none", "loginShell", "interactiveShell", "loginInteractiveShell"),
		waitFor:       f["waitFor"].oneOf(append([]string{initializeStage}, stages...)...),
		init:          f["init"].boolean(),
		privileged:    f["privileged"].boolean(),
		capAdd:        lists.Map(f["capAdd"].items(), node.string),
		securityOpt:   lists.Map(f["securityOpt"].items(), node.string),
		containerEnv:  readSettings(f["containerEnv"]),
		remoteEnv:     readSettings(f["remoteEnv"]),
		mounts:        lists.Map(f["mounts"].items(), readMount),
		ports:         lists.Map(f["forwardPorts"].items(), readPort),
	}
	e.mounts = slices.DeleteFunc(e.mounts, func(spec mountSpec) bool { return spec.kind == "" })
	e.ports = slices.DeleteFunc(e.ports, func(p port) bool { return p.number == 0 })
	if override := f["overrideCommand"]; override.kind() != kindNull {
		e.overrideCommand = new(override.boolean())
	}
	for _, stage := range stages {
		e.commands = append(e.commands, readCommands(f[stage]))
	}
	return e
}

func readSettings(n node) (settings []setting) {
	for _, member := range n.members() {
		if member.key == "" || strings.ContainsAny(member.key, "=\n") {
			member.fail("cannot be the name of a variable")
		}
		settings = append(settings, setting{name: member.key, value: member.scalar(), null: member.kind() == kindNull})
	}
	return settings
}

func readCommands(n node) (commands []command) {
	named := []member{{node: n}}
	if n.kind() == kindObject {
		named = n.members()
	}
	for _, one := range named {
		switch kind := one.kind(); {
		case kind != kindArray && kind != kindString:
			one.mustBe("a string, an array of strings or an object of those")
		case !one.isEmpty():
			commands = append(commands, command{name: one.key, words: lists.Map(one.itemsOrSelf(), node.scalar), shell: kind == kindString})
		}
	}
	return commands
}

func readPort(n node) port {
	service, digits, named := strings.Cut(n.scalar(), ":")
	if !named {
		service, digits = "", service
	}
	if service == "localhost" || service == "127.0.0.1" {
		service = ""
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		n.ignore(`is not a port or "host:port"`)
		return port{}
	}
	return port{service, int(number)}
}

// readLabel reads an image's devcontainer.metadata.
func readLabel(label string) ([]entry, error) {
	root, err := parse("the image's label "+Label, cmp.Or(strings.TrimSpace(label), "[]"))
	if err != nil {
		return nil, err
	}
	root.path = "entry"
	entries := lists.Map(root.itemsOrSelf(), func(n node) entry { return readEntry("the image", n.fields()) })
	return entries, root.err
}
