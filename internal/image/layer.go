package image

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Programs that the layer provides.
const (
	// Bash is the image's bash, or the layer's where that is missing or too old.
	Bash = layerDir + "/shell"
	// Node exists only where the image's own is missing or too old for the agents.
	Node = layerDir + "/node/bin/node"

	layerDir = config.BoxLayer
	// layerRevision must change with the text that layerDockerfile writes.
	layerRevision = "3"
	systemFolders = "/etc /etc/profile.d /opt /srv /usr/bin " +
		"/usr/local /usr/local/bin /usr/local/etc /usr/local/lib /usr/local/sbin /usr/local/share /var"
)

var (
	//go:embed probe.sh
	probeScript string
	//go:embed layer.sh
	layerScript string
	//go:embed tools.sh
	toolsScript string
)

func layerKey() string { return disk.HashName(layerRevision, probeScript, layerScript, toolsScript) }

// homeFolders lists the folders to create in the box's home, one per line.
func (b *Builder) homeFolders() string {
	usual := strings.Fields(". app .agents .cache .config .local .local/bin .local/share .local/state .npm-global")
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(append(usual, b.HomeFolders...)))), "\n") + "\n"
}

// probeResult is what probe.sh found in a source image.
type probeResult struct {
	path string
	// lacks are the tools, of node, git, bash and setpriv, that are missing or too old.
	lacks            []string
	zoneInfo, bundle bool
	// The remaining fields describe a devcontainer's users. missingUsers are the users that the image lacks.
	container, remote account
	groups            []int
	missingUsers      []string
}

var errNoShell = errors.New("cannot run /bin/sh")

// foreignArch returns an image's architecture, or "" if that is the engine's own.
func (b *Builder) foreignArch(ctx context.Context, name string) (string, error) {
	found, err := b.Backend.FindImage(ctx, name)
	if own := b.Backend.Capabilities().Platform; found == nil || own == "" || found.Architecture == own {
		return "", err
	}
	return found.Architecture, nil
}

func (b *Builder) probe(ctx context.Context, source Source, name string, users ...string) (probeResult, error) {
	var stdout, stderr strings.Builder
	entry := append([]string{"/bin/sh", "-c", probeScript, "probe", strconv.FormatBool(b.needsLFS(source))}, users...)
	err := b.Backend.RunHelper(ctx, runtime.Spec{Image: name, Network: "none", Entry: entry}, nil, &stdout, &stderr)
	if ctx.Err() != nil {
		return probeResult{}, err
	}
	if err != nil {
		output := strings.TrimSpace(stderr.String())
		hint := "an image needs a shell; scratch and distroless images have no shell"
		if isArchitectureError(output) {
			hint = b.architectureHint()
		}
		return probeResult{}, ui.Fail("%w in the image %s: %s", errNoShell, source.Name(), output).Hint("%s", hint)
	}
	var found probeResult
	var missing []string
	for line := range strings.SplitSeq(stdout.String(), "\n") {
		switch key, value, _ := strings.Cut(line, " "); key {
		case "path":
			found.path = value
		case "lacks":
			found.lacks = append(found.lacks, value)
		case "needs":
			missing = append(missing, value)
		case "zoneinfo":
			found.zoneInfo = true
		case "bundle":
			found.bundle = true
		case "container":
			found.container = parseAccount(value)
		case "remote":
			found.remote = parseAccount(value)
		case "stranger":
			found.missingUsers = append(found.missingUsers, value)
		case "group":
			id, _ := strconv.Atoi(value)
			found.groups = append(found.groups, id)
		}
	}
	if len(missing) > 0 {
		return found, ui.Fail("the image %s lacks %s", source.Name(), strings.Join(missing, ", ")).Hint("install coreutils or busybox in it")
	}
	return found, nil
}

// probeRunnable probes the image facts.From, and sets facts.ForeignArch by the image that it was built on. If the probe
// cannot run and that architecture is foreign, the error names the architecture as the cause.
func (b *Builder) probeRunnable(ctx context.Context, source Source, builtOn string, facts *Facts, users []string) (found probeResult, err error) {
	if facts.ForeignArch, err = b.foreignArch(ctx, builtOn); err != nil {
		return found, err
	}
	found, err = b.probe(ctx, source, facts.From, users...)
	if errors.Is(err, errNoShell) && facts.ForeignArch != "" {
		platform := b.Backend.Capabilities().Platform
		return found, ui.Fail("the image %s is for %s, which %s cannot run: it runs on %s", source.Name(), facts.ForeignArch, b.Backend.Name(), platform).
			Hint("choose an image for %s", platform)
	}
	return found, err
}

