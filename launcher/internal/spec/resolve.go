package spec

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/setup"
)

// Workspace is the part that a kind of workspace has in resolving a request.
type Workspace interface {
	// Identify comes first. It sets Box and Project, and may change Flags, Policy and Defaults.
	Identify(ctx context.Context, r *Resolver) error
	// Complete comes when the mounts, the variables and the network are known. It may change them, and choose the image.
	Complete(ctx context.Context, r *Resolver) error
}

// Resolver is a Spec in the making.
type Resolver struct {
	Spec
	// Flags is a copy of the request, with what its workspace and its policy imply filled in.
	Flags    Request
	Defaults Defaults
	Boxes    *box.Host
	Project  box.Project
	// SourceFor gives the image for a toolchain. If it stays nil, the image is a devcontainer's or the built-in one.
	SourceFor func(preset.Choice) (image.Source, error)
}

// Defaults are a workspace's choices that matter only while a request is resolved.
type Defaults struct {
	// Allowlist makes that the network mode, unless the user names another.
	Allowlist bool
	// ModelAPIOnly leaves the package registries, and all but the agent's model API, off the allowlist.
	ModelAPIOnly bool
	// NearestDevcontainer prefers a devcontainer in the current folder to the checkout's.
	NearestDevcontainer bool
	// SubfolderDevcontainer does that too, for a workspace that is the whole checkout. The session then starts in that folder.
	SubfolderDevcontainer bool
	// FewFlags is true for a command, such as try, that has only some of a session's flags.
	FewFlags bool
}

// Resolve reads and checks all that a request refers to.
func Resolve(ctx context.Context, host *box.Host, request Request, workspace Workspace) (*Spec, error) {
	r := &Resolver{Flags: request, Boxes: host}
	r.Dirs, r.Container.Workdir = host.Dirs, config.BoxWorkdir
	var err error
	if r.Agent.Agent, err = agent.Lookup(host.Dirs, cmp.Or(request.Agent, agent.Default)); err != nil {
		return nil, err
	}
	var machine config.Host
	var reading sync.WaitGroup
	reading.Go(func() { machine = config.ReadHost(host.Dirs.Home) }) // while git answers
	err = r.identify(ctx, workspace)
	reading.Wait()
	if err != nil {
		return nil, err
	}
	r.Host = machine
	for _, step := range []func() error{
		r.readMounts, r.readEnv, r.readSavedKey, r.applySafe, r.readUsersAgent, r.readKeyFiles, r.readGroups, r.readNetwork, r.readPreStart, r.copyFlags,
		func() error { return workspace.Complete(ctx, r) },
		r.checkSafeLogin,
		r.readBridges, r.readPrompt, r.checkNote,
		func() error { return r.chooseImage(ctx) },
		r.readAdditions,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	r.Remembered = r.remembered()
	return &r.Spec, nil
}

func (r *Resolver) identify(ctx context.Context, workspace Workspace) error {
	r.applyLogin()
	r.Policy.NoUserSettings = r.Flags.NoUserSettings
	if err := workspace.Identify(ctx, r); err != nil {
		return err
	}
	r.Repo, r.EngineID = r.Project.Repo, r.Boxes.EngineID(r.Box.ID)
	return r.applyTask()
}

// FindProject sets Project to the current folder's. The box that logs in belongs to no repository, although the
// state folder may lie in one with the user's dotfiles.
func (r *Resolver) FindProject(ctx context.Context) (err error) {
	r.Project = box.Project{Dir: r.Boxes.Dir}
	if !r.Flags.loggingIn {
		r.Project, err = r.Boxes.FindProject(ctx)
	}
	r.Box.Project = r.Project.Dir
	if repo := r.Project.Repo; repo != nil {
		r.Box.Project, r.Box.Repository = repo.Root, repo.CommonDir
	}
	return err
}

// UseProjectFiles gives the box the project's caches and its set-up script.
func (r *Resolver) UseProjectFiles() (err error) {
	if r.Flags.loggingIn {
		return nil
	}
	r.Shared = &Shared{Cache: setup.CacheOf(r.Dirs, r.Box, r.Flags.Safe)}
	if !r.Flags.NoSetUp {
		r.Shared.SetUp, err = setup.ReadScript(r.Project.UsersCheckout())
	}
	return err
}

// copyFlags takes over the flags that need no reading or checking.
func (r *Resolver) copyFlags() error {
	flags := r.Flags
	r.History, r.Hooks = flags.History, flags.Hooks
	r.Agent.Refresh, r.Agent.HasKey = flags.RefreshCache, r.hasKey()
	r.Agent.KeyStaysOutside = r.keysStayOutside()
	r.Agent.HistoryDir = r.Boxes.Store().Box(r.Box.ID).Path("history", r.Agent.Name)

	r.Command.StartsAgent = r.Agent.Name != agent.None && !flags.NoAutostart
	r.Command.Args, r.Command.SkipPermissions, r.Command.Detach = flags.Args, flags.SkipPermissions, flags.Detach
	if flags.Errand {
		r.Command.Purpose = state.Errand
	}
	r.Command.Resume = flags.Returning && r.Command.StartsAgent && r.Agent.HasConversation(r.Agent.HistoryDir)

	r.Container.Backend, r.Container.OCIRuntime = flags.Engine, flags.OCIRuntime
	r.Container.Memory, r.Container.CPUs = flags.Memory, flags.CPUs
	r.Container.Keep, r.Container.Privileged, r.Container.DockerSocket = flags.Keep, flags.Privileged, flags.DockerSocket
	r.Container.Blocked, r.Container.Sudo = flags.Blocked, flags.Sudo

	r.Image.Rebuild = flags.Rebuild
	return nil
}

// Given returns the names of the flags whose value is true, sorted.
func Given(flags map[string]bool) []string {
	return lists.Filter(slices.Sorted(maps.Keys(flags)), func(name string) bool { return flags[name] })
}
