package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/daemon"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
	"agentbox/runtime"
)

// Prepared is a task that has been checked.
type Prepared struct {
	Spec
	task Task
	// claim is the file that reserves a generated branch name for the task, or "".
	claim string
}

// prepare checks one task. The label ends the name of a branch that the user has not named.
func prepare(ctx context.Context, l *launcher.Launcher, spec Spec, repo, label string) (p Prepared, err error) {
	store := In(l.Dirs.State)
	id := disk.RandomName()[:10]
	if spec.Dir, spec.Launch.From, err = locate(ctx, l, repo, spec.Launch.From); err != nil {
		return p, err
	}
	named := spec.Launch.Name != ""
	spec.Launch.Name = cmp.Or(spec.Launch.Name, "agentbox/"+slug(spec.Prompt)+label)
	// The queries run at the same time, as each takes a few milliseconds.
	var queries sync.WaitGroup
	var start []string
	var taken []git.Ref
	g := git.In(l.Runner, spec.Dir)
	from := cmp.Or(spec.Launch.From, "HEAD")
	if !strings.HasPrefix(from, "-") {
		queries.Go(func() {
			start, _ = g.Lines(ctx, nil, "rev-parse", from+"^{commit}", "--symbolic-full-name", from, "--")
		})
	}
	queries.Go(func() { taken, _ = g.Refs(ctx, git.Heads+spec.Launch.Name) })
	box, err := spec.launcher(l).CheckJob(ctx, spec.request(""))
	queries.Wait()
	switch {
	case err != nil:
		return p, err
	case len(start) < 2 || start[len(start)-1] != "--":
		return p, ui.Fail("%s is not a commit in %s", from, box.Project).Hint("a task starts from a commit: make a first commit, or check --from")
	}
	if named && len(taken) > 0 {
		if at, _ := g.CheckedOutAt(ctx, spec.Launch.Name); at != "" && at == box.Project {
			return p, ui.Fail("branch %s is checked out at %s", spec.Launch.Name, at).
				Hint("to start a task's own branch from it, use --from %s", ui.Quote(spec.Launch.Name))
		}
	}
	if !named {
		p.claim = filepath.Join(store.Dir, "branches", box.ID)
		if len(taken) > 0 || disk.Exists(p.claim) {
			p.claim = ""
			spec.Launch.Name += "-" + id
		}
	}
	// The start is pinned to its current commit, unless the user has named a branch that may exist, here or on a remote.
	if !named || spec.Launch.From != "" {
		spec.Launch.From = start[0]
		if strings.HasPrefix(start[1], "refs/") {
			spec.Parent = start[1]
		}
	}
	if spec.Workdir, err = checkWorkdir(ctx, l, spec, box, start[0], named); err != nil {
		return p, err
	}
	p.Spec = spec
	p.task = Task{
		ID: id, State: Queued, Title: title(spec.Prompt), Agent: spec.Launch.Agent, Mode: spec.Mode, Project: box.Project, Box: box.Repository,
		Cluster:    spec.Cluster,
		Transcript: store.path(id, "transcript.log"), Decisions: store.path(id, "decisions.md"),
	}
	return p, nil
}

func checkWorkdir(ctx context.Context, l *launcher.Launcher, spec Spec, box state.Identity, commit string, otherBranch bool) (string, error) {
	dir := path.Clean(spec.Workdir)
	if filepath.IsAbs(dir) {
		dir, _ = disk.Within(box.Project, disk.Real(dir))
	}
	if dir == "." {
		return "", nil
	}
	if kind, _ := git.In(l.Runner, spec.Dir).Output(ctx, "cat-file", "-t", commit+":"+dir); !filepath.IsLocal(dir) || kind != "tree" && !otherBranch {
		return "", ui.Usage("--workdir: the repository has no committed folder %s", spec.Workdir).
			Hint("give the path of a committed folder, relative to the repository's root")
	}
	return dir, nil
}

// locate returns the folder of --repo, and where a branch starts there. It clones or fetches a URL, as the user.
func locate(ctx context.Context, l *launcher.Launcher, repo, from string) (dir, start string, err error) {
	dir = repo
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(l.Dir, dir)
	}
	if disk.IsDir(dir) {
		return disk.Real(dir), from, nil
	}
	if !strings.Contains(repo, ":") || strings.HasPrefix(repo, "-") || strings.Contains(repo, "::") && !strings.Contains(repo, "://") {
		return "", "", ui.Fail("--repo: there is no folder %.200s", repo).Hint("give a repository's path or URL")
	}
	shown := repo[strings.LastIndex(repo, "@")+1:]
	dir = filepath.Join(disk.Real(l.Dirs.State), "repositories", disk.HashName(repo), slug(strings.TrimSuffix(path.Base(repo), ".git")))
	if l.DryRun && !disk.IsDir(dir) {
		return "", "", ui.Fail("%s has not been cloned yet, and --dry-run does not clone it", shown).
			Hint("leave out --dry-run, or name a clone of your own")
	}
	if !l.DryRun {
		if err := fetch(ctx, l, repo, dir); err != nil {
			return "", "", ui.Fail("cannot get %s: %s", shown, strings.ReplaceAll(err.Error(), repo, shown)).Hint("check that `git clone` works with that URL")
		}
	}
	if id, _ := git.In(l.Runner, dir).Commit(ctx, "refs/remotes/origin/"+cmp.Or(from, "HEAD")); id != "" {
		from = "origin/" + cmp.Or(from, "HEAD")
	}
	return dir, from, nil
}