// buildLayer builds the source and a devcontainer's features, and then adds agentbox's layer.
func (b *Builder) buildLayer(ctx context.Context, image Image, sourceID string, rebuild bool) (Facts, error) {
	from, err := b.buildSource(ctx, image, rebuild)
	if err != nil {
		return Facts{}, err
	}
	facts := Facts{From: from, SourceID: sourceID}
	files := []file{{"setup/layer.sh", layerScript}, {"setup/extra-ca.crt", string(b.Host.ExtraCAs)}, {"setup/home-folders", b.homeFolders()}}
	var base devBase
	var users []string
	if image.source.Dev != nil {
		if base, err = b.buildDevBase(ctx, image.source, from, rebuild); err != nil {
			return Facts{}, err
		}
		facts.From = base.name
		facts.Base = from
		users = []string{base.container, base.remote}
	}
	if facts.From, err = b.buildAdditions(ctx, image, facts.From, sourceID, rebuild); err != nil {
		return Facts{}, err
	}
	found, err := b.probeRunnable(ctx, image.source, from, &facts, users)
	if err != nil {
		return Facts{}, err
	}
	home := config.BoxHome
	if image.source.Dev != nil {
		var userSettings file
		if facts.Dev, userSettings, err = b.devLayer(image.source, base, found); err != nil {
			return Facts{}, err
		}
		files = append(files, userSettings, file{"setup/devuser.sh", devUserScript}, file{"setup/sudo.sh", sudoScript})
		home = facts.Dev.Home
	}
	var tools string
	if len(found.lacks) > 0 {
		b.Streams.Say("adding agentbox's own %s, because the image's version is missing or too old", strings.Join(found.lacks, ", "))
		if tools, err = b.buildTools(ctx); err != nil {
			return Facts{}, err
		}
	}
	facts.ZoneInfo = found.zoneInfo
	label, err := json.Marshal(facts)
	if err != nil {
		return Facts{}, err
	}
	step := b.Streams.Step(b.Verbose, "adding your user to the image")
	err = b.build(ctx, job{
		tag: image.Tag, offline: true, labels: []string{factsLabel + "=" + string(label)},
		source: Source{
			Origin: image.source.Name(), text: b.layerDockerfile(facts, tools, found),
			Args: []string{"AGENTBOX_PATH=" + boxPath(found, facts.Dev != nil), "AGENTBOX_HOME=" + home},
		},
		files: files,
	}, step)
	step.Done()
	return facts, b.explain(ctx, err, step, "cannot add agentbox's layer to "+image.source.Name(), "-v shows the whole build")
}

// boxPath puts the layer's Node and bash last, so that the image's own stay what the project
// gets. The layer's git goes first: it works on the same git dir as agentbox.
// A devcontainer's own PATH also goes before the agent's installation.
func boxPath(found probeResult, dev bool) string {
	agentDirs := []string{config.BoxHome + "/.npm-global/bin", config.BoxHome + "/.local/bin"}
	path := []string{found.path}
	for _, tool := range found.lacks {
		at := len(path)
		if tool == "git" {
			at = 0
		}
		path = slices.Insert(path, at, layerDir+"/"+tool+"/bin")
	}
	if dev {
		return strings.Join(append(path, agentDirs...), ":")
	}
	return strings.Join(append(agentDirs, path...), ":")
}

func (b *Builder) layerDockerfile(facts Facts, tools string, found probeResult) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	if tools != "" {
		line("FROM %s AS tools", tools)
	}
	line("FROM %s", facts.From)
	line("USER 0:0")
	for _, tool := range found.lacks {
		line("COPY --from=tools %[1]s/%[2]s %[1]s/%[2]s", layerDir, tool)
	}
	line("COPY setup/ %s/", layerDir)
	// An ENV of the same name would win over an ARG, so the ids are written out.
	line("ARG AGENTBOX_PATH")
	line("ARG AGENTBOX_HOME")
	line(`RUN ["/bin/sh", "%s/layer.sh", "%d", "%d"]`, layerDir, b.User.UID, b.User.GID)
	if b.OpenSystem {
		line(`RUN ["/bin/sh", "-c", "for dir in %s; do [ ! -d $dir ] || chown %s $dir; done"]`, systemFolders, b.User)
	}
	line("ENV HOME=${AGENTBOX_HOME} PATH=${AGENTBOX_PATH}")
	if facts.Dev == nil { // nvm, which many devcontainers have, refuses to work if this variable is set
		line("ENV NPM_CONFIG_PREFIX=%s/.npm-global", config.BoxHome)
	}
	if len(b.Host.ExtraCAs) > 0 {
		line("ENV NODE_EXTRA_CA_CERTS=%s/extra-ca.crt", layerDir)
	}
	if slices.Contains(found.lacks, "git") || found.bundle && len(b.Host.ExtraCAs) > 0 {
		line("ENV SSL_CERT_FILE=%[1]s REQUESTS_CA_BUNDLE=%[1]s GIT_SSL_CAINFO=%[1]s", layerDir+"/ca.crt")
	}
	line("WORKDIR %s", config.BoxWorkdir)
	line("USER %s", b.User)
	line("STOPSIGNAL SIGTERM")
	line("ENTRYPOINT []")
	line(`CMD ["%s"]`, Bash)
	return text.String()
}

func toolsTag(builtIn Image) string { return toolsName + disk.HashName(builtIn.sourceKey, toolsScript) }

// buildTools returns an image that holds self-contained copies of the built-in image's Node, git and bash.
func (b *Builder) buildTools(ctx context.Context) (string, error) {
	builtIn, err := b.Lookup(b.BuiltIn)
	if err != nil {
		return "", err
	}
	from, err := b.buildSource(ctx, builtIn, false)
	if err != nil {
		return "", err
	}
	tag := toolsTag(builtIn)
	return tag, b.buildOnce(ctx, job{
		tag: tag, files: []file{{"tools.sh", toolsScript}},
		source: Source{Origin: b.BuiltIn.Name(), text: "FROM " + from + "\nUSER 0:0\nCOPY tools.sh /tools.sh\nRUN [\"/bin/sh\", \"/tools.sh\"]\n"},
	}, "portable copies of node, git and bash", "they come from the "+b.BuiltIn.Name()+" image, which must be based on Debian and have Node 22 or later")
}

// Script returns the command that has Bash run a script with arguments. The first argument is the script's $0.
func Script(text string, args ...string) []string {
	return append([]string{Bash, "-c", text}, args...)
}
