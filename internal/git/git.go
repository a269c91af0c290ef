// Package git runs the git program behind typed methods.
package git

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// Git runs git in one folder, with hooks off. For files that a box has written, use Sealed.
type Git struct {
	runner proc.Runner
	dir    string
	// gitDir is set by InCheckout.
	gitDir    string
	options   []string
	env       []string
	overrides Config
	// seal is nil for a git that reads the user's configuration.
	seal *seal
	// hooksOff is true if the configuration has no hook that is still turned on.
	hooksOff bool
}

// In returns a Git that works in dir.
func In(runner proc.Runner, dir string) Git { return Git{runner: runner, dir: dir} }

// InCheckout returns a Git for a checkout and its git dir. It does not read the checkout's .git, which a box may have written.
func InCheckout(runner proc.Runner, dir, gitDir string) Git {
	return Git{runner: runner, dir: dir, gitDir: gitDir, options: []string{"--git-dir=" + gitDir, "--work-tree=" + dir}}
}

// Isolated returns a Git for a bare repository of agentbox's own. It reads none of the user's settings.
func Isolated(runner proc.Runner, dir string) Git {
	env := []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=", "HOME=" + dir}
	return Git{runner: runner, dir: dir, options: []string{"--git-dir=" + dir}, env: append(env, "XDG_CONFIG_HOME="+dir), hooksOff: true}
}

// At is the same Git in another folder.
func (g Git) At(dir string) Git {
	g.dir = dir
	return g
}

// With adds options that go before the subcommand.
func (g Git) With(options ...string) Git {
	g.options = slices.Concat(g.options, options)
	return g
}

// WithEnv adds NAME=VALUE variables.
func (g Git) WithEnv(env ...string) Git {
	g.env = slices.Concat(g.env, env)
	return g
}

