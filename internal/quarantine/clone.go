package quarantine

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/image"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

//go:embed clone.sh
var cloneScript string

// cloned is what the container has said of the repository.
type cloned struct {
	format  string
	head    git.Ref
	refs    []git.Ref
	shallow []string
}

func (i *importer) tooLarge(what string) error {
	return ui.Fail("%s larger than the limit of %s", what, ui.Size(i.MaxSize)).Hint("raise it with --max-size, if you expect that")
}

// clone has a container talk to the server, or read the path. The host's git sees only a pack, which it checks.
func (i *importer) clone(ctx context.Context) (cloned, error) {
	scratch := filepath.Join(i.draft.Dir, "scratch")
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return cloned{}, err
	}
	defer func() { _ = disk.RemoveAll(scratch) }()
	spec := runtime.Spec{
		Network: "host", Entry: []string{image.Bash, "-c", cloneScript}, Unconfined: true,
		Mounts: []runtime.Mount{{Source: scratch, Target: "/mnt/scratch"}},
	}
	settings := "protocols=http:https:git source=" + ui.Quote(i.source.given) + "\n"
	if i.source.mount != "" {
		spec.Network = "none"
		spec.Mounts = append(spec.Mounts, runtime.Mount{Source: i.source.mount, Target: boxSource, ReadOnly: true})
		settings += "protocols=file\n"
	} else {
		for _, variable := range config.Forward("", config.ProxyVariables...) {
			settings += "export " + variable.Name + "=" + ui.Quote(variable.Value) + "\n"
		}
	}
	if err := i.ReadyHelper(ctx); err != nil {
		return cloned{}, err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go i.limitSize(ctx, scratch, cancel)
	step := i.l.Streams.Step(i.l.Verbose, "cloning %s in a container", i.source.shown)
	defer step.Done()
	reader, writer := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := i.RunHelper(ctx, spec, strings.NewReader(settings), writer, step)
		_ = writer.Close()
		ended <- err
	}()
	result, err := i.receive(ctx, bufio.NewReader(reader))
	_ = reader.Close()
	if err != nil && !errors.Is(err, io.EOF) {
		cancel(err)
	}
	failed := <-ended
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	if problem, explained := errors.AsType[*ui.Problem](failed); explained {
		return result, problem
	}
	if failed != nil || err != nil {
		return result, i.explainClone(cmp.Or(step.Tail(4), errors.Join(failed, err).Error()))
	}
	return result, nil
}

// limitSize cancels the clone if the scratch folder outgrows MaxSize. It returns when ctx ends.
func (i *importer) limitSize(ctx context.Context, scratch string, cancel context.CancelCauseFunc) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if disk.Size(scratch) > i.MaxSize+1<<20 { // with room for git's own files
			cancel(i.tooLarge("the repository is"))
		}
	}
}

func (i *importer) explainClone(said string) error {
	said = regexp.MustCompile(`(?m)^Cloning into .*\n?`).ReplaceAllString(said, "")
	said = strings.ReplaceAll(said, boxSource, i.source.shown)
	if i.source.password != "" {
		said = strings.ReplaceAll(said, i.source.password, "(hidden)")
	}
	problem := ui.Fail("cannot clone %s:\n%s", i.source.shown, said)
	if i.source.mount != "" {
		return problem.Hint("import a complete repository or bundle, which does not borrow objects from another repository")
	}
	return problem.Hint("check the address. The container has none of your logins: " +
		"for a private repository, run `git clone --bare` yourself and import that folder")
}

// harmlessFsckErrors are flaws of old commits, which well-known projects have and which harm nobody.
var harmlessFsckErrors = strings.Fields(`zeroPaddedFilemode badFilemode zeroPaddedDate badDate badDateOverflow badTimezone badEmail badName
	badTagName missingEmail missingNameBeforeEmail missingSpaceBeforeDate missingSpaceBeforeEmail missingTaggerEntry`)

// receive reads the container's output, which is a listing of references and then a pack, into a new repository.
func (i *importer) receive(ctx context.Context, stream *bufio.Reader) (c cloned, err error) {
	if c, err = readListing(stream); err != nil {
		return c, err
	}
	if c.head.ID == "" {
		return c, ui.Fail("%s has no commits", i.source.shown).Hint("only committed work is imported")
	}
	if err := i.git.Run(ctx, "init", "--quiet", "--template=", "--object-format="+c.format); err != nil {
		return c, err
	}
	if len(c.shallow) > 0 {
		if err := os.WriteFile(filepath.Join(i.draft.Workspace(), ".git", "shallow"), []byte(strings.Join(c.shallow, "\n")+"\n"), 0o644); err != nil {
			return c, err
		}
	}
	pack := &io.LimitedReader{R: stream, N: i.MaxSize}
	err = i.git.Pipe(ctx, pack, nil, "index-pack", "--stdin", "--strict="+strings.Join(harmlessFsckErrors, "=ignore,")+"=ignore")
	if err != nil && pack.N == 0 {
		return c, i.tooLarge("the repository is")
	}
	if err != nil {
		return c, ui.Fail("git refuses the repository's objects: %w", err).Hint("it is damaged, or made to trick git; nothing was imported")
	}
	return c, nil
}

func readListing(stream *bufio.Reader) (c cloned, err error) {
	const maxRefs = 200_000
	form := regexp.MustCompile(`^(?:format (sha1|sha256)|(head|shallow|ref) ([0-9a-f]{40}|[0-9a-f]{64})(?: (refs/(?:heads|tags)/[^\x00- ]+))?)\n$`)
	for len(c.refs)+len(c.shallow) < maxRefs {
		line, err := stream.ReadSlice('\n')
		if string(line) == "\n" || err != nil {
			return c, err
		}
		switch match := form.FindStringSubmatch(string(line)); {
		case match == nil:
			return c, ui.Fail("the repository has a git reference that cannot be imported: %.100q", line)
		case match[1] != "":
			c.format = match[1]
		case match[2] == "shallow":
			c.shallow = append(c.shallow, match[3])
		case match[2] == "head":
			c.head = git.Ref{ID: match[3], Name: match[4]}
			fallthrough
		default:
			c.refs = append(c.refs, git.Ref{ID: match[3], Name: match[4]})
		}
	}
	return c, ui.Fail("the repository has more than the limit of %d branches and tags", maxRefs)
}
