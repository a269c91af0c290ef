package spec

import (
	"context"
	"path"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/devsetup"
)

// Manifests returns the folders in which package managers look, from the current one up to the checkout.
func (r *Resolver) Manifests() preset.Project {
	root := r.Project.Dir
	if repo := r.Project.Repo; repo != nil && repo.Checkout != "" {
		root = repo.Checkout
	}
	return preset.Project{Dirs: preset.DirsUp(root, r.Project.Dir), Runner: r.Boxes.Runner}
}

// ChooseToolchain gives the box the image of --image or else a toolchain: that of --preset, or the one that suits command.
func (r *Resolver) ChooseToolchain(ctx context.Context, command []string) (err error) {
	flags := r.Flags
	if flags.Preset != "" && (flags.Image != "" || flags.Devcontainer != "") {
		return ui.Usage("--preset chooses the image, so it cannot go with --image or --devcontainer").Hint("leave out one of them")
	}
	if flags.Image != "" {
		r.SourceFor = func(preset.Choice) (image.Source, error) {
			return image.FromFlag(r.Dirs.Expand(flags.Image, r.Dirs.Home), r.Boxes.Dir)
		}
		return nil
	}
	r.SourceFor = r.ToolchainSource
	first, _, _ := strings.Cut(flags.Preset, ",")
	if first == preset.Auto {
		first, command = "", r.ownCommand()
	}
	r.Image.Toolchain, err = r.Manifests().Choose(ctx, first, command)
	return err
}

// ownCommand is the command that the box runs in place of an agent, if any.
func (r *Resolver) ownCommand() []string {
	if r.Command.StartsAgent {
		return nil
	}
	return r.Command.Args
}

// readAdditions collects what goes on top of the image: the presets after the first, the packages of --apt, and sudo.
func (r *Resolver) readAdditions() error {
	for _, text := range strings.Split(r.Flags.Preset, ",")[1:] {
		choice, err := preset.Parse(text)
		if err != nil {
			return err
		}
		if choice.Version != "" {
			return ui.Usage("--preset: only the first toolchain can have a version, as the others are Debian's packages").
				Hint("put %s first, or leave its version out", text)
		}
		r.Image.Additions += choice.Packaged()
	}
	lines, err := preset.AptLines(r.Flags.Apt)
	r.Image.Additions += lines
	if r.Flags.Sudo {
		r.Image.Additions += image.SudoLines
	}
	return err
}

// ToolchainSource is the official image of the toolchain's version or, without a version, the built-in image with Debian's packages.
func (r *Resolver) ToolchainSource(choice preset.Choice) (image.Source, error) {
	ref, additions := choice.Official()
	switch {
	case choice.Version == "" && choice.Packaged() == "":
		return r.Image.BuiltIn, nil
	case choice.Version == "":
		return image.FromText(choice.Name, r.Boxes.Containerfile+choice.Packaged()), nil
	case additions != "":
		return image.FromText(choice.String(), "FROM "+ref+"\n"+additions), nil
	}
	return image.FromRef(ref, choice.Origin)
}

func (r *Resolver) chooseImage(ctx context.Context) (err error) {
	if r.SourceFor == nil && r.Flags.Preset+r.Flags.Image != "" {
		if err := r.ChooseToolchain(ctx, nil); err != nil {
			return err
		}
	}
	if r.Image.BuiltIn, err = image.BuiltIn(r.Boxes.Containerfile, r.Dirs); err != nil {
		return err
	}
	r.Image.HomeFolders = r.homeFolders()
	if r.SourceFor == nil {
		r.Image.Source, r.Image.Devcontainer = r.Image.BuiltIn, r.devcontainerOptions()
		return nil
	}
	if r.Image.Source, err = r.SourceFor(r.Image.Toolchain); err != nil || r.Image.Toolchain.Version == "" {
		return err
	}
	anyVersion := r.Image.Toolchain
	anyVersion.Version = ""
	r.Image.Fallback, err = r.SourceFor(anyVersion)
	return err
}

// UseLFS gives the image git-lfs if the repository needs it.
func (r *Resolver) UseLFS() { r.Image.LFS = r.Repo != nil && boxgit.UsesLFS(r.Repo.CommonDir) }

func (r *Resolver) devcontainerOptions() *devsetup.Options {
	options := &devsetup.Options{
		Project: r.Project.UsersCheckout(), Choice: r.Flags.Devcontainer, Disabled: r.Flags.NoDevcontainer,
		Trust: r.Flags.TrustDevcontainer, NoHostAccess: r.Policy.NoHostAccess, SkipLifecycle: r.Flags.NoLifecycle,
		Isolated: r.Network != nil, ID: r.EngineID,
	}
	if r.Defaults.NearestDevcontainer {
		options.Project = r.Project.NearestDevcontainerDir()
	}
	if r.Defaults.SubfolderDevcontainer && options.Choice == "" {
		options.Subfolder, _ = disk.Within(options.Project, r.Project.NearestDevcontainerDir())
	}
	return options
}

// homeFolders lists the parents of the mounts in the box's home, which the engine would make as root.
func (r *Resolver) homeFolders() (folders []string) {
	for _, mount := range r.Container.Mounts {
		folder, inHome := disk.Within(config.BoxHome, path.Dir(mount.Target))
		if inHome && !disk.IsWithin(config.BoxWorkdir, mount.Target) {
			folders = append(folders, folder)
		}
	}
	return folders
}
