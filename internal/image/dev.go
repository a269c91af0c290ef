package image

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

var (
	//go:embed feature.sh
	featureScript string
	//go:embed devuser.sh
	devUserScript string
	//go:embed sudo.sh
	sudoScript string
)

// Dev is what a devcontainer adds to its source image.
type Dev struct {
	Features []devcontainer.Feature
	// ProjectPath is where the project will be mounted.
	ProjectPath string
	// Folders are where volumes will be mounted. A new volume gets the owner of the folder that it covers.
	Folders []string
	// Users returns the container's and the remote user, given the source image's label. Either may be empty.
	Users func(label string) (container, remote string, err error)
}

// DevFacts are what a launch needs to know of a devcontainer's image.
type DevFacts struct {
	// Label is the source image's devcontainer.metadata.
	Label       string `json:"label,omitempty"`
	ProjectPath string `json:"project_path"`
	// User, Home, Shell and Groups are the remote user's. Root is true if that user was root.
	User   runtime.User `json:"user"`
	Home   string       `json:"home"`
	Shell  string       `json:"shell"`
	Groups []int        `json:"groups,omitempty"`
	Root   bool         `json:"root"`
	// Starter is the user that runs the entry points, and StarterHome is that user's home.
	Starter     runtime.User `json:"starter"`
	StarterHome string       `json:"starter_home"`
	// Entrypoint and Cmd are the source image's.
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
}

// account is a user of an image.
type account struct {
	runtime.User
	// name is empty for a number that /etc/passwd lacks.
	name, home, shell string
}

func parseAccount(line string) (a account) {
	if fields := strings.Split(line, ":"); len(fields) == 5 {
		a.name = fields[0]
		a.home = fields[3]
		a.shell = fields[4]
		a.UID, _ = strconv.Atoi(fields[1])
		a.GID, _ = strconv.Atoi(fields[2])
	}
	a.home = filepath.Clean(a.home)
	if !filepath.IsAbs(a.home) || a.home == "/" || strings.HasPrefix(a.home, "/dev/") {
		a.home = config.BoxHome
	}
	if !strings.HasSuffix(a.shell, "sh") {
		a.shell = "/bin/bash"
	}
	return a
}

func (d *Dev) key() (string, error) {
	if d == nil {
		return "", nil
	}
	container, remote, err := d.Users("")
	if err != nil {
		return "", err
	}
	features, err := d.featuresKey()
	parts := []string{devUserScript, sudoScript, container, remote, features, d.ProjectPath}
	return disk.HashName(append(parts, d.Folders...)...), err
}

func (d *Dev) featuresKey() (string, error) {
	parts := []string{featureScript}
	for _, feature := range d.Features {
		content := feature.Digest
		if content == "" && feature.Dir != "" {
			var err error
			if content, err = wholeFolder(feature.Dir).key(); err != nil {
				return "", err
			}
		}
		parts = append(parts, content, optionsScript(feature))
	}
	return disk.HashName(parts...), nil
}

func wholeFolder(dir string) Source { return Source{Context: dir, text: "COPY . /"} }

func optionsScript(feature devcontainer.Feature) string {
	script := "agentbox_feature=" + ui.QuotePOSIX(feature.ID) + "\n"
	for _, option := range feature.Options {
		script += "export " + option.Name + "=" + ui.QuotePOSIX(option.Value.Reveal()) + "\n"
	}
	return script
}

// devBase is a source image with its features.
type devBase struct {
	name              string
	container, remote string
	facts             DevFacts
}

