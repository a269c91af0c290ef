package launcher

import (
	"context"

	"agentbox/internal/backends"
	"agentbox/internal/health"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/auth"
	"agentbox/launcher/internal/doctor"
	"agentbox/launcher/internal/explain"
	"agentbox/launcher/internal/prune"
)

type (
	// Check is one finding of Doctor.
	Check = health.Check
	// Pruned is something that Prune removed, or would.
	Pruned = prune.Pruned
	// AuthStatus says how an agent would log in. It holds no secret.
	AuthStatus = auth.Status
	// Explanation says what a launch would make of a devcontainer.
	Explanation = explain.Explanation
	// LifecycleCommand is one command of a devcontainer's lifecycle.
	LifecycleCommand = explain.LifecycleCommand
	// ConsentItem is something in a devcontainer that needs consent.
	ConsentItem = explain.ConsentItem
)

// Doctor checks, without changing anything, whether the requested session could start.
func (l *Launcher) Doctor(ctx context.Context, request Request) []Check {
	host := l.host()
	host.Backends = backends.All{Runner: l.Runner, CacheDir: l.Dirs.Cache, ReadOnly: true, NoCache: true}
	return doctor.Check(ctx, host, request)
}

// Prune removes the images, installations and leftovers that agentbox made and no box uses.
func (l *Launcher) Prune(ctx context.Context) ([]Pruned, error) { return prune.Prune(ctx, l.host()) }

// ExplainDevcontainer reads the current folder's devcontainer, or the one that choice names, with no
// engine and no network. With forget, it first withdraws the user's answers.
func (l *Launcher) ExplainDevcontainer(ctx context.Context, choice string, forget bool) (Explanation, error) {
	return explain.Explain(ctx, l.host(), choice, forget)
}

// AuthStatus reports on one agent.
func (l *Launcher) AuthStatus(name string) (AuthStatus, error) {
	return auth.Handler{Host: l.host()}.Status(name)
}

// SaveKey keeps an agent's key or token. Variable may be empty.
func (l *Launcher) SaveKey(name, variable, key string) error {
	return auth.Handler{Host: l.host()}.SaveKey(name, variable, key)
}

// Login runs an agent's own login in a safe box without a project. All safe boxes then have that login.
func (l *Launcher) Login(ctx context.Context, request Request) (status int, err error) {
	return auth.Handler{Host: l.host()}.Login(ctx, request)
}

// Logout forgets an agent's saved key, and the login of the safe boxes. The user's own login on the host stays.
func (l *Launcher) Logout(name string) error { return auth.Handler{Host: l.host()}.Logout(name) }

// TrustLinks takes the user's word that they have made some links in an agent's folders, although a box could have.
func (l *Launcher) TrustLinks(paths []string) error { return agents.TrustLinks(l.host(), paths) }
