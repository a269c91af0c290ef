package devcontainer

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

const (
	featureFile = "devcontainer-feature.json"
	maxFeatures = 200
)

// Feature is a feature to install.
type Feature struct {
	// ID is the feature's name as the configuration wrote it.
	ID string
	// Dir holds its files. It is empty if the feature has not been fetched.
	Dir string
	// Lacks names a required file that the feature does not have.
	Lacks string
	// Digest is empty for a local feature.
	Digest string
	// Options are its installer's variables, once resolved.
	Options []Variable
	// Env holds NAME=VALUE entries for the image. A ${NAME} in a value refers to the image's own variable.
	Env []string

	entry
	featureUse
	// aliases are the names, without a version, that other features may know it by.
	aliases       []string
	defaults      []setting
	dependsOn     []featureUse
	installsAfter []string
	// unusable, if set, is the reason to leave the feature out.
	unusable string
}

// featureUse is a feature's name with the options that were given.
type featureUse struct {
	written string
	given   []setting
	off     bool
}

// Fetch provides the files of a feature from a registry or a URL. If pin is not empty, they must have
// that digest. It returns no folder for a feature that it may not fetch now.
type Fetch func(address, pin string) (dir, digest string, err error)

func readFeatureUses(n node) (uses []featureUse) {
	for _, member := range n.members() {
		use := featureUse{written: member.key}
		switch member.kind() {
		case kindString:
			use.given = []setting{{name: "version", value: member.string()}}
		case 't', 'f':
			use.off = !member.boolean()
		default:
			use.given = readSettings(member.node)
		}
		slices.SortFunc(use.given, func(a, b setting) int { return strings.Compare(a.name, b.name) })
		uses = append(uses, use)
	}
	return uses
}

// FeatureIDs lists the features that the file names, in its order.
func (f *File) FeatureIDs() []string {
	ids := []string{}
	for _, use := range f.features {
		ids = append(ids, use.written)
	}
	return ids
}

// Features gets the file's features and all that they depend on, in the order of installation.
func (f *File) Features(fetch Fetch) ([]Feature, error) {
	if len(f.features) == 0 {
		return nil, nil
	}
	pins, err := f.readLock()
	if err != nil {
		return nil, err
	}
	type request struct {
		featureUse
		neededBy *queuedFeature
	}
	var queue []request
	for _, use := range f.features {
		queue = append(queue, request{featureUse: use})
	}
	var all []*queuedFeature
	for ; len(queue) > 0; queue = queue[1:] {
		if queue[0].off {
			continue
		}
		feature, err := f.openFeature(queue[0].featureUse, pins, fetch)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(all, func(other *queuedFeature) bool { return other.same(feature) })
		if at < 0 {
			at = len(all)
			all = append(all, &queuedFeature{Feature: feature})
			for _, use := range feature.dependsOn {
				queue = append(queue, request{use, all[at]})
			}
		}
		if by := queue[0].neededBy; by != nil {
			by.after = append(by.after, all[at])
		}
		if len(all) > maxFeatures {
			return nil, ui.Fail("%s: more features than the limit of %d, with those that they depend on", f.Path, maxFeatures).Hint(skipHint)
		}
	}
	return f.sortForInstall(all)
}

func (f Feature) same(other Feature) bool {
	return cmp.Or(f.Digest, f.Dir, f.ID) == cmp.Or(other.Digest, other.Dir, other.ID) && slices.Equal(f.given, other.given)
}

func isLocalFeature(id string) bool {
	return strings.HasPrefix(id, "./") || strings.HasPrefix(id, "../") || strings.HasPrefix(id, "/")
}

// address spells out the short names from before features were in registries.
func address(id string) string {
	switch {
	case strings.Contains(id, "://"):
		return id
	case !strings.Contains(id, "/"):
		renamed := map[string]string{"golang": "go", "common": "common-utils"}
		return "ghcr.io/devcontainers/features/" + cmp.Or(renamed[id], strings.ToLower(id)) + ":1"
	}
	name, version := cutVersion(id)
	return strings.ToLower(name) + version
}

// cutVersion cuts before ":tag" or "@digest".
func cutVersion(id string) (name, version string) {
	last := strings.LastIndex(id, "/") + 1
	if at := strings.IndexAny(id[last:], ":@"); at >= 0 {
		return id[:last+at], id[last+at:]
	}
	return id, ""
}

// plainName is what installsAfter and overrideFeatureInstallOrder match by.
func (f *File) plainName(id string) string {
	if isLocalFeature(id) {
		return f.fromConfigDir(id)
	}
	if strings.Contains(id, "://") {
		return id
	}
	name, _ := cutVersion(address(id))
	return name
}