func fetch(ctx context.Context, l *launcher.Launcher, url, dir string) error {
	release, err := disk.Lock(ctx, dir+".lock", func() {})
	if err != nil {
		return err
	}
	defer release()
	defer l.Streams.SayIfSlow("fetching the repository into %s", dir)()
	if disk.IsDir(dir) {
		return git.In(l.Runner, dir).Run(ctx, "fetch", "--quiet", "origin")
	}
	defer func() { _ = disk.RemoveAll(dir + ".new") }()
	if err := disk.RemoveAll(dir + ".new"); err != nil {
		return err
	}
	if err := git.In(l.Runner, "/").Run(ctx, "clone", "--quiet", "--", url, dir+".new"); err != nil {
		return err
	}
	return os.Rename(dir+".new", dir)
}

func (s Spec) launcher(l *launcher.Launcher) *launcher.Launcher {
	copied := *l
	copied.Dir = s.Dir
	return &copied
}

func (s Spec) request(attempt string) launcher.Request {
	request := s.Launch
	request.Job = &state.Job{ID: attempt, Dir: s.Workdir, Parent: s.Parent, Timeout: s.Timeout}
	return request
}

// Plan describes the box that the task would get.
func (p Prepared) Plan(ctx context.Context, l *launcher.Launcher) (launcher.Plan, error) {
	return p.launcher(l).Plan(ctx, p.request(""))
}

// Submit returns once the tasks are on the disk, one after the other in the queue. With an error, it returns those that are queued.
func Submit(l *launcher.Launcher, group []Prepared) (queued []Task, err error) {
	store := In(l.Dirs.State)
	err = store.locked(func() error {
		for _, prepared := range group {
			t, err := prepared.enqueue(store, l.Dirs)
			if err != nil {
				return err
			}
			queued = append(queued, t)
		}
		return nil
	})
	if len(queued) > 0 {
		wake(l)
	}
	if err != nil && !errors.Is(err, ui.ErrNewerFormat) {
		err = ui.Fail("cannot queue the task: %w", err).Hint("check that there is room in %s", store.Dir)
	}
	return queued, err
}

// enqueue settles the name of the task's branch, and records the task. The caller must hold the journal's lock.
func (p Prepared) enqueue(store Store, dirs config.Dirs) (Task, error) {
	t := p.task
	if p.claim != "" && disk.Exists(p.claim) { // Another submit has taken the name since Prepare.
		p.Launch.Name += "-" + t.ID
	} else if p.claim != "" {
		if err := disk.Write(p.claim, nil, 0o600); err != nil {
			return t, err
		}
	}
	t.Branch = p.Launch.Name
	t.Box = state.Store{Dir: dirs.State}.Locate(state.WorktreeID(t.Box, p.Launch.Name))
	t.Created = time.Now()
	err := store.enqueue(dirs, &t, p.Spec)
	return t, err
}

// wake tells the daemon of new work. A failure is only a warning: the task is on the disk, and the next command tries again.
func wake(l *launcher.Launcher) {
	if err := (daemon.Client{Dirs: l.Dirs}).Wake(); err != nil {
		l.Streams.Warn("the task is queued, but the daemon that starts tasks could not be woken: %v", err)
	}
}

func (s Store) enqueue(dirs config.Dirs, t *Task, spec Spec) error {
	spec.Version = formatVersion
	t.GiveUpAt = time.Now().Add(spec.MaxWait)
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	var writing sync.WaitGroup
	var specErr error
	writing.Go(func() { specErr = disk.WriteDurably(s.specFile(t.ID), text) })
	err = disk.WriteDurably(s.environmentFile(t.ID), []byte(strings.Join(append(spec.environment(dirs), runtime.PinContext()...), "\x00")))
	writing.Wait()
	if errors.Join(err, specErr) == nil {
		err = s.record(*t)
	}
	if err = errors.Join(err, specErr); err != nil {
		_ = os.Remove(s.environmentFile(t.ID))
	}
	return err
}

