package launcher

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

func (l *Launcher) project(in *inputs) preset.Project {
	root := l.Dir
	if in.repo != nil && in.repo.Checkout != "" {
		root = in.repo.Checkout
	}
	return preset.Project{Dirs: preset.DirsUp(root, l.Dir), Runner: l.Runner}
}

// readToolchain chooses one if --preset asks for it, or a staged box has no --image.
func (l *Launcher) readToolchain(ctx context.Context, in *inputs) (err error) {
	if in.Visit != nil {
		return l.readVisit(in)
	}
	if in.Preset == "" && in.Staging == nil {
		return nil
	}
	if in.Preset != "" && (in.Image != "" || in.Devcontainer != "") {
		return ui.Usage("--preset chooses the image, so it cannot go with --image or --devcontainer").Hint("leave out one of them")
	}
	project, command := l.project(in), in.Args
	if in.Staging == nil || in.Staging.Purpose == state.StagedSession && !in.NoAutostart && in.agent.Binary != "" {
		command = nil
	}
	if in.Image == "" {
		in.toolchain, err = project.Choose(ctx, in.Preset, command)
	}
	if in.Staging != nil && in.Staging.Purpose == state.Serve {
		// `serve npm run dev` in a PHP project needs both, and every image has Node.
		if own := project.Guess(nil); in.Preset+in.Image == "" && in.toolchain.Name == "node" && own != "node" && own != "" {
			in.toolchain, err = project.Choose(ctx, own, nil)
		}
		in.installs = project.Installs(cmp.Or(in.toolchain.Name, project.Guess(command)))
	}
	return err
}

// toolchainSource is the official image of the version, or without one the built-in image with Debian's packages.
func (l *Launcher) toolchainSource(in *inputs) (image.Source, error) {
	choice := in.toolchain
	ref, additions := choice.Official()
	switch {
	case choice.Version == "" && choice.Packaged() == "":
		return in.builtIn, nil
	case choice.Version == "":
		return image.FromText(choice.Name, l.Containerfile+choice.Packaged()), nil
	case additions != "":
		return image.FromText(choice.String(), "FROM "+ref+"\n"+additions), nil
	}
	return image.FromRef(ref, choice.Origin)
}

// getToolchain falls back on another version, with a warning, if the wanted one's image cannot be had and the user did not name it.
func (s *launch) getToolchain(ctx context.Context) (err error) {
	const askAgain = 24 * time.Hour
	choice := s.in.toolchain
	if choice.Version == "" || s.image.Ready || s.live() || s.reusing() {
		return nil
	}
	ref, _ := choice.Official()
	mark := filepath.Join(s.engine.MemoryDir(), "unavailable", disk.HashName(ref))
	info, statErr := os.Stat(mark)
	if lately := statErr == nil && time.Since(info.ModTime()) < askAgain && !s.in.Rebuild && choice.Origin != preset.Flag; !lately {
		if s.DryRun {
			return nil
		}
		if _, err = s.builder.Pull(ctx, image.Source{Ref: ref, Origin: choice.Origin}); err == nil || ctx.Err() != nil || choice.Origin == preset.Flag {
			return err
		}
		if err := s.engine.Refresh(ctx); err != nil { // it was not the registry's fault
			return err
		}
		_ = disk.Write(mark, nil, 0o600)
	}
	if !s.toldOfToolchain {
		s.in.warnings = append(s.in.warnings, "cannot get "+ref+" to match "+choice.Origin+", so the box has another version of "+choice.Name+"; --rebuild tries again")
	}
	s.in.toolchain.Version, s.toldOfToolchain = "", !s.DryRun
	if s.in.source, err = s.chooseSource(ctx, s.in); err != nil {
		return err
	}
	return s.lookUp()
}