func (f *File) openFeature(use featureUse, pins map[string]string, fetch Fetch) (feature Feature, err error) {
	id := use.written
	feature = Feature{ID: id, featureUse: use, aliases: []string{f.plainName(id)}, entry: readEntry("feature "+id, nil)}
	switch registry, _, _ := strings.Cut(address(id), "/"); {
	case isLocalFeature(id):
		if actual, owned := f.ownsStored(f.fromConfigDir(id)); !owned {
			feature.unusable = actual + " lies outside the project"
			return feature, nil
		}
		feature.Dir = f.stored(f.fromConfigDir(id))
	case !strings.ContainsAny(registry, ".:") && registry != "localhost":
		feature.unusable = "features from GitHub releases are deprecated; use its name in a registry"
		return feature, nil
	default:
		feature.Dir, feature.Digest, err = fetch(address(id), pins[strings.ToLower(id)])
		if err != nil || feature.Dir == "" {
			return feature, err
		}
	}
	for _, name := range []string{featureFile, "install.sh"} {
		inside := disk.IsWithin(disk.Real(feature.Dir), disk.Real(filepath.Join(feature.Dir, name)))
		if !isFile(filepath.Join(feature.Dir, name)) || !inside {
			feature.Dir = ""
			feature.Lacks = name
			return feature, nil
		}
	}
	err = f.readFeature(&feature)
	return feature, err
}

func (f *File) readFeature(feature *Feature) error {
	name := filepath.Join(feature.Dir, featureFile)
	text, err := textfile.Read(name)
	if err != nil {
		return err
	}
	if feature.Digest != "" {
		name = feature.ID + ": " + featureFile
	}
	root, err := parse(name, text)
	if err != nil {
		return err
	}
	all := root.fields()
	allowed := fields{}
	for _, key := range append(strings.Fields("init privileged capAdd securityOpt entrypoint mounts"), stages...) {
		allowed[key] = all[key]
	}
	feature.entry = readEntry(feature.from, allowed)
	for _, member := range all["containerEnv"].members() {
		if value := member.scalar(); strings.ContainsAny(member.key, " \t\n\"'=$\\") || member.key == "" || strings.ContainsAny(value, "\r\n") {
			member.fail("must be a plain name with a value of one line")
		} else {
			feature.Env = append(feature.Env, member.key+"="+value)
		}
	}
	for _, option := range all["options"].members() {
		if fallback := option.fields()["default"]; fallback.kind() != kindNull {
			feature.defaults = append(feature.defaults, setting{name: option.key, value: fallback.scalar()})
		}
	}
	feature.dependsOn = readFeatureUses(all["dependsOn"])
	for _, id := range lists.Map(all["installsAfter"].items(), node.string) {
		feature.installsAfter = append(feature.installsAfter, f.plainName(id))
	}
	namespace := feature.aliases[0][:strings.LastIndex(feature.aliases[0], "/")+1]
	for _, id := range append(lists.Map(all["legacyIds"].items(), node.string), all["id"].string()) {
		feature.aliases = append(feature.aliases, namespace+strings.ToLower(id))
	}
	return root.err
}

func (f *File) lockFile() string {
	if strings.HasPrefix(filepath.Base(f.Path), ".") {
		return f.fromConfigDir(".devcontainer-lock.json")
	}
	return f.fromConfigDir("devcontainer-lock.json")
}

// readLock returns the digests of devcontainer-lock.json by feature.
func (f *File) readLock() (map[string]string, error) {
	path := f.lockFile()
	text, err := textfile.Read(f.stored(path))
	if errors.Is(err, fs.ErrNotExist) || err == nil && strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	root, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	pins := map[string]string{}
	for _, member := range root.fields()["features"].members() {
		pin := member.fields()["integrity"].string()
		if hex, found := strings.CutPrefix(pin, "sha256:"); !found || len(hex) != 64 || strings.Trim(hex, "0123456789abcdef") != "" {
			member.fail("must have an integrity of sha256: and 64 hex digits")
		}
		pins[strings.ToLower(member.key)] = pin
	}
	return pins, root.err
}

func (r *resolver) resolveFeatures() {
	for _, feature := range r.in.Features {
		if feature.unusable != "" {
			r.skip("feature %s: %s", feature.ID, feature.unusable)
			continue
		}
		for _, option := range feature.defaults {
			feature.Options = append(feature.Options, Variable{Name: optionVariable(option.name), Value: literal(option.value)})
		}
		for _, option := range feature.given {
			if !option.null {
				value := r.forBuild("features."+feature.ID+"."+option.name, option.value)
				feature.Options = append(feature.Options, Variable{Name: optionVariable(option.name), Value: value})
			}
		}
		r.Features = append(r.Features, feature)
	}
}

// optionVariable follows the specification: other characters become _, and so do leading digits.
func optionVariable(option string) string {
	name := strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(volumeName("x" + option))[1:])
	if rest := strings.TrimLeft(name, "0123456789_"); rest != name || name == "" {
		return "_" + rest
	}
	return name
}