// environment returns this process's environment, for the launch on the host. It is stored on disk until the task ends, so
// variables that look secret are left out unless the task names them.
func (s Spec) environment(dirs config.Dirs) []string {
	hasValue := func(text string) bool { return strings.Contains(text, "=") }
	chosen, _ := agent.Lookup(dirs, s.Launch.Agent)
	chosen = chosen.WithAPIsChosenBy(append(os.Environ(), lists.Filter(s.Launch.Env, hasValue)...))
	named := slices.Concat(chosen.Keys, chosen.Forward, []string{"SSH_AUTH_SOCK", "CONTAINER_SSHKEY", "DOCKER_TLS_VERIFY", "REGISTRY_AUTH_FILE"})
	for _, text := range slices.Concat(s.Launch.Env, s.Launch.Secrets) {
		named = append(named, text[:strings.IndexAny(text+"=", "=@")])
	}
	secretWords := strings.Fields("KEY TOKEN SECRET PASS CREDENTIAL AUTH COOKIE")
	return proc.Environ(func(name string) bool {
		looksSecret := slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(strings.ToUpper(name), word) })
		isGitSetting := name == "GIT_ASKPASS" || strings.HasPrefix(name, "GIT_AUTHOR_") || strings.HasPrefix(name, "GIT_CONFIG_KEY_")
		isLoginFile := s.Cluster != "" && (strings.HasSuffix(name, "_FILE") || name == "GOOGLE_APPLICATION_CREDENTIALS") // for kubectl
		// NPMAuth and ComposerAuth read files that may name any variable.
		return looksSecret && !isLoginFile && !slices.Contains(named, name) && !s.Launch.NPMAuth && !s.Launch.ComposerAuth && !isGitSetting
	})
}

// Retry queues a finished task again, with this process's environment. Its agent goes on where it was. A timeout of 0 stays as it was.
func Retry(ctx context.Context, l *launcher.Launcher, name string, timeout time.Duration) (t Task, err error) {
	store := In(l.Dirs.State)
	err = store.change(name, func(found Task) error {
		t = found
		if !t.Finished() || t.State == Done {
			return ui.Fail("task %s is %s", t.ID, t.State).
				Hint("for more work on its branch, run `agentbox task submit --branch %s PROMPT`", ui.Quote(t.Branch))
		}
		spec, err := store.spec(t.ID)
		if err == nil {
			_, err = spec.launcher(l).CheckJob(ctx, spec.request(""))
		}
		if err != nil || l.DryRun {
			return err
		}
		spec.Timeout = cmp.Or(timeout, spec.Timeout)
		spec.MaxWait = max(spec.MaxWait, DefaultMaxWait)
		t.State = Queued
		t.Detail = ""
		t.ExitStatus = nil
		t.Changes = nil
		t.Ended = time.Time{}
		t.Spent = Spent{}
		_ = os.Remove(store.path(t.ID, stopFile))
		return store.enqueue(l.Dirs, &t, spec)
	})
	if err == nil && !l.DryRun {
		wake(l)
	}
	return t, err
}

// DefaultMaxWait is for a task that nobody waits for.
const DefaultMaxWait = 24 * time.Hour

// change finds a task and calls use with it, while it holds the journal's lock.
func (s Store) change(name string, use func(Task) error) error {
	j, err := s.Read() // Most of the journal is read before the lock is taken.
	if err != nil {
		return err
	}
	if _, err := j.Find(name); err != nil {
		return err
	}
	return s.locked(func() error {
		_, readErr := j.Refresh()
		t, err := j.Find(name)
		if err = cmp.Or(readErr, err); err != nil {
			return err
		}
		return use(t)
	})
}

// Cancel ends a task that waits, and tells one that runs to end. It returns the task as it was.
func Cancel(l *launcher.Launcher, name string) (was Task, err error) {
	store := In(l.Dirs.State)
	err = store.change(name, func(t Task) error {
		was = t
		switch {
		case t.Finished() || l.DryRun:
			return nil
		case t.State == Running:
			return disk.Write(store.path(t.ID, stopFile), []byte(Cancelled), 0o600)
		}
		return store.finish(t.ended(Cancelled, ""))
	})
	if err == nil && !was.Finished() && !l.DryRun {
		if client := (daemon.Client{Dirs: l.Dirs}); was.State == Running && !store.hasRunner(was.ID) {
			err = client.Wake()
		} else {
			err = client.WakeUnlessStopped()
		}
	}
	return was, err
}

// finish records a task, after it has created any missing log that the verdict names.
func (s Store) finish(t Task) error {
	for _, file := range []string{t.Transcript, t.Decisions} {
		if !disk.Exists(file) {
			_ = disk.Write(file, nil, 0o600)
		}
	}
	return s.record(t)
}