func (b *Builder) buildDevBase(ctx context.Context, source Source, from string, rebuild bool) (base devBase, err error) {
	found, err := b.Backend.FindImage(ctx, from)
	if found == nil {
		return base, cmp.Or[error](err, ui.Fail("the image %s has just been removed", from))
	}
	base.name = from
	base.facts = DevFacts{ProjectPath: source.Dev.ProjectPath, Entrypoint: found.Config.Entrypoint, Cmd: found.Config.Cmd}
	if base.container, base.remote, err = source.Dev.Users(found.Config.Labels[devcontainer.Label]); err != nil {
		return base, err
	}
	base.container = cmp.Or(base.container, found.Config.User, "root")
	base.remote = cmp.Or(base.remote, base.container)
	if len(source.Dev.Features) == 0 {
		return base, nil
	}
	key, err := source.Dev.featuresKey()
	if err != nil {
		return base, err
	}
	job, err := featuresJob(source.Dev.Features, base)
	if err != nil {
		return base, err
	}
	job.tag = sourceName + disk.HashName(found.ID, key, base.container, base.remote)
	job.noCache = rebuild
	base.name = job.tag
	announcement := "the image with " + ui.Count(len(source.Dev.Features), "feature")
	return base, b.buildOnce(ctx, job, announcement, "check that feature's options; -v shows the whole build")
}

func featuresJob(features []devcontainer.Feature, base devBase) (job, error) {
	var j job
	text := "FROM " + base.name + "\nUSER 0:0\n"
	containerUser, _, _ := strings.Cut(base.container, ":")
	remoteUser, _, _ := strings.Cut(base.remote, ":")
	exportUsers := "export _CONTAINER_USER=" + ui.QuotePOSIX(containerUser) + " _REMOTE_USER=" + ui.QuotePOSIX(remoteUser) + "\n"
	for i, feature := range features {
		// Features are named by position and copied one by one, so that a change leaves the earlier features' layers cached.
		name := "feature-" + strconv.Itoa(i)
		for _, variable := range feature.Env {
			key, value, _ := strings.Cut(variable, "=")
			text += fmt.Sprintf("ENV %s=\"%s\"\n", key, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value))
		}
		text += fmt.Sprintf("COPY %[1]s/ /tmp/%[1]s/\nRUN [\"/bin/sh\", \"/tmp/%[1]s/run.sh\", \"/tmp/%[1]s\"]\n", name)
		j.folders = append(j.folders, folder{name + "/files", feature.Dir})
		j.files = append(j.files, file{name + "/run.sh", featureScript}, file{name + "/options.sh", optionsScript(feature) + exportUsers})
		if feature.Digest == "" { // an editor may have saved a local feature's script with a byte order mark or CRLF
			script, err := textfile.Read(filepath.Join(feature.Dir, "install.sh"))
			if err != nil {
				return j, err
			}
			j.files = append(j.files, file{name + "/files/install.sh", script})
		}
	}
	j.source = Source{Origin: "the features", text: text}
	return j, nil
}

// devLayer completes the facts, and returns the file that tells devuser.sh what to do.
func (b *Builder) devLayer(source Source, base devBase, found probeResult) (*DevFacts, file, error) {
	if len(found.missingUsers) > 0 {
		return nil, file{}, ui.Fail("the image %s has no user %s", source.Name(), found.missingUsers[0]).
			Hint("correct remoteUser or containerUser in devcontainer.json, or add that user")
	}
	user := found.remote
	facts := base.facts
	facts.User = b.User
	facts.Home = user.home
	facts.Shell = user.shell
	facts.Root = user.UID == 0
	facts.Starter = found.container.User
	facts.StarterHome = found.container.home
	if facts.Root {
		user.name = "" // root stays root, and the caller gets a new user
	} else {
		facts.Groups = found.groups
		if facts.Starter.UID == user.UID {
			facts.Starter = b.User
		}
	}
	settings := fmt.Sprintf("user=%s old_uid=%d old_gid=%d user_home=%s user_shell=%s project=%s\nset -- %s\n",
		ui.QuotePOSIX(user.name), user.UID, user.GID, ui.QuotePOSIX(user.home), ui.QuotePOSIX(user.shell),
		ui.QuotePOSIX(facts.ProjectPath), ui.QuotePOSIX(source.Dev.Folders...))
	return &facts, file{"setup/devuser", settings}, nil
}

// BuildPlain builds a source as it is, without the layer, and returns its name.
func (b *Builder) BuildPlain(ctx context.Context, source Source, rebuild bool) (string, error) {
	image, err := b.Lookup(source)
	if err != nil {
		return "", err
	}
	return b.buildSource(ctx, image, rebuild)
}
