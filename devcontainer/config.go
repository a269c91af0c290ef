package devcontainer

import (
	"cmp"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Config says where an image comes from. It names an Image, a Dockerfile or neither.
type Config struct {
	Image string
	// Dockerfile and Context are absolute.
	Dockerfile, Context string
	Target              string
	// Args are NAME=VALUE, in the order of their names. SecretArgs are those with values from the host.
	Args, SecretArgs []string
	CacheFrom        []string
	// Options are further arguments for the engine's build.
	Options []string
	// Withheld is the Dockerfile or Context, if that lies outside the project and has no consent.
	Withheld string
	// Skipped names what the file asks for and does not get.
	Skipped []string
}

// Load reads the image of the configuration at path, as it is without any consent.
func Load(project, path string) (Config, error) {
	file, err := Open(project, path, nil)
	if err != nil {
		return Config{}, err
	}
	setup, err := file.Resolve(Inputs{})
	if err != nil {
		return Config{}, err
	}
	for _, ask := range setup.Asks {
		name := ask.Property
		if ask.variable != "" {
			name = "${localEnv:" + ask.variable + "}"
		}
		setup.Skipped = appendNew(setup.Skipped, name)
	}
	if setup.Withheld != "" {
		return setup.Config, ui.Fail("%s: %s lies outside the project", path, setup.Withheld)
	}
	return setup.Config, file.Check(setup.Config)
}

// Check returns an error if the Dockerfile or the build context is missing.
func (f *File) Check(c Config) error {
	switch {
	case c.Dockerfile == "" || c.Withheld != "":
	case !isFile(f.stored(c.Dockerfile)):
		return ui.Fail("%s: the Dockerfile %s does not exist", f.Path, c.Dockerfile).Hint(skipHint)
	case !disk.IsDir(c.Context):
		return ui.Fail("%s: the build context %s is not a folder", f.Path, c.Context).Hint(skipHint)
	}
	return nil
}

func (r *resolver) resolveImage() {
	build := r.file.build
	if build.dockerfile == "" {
		r.Image = r.forBuild("image", r.file.image).Reveal()
		return
	}
	r.Dockerfile = r.file.fromConfigDir(r.forBuild("build.dockerfile", build.dockerfile).Reveal())
	r.Context = r.file.fromConfigDir(r.forBuild("build.context", cmp.Or(build.context, ".")).Reveal())
	r.Target = r.forBuild("build.target", build.target).Reveal()
	r.askForBuildPaths(&r.Config, r.file.Name)
	for _, arg := range build.args {
		if !arg.null {
			r.addArg(arg.name, r.forBuild("build.args."+arg.name, arg.value))
		}
	}
	for _, written := range build.cacheFrom {
		// A value with "=" is more than an image's name, and can name a folder of the host.
		ref := r.forBuild("build.cacheFrom", written).Reveal()
		if !strings.Contains(ref, "=") || r.ask(r.file.Name, "build.cacheFrom", "read a build cache from "+written) {
			r.CacheFrom = append(r.CacheFrom, ref)
		}
	}
	if len(build.options) > 0 && r.ask(r.file.Name, "build.options", "pass these options to the engine's build: "+ui.QuotePOSIX(build.options...)) {
		for _, option := range build.options {
			r.Options = append(r.Options, r.onHost(option).Reveal())
		}
	}
}

func (c *Config) addArg(name string, value Text) {
	list := &c.Args
	if value.String() != value.Reveal() {
		list = &c.SecretArgs
	}
	*list = append(*list, name+"="+value.Reveal())
	slices.Sort(*list)
}

func (r *resolver) askForBuildPaths(c *Config, from string) {
	const outside = ", which is not among the project's files"
	if actual, owned := r.file.owns(c.Context); !owned && !r.ask(from, "build.context", "build the image from the files in "+actual+outside) {
		c.Withheld = c.Context
	}
	if actual, owned := r.file.ownsStored(c.Dockerfile); !owned && !r.ask(from, "build.dockerfile", "build the image from "+actual+outside) {
		c.Withheld = c.Dockerfile
	}
}