// Output runs a subcommand and returns its output without the final newline.
func (g Git) Output(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.Pipe(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Run runs a subcommand for its effect.
func (g Git) Run(ctx context.Context, args ...string) error { return g.Pipe(ctx, nil, nil, args...) }

// Pipe runs a subcommand between two streams, either of which may be nil.
func (g Git) Pipe(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	return g.run(ctx, proc.Command{Stdin: stdin, Stdout: stdout}, args)
}

// Transcript runs a subcommand and returns what it says on both streams. A cancel also ends the programs that it has started.
func (g Git) Transcript(ctx context.Context, args ...string) (string, error) {
	var said strings.Builder
	err := g.run(ctx, proc.Command{Stdout: &said, Stderr: &said, OwnSession: true, WithGroup: true}, args)
	return said.String(), err
}

// Fields runs a subcommand whose output is a list ended by NUL bytes.
func (g Git) Fields(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.Output(ctx, args...)
	return splitFields(out), err
}

func splitFields(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// run runs a subcommand with the streams and the session that process describes.
func (g Git) run(ctx context.Context, process proc.Command, args []string) (err error) {
	if g.seal != nil {
		var view string
		var env []string
		view, env, err = g.seal.open()
		defer os.RemoveAll(view)
		g.env = slices.Concat(env, g.env)
	} else if !slices.Contains(hookless, args[0]) {
		g, err = g.WithoutConfiguredHooks(ctx)
	}
	if err != nil {
		return err
	}
	command := g.command(noHooks, args...)
	process.Name, process.Args, process.Dir = command.Name, command.Args, command.Dir
	process.Env = slices.Concat(command.Env, g.overrideVariables())
	if slices.Contains(locking, args[0]) {
		process.OwnSession, process.WithGroup = true, true
	}
	return explain(g.runner.Run(ctx, process))
}

// locking are the subcommands that lock the index or a reference for a moment, and need no terminal. They run in a session of their own:
// a kill of agentbox's process group would leave their lock file behind, and git then refuses to work until the user deletes it.
var locking = []string{"branch", "diff", "status", "symbolic-ref", "update-index", "update-ref"}

// repositoryVariables would point git elsewhere than dir, as they do when a hook runs agentbox.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX", "GIT_NAMESPACE",
	"GIT_CONFIG", // this variable would make `git config` read another file than all other subcommands
}

func (g Git) command(options []string, args ...string) proc.Command {
	env := proc.Environ(func(name string) bool {
		return slices.Contains(repositoryVariables, name) || g.seal != nil && slices.Contains(sealedVariables, name)
	})
	return proc.Command{Name: "git", Args: slices.Concat(options, g.options, args), Dir: g.dir, Env: append(env, g.env...)}
}

// explain replaces the error of a git that could not be started, if the reason is that git is not installed.
func explain(err error) error {
	if _, exited := errors.AsType[*proc.ExitError](err); err != nil && !exited && !proc.Installed("git") {
		return ui.Fail("git is not on PATH").Hint("install git")
	}
	return err
}

// Version returns git's version, such as "2.47.3".
func (g Git) Version(ctx context.Context) (string, error) {
	out, err := g.Output(ctx, "version")
	return strings.TrimPrefix(out, "git version "), err
}

// Commit returns the id of the commit that revision names, or "" if it names none.
func (g Git) Commit(ctx context.Context, revision string) (string, error) {
	id, err := g.Output(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}")
	if proc.Exited(err, 1) {
		return "", nil
	}
	return id, err
}

// Ref is a reference and the object that it names.
type Ref struct {
	Name, ID string
}

// Refs lists the references that match any pattern or lie below one.
func (g Git) Refs(ctx context.Context, patterns ...string) ([]Ref, error) {
	out, err := g.Output(ctx, append([]string{"for-each-ref", "--format=%(objectname) %(refname)"}, patterns...)...)
	var refs []Ref
	for line := range strings.Lines(out) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		refs = append(refs, Ref{Name: name, ID: id})
	}
	return refs, err
}

// Lines runs a subcommand with a list on its standard input, and returns the lines that it prints.
func (g Git) Lines(ctx context.Context, input []string, args ...string) ([]string, error) {
	var in, out strings.Builder
	for _, line := range input {
		in.WriteString(line + "\n")
	}
	err := g.Pipe(ctx, strings.NewReader(in.String()), &out, args...)
	return strings.FieldsFunc(out.String(), func(r rune) bool { return r == '\n' }), err
}

// Feed runs a subcommand with a list of NUL-ended records on its standard input.
func (g Git) Feed(ctx context.Context, records []string, args ...string) error {
	if len(records) == 0 {
		return nil
	}
	return g.Pipe(ctx, strings.NewReader(strings.Join(records, "\x00")+"\x00"), nil, args...)
}

// Blobs returns the contents of small objects, by id. One that is larger than limit is left out.
func (g Git) Blobs(ctx context.Context, ids []string, limit int) (map[string]string, error) {
	sizes, err := g.Lines(ctx, ids, "cat-file", "--batch-check=%(objectname) %(objectsize)")
	var small, out strings.Builder
	for _, line := range sizes {
		id, text, _ := strings.Cut(line, " ")
		if size, err := strconv.Atoi(text); err == nil && size <= limit {
			small.WriteString(id + "\n")
		}
	}
	readErr := g.Pipe(ctx, strings.NewReader(small.String()), &out, "cat-file", "--batch=%(objectname) %(objectsize)")
	if err := errors.Join(err, readErr); err != nil {
		return nil, err
	}
	contents := map[string]string{}
	for rest := out.String(); rest != ""; {
		head, body, _ := strings.Cut(rest, "\n")
		id, text, _ := strings.Cut(head, " ")
		size, _ := strconv.Atoi(text)
		contents[id] = body[:size]
		rest = body[size+1:]
	}
	return contents, nil
}

// IsAncestor reports whether commit is the same as descendant, or lies in descendant's history.
func (g Git) IsAncestor(ctx context.Context, commit, descendant string) bool {
	return commit != "" && descendant != "" && (commit == descendant || g.Run(ctx, "merge-base", "--is-ancestor", commit, descendant) == nil)
}
