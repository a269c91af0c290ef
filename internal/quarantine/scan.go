package quarantine

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agentbox/internal/hazard"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
)

// Finding is something that deserves a look. Most have an innocent reason, and a repository without any can still be hostile.
type Finding struct {
	Kind        string `json:"kind"`
	Path        string `json:"path"`
	Line        int    `json:"line,omitempty"`
	Detail      string `json:"detail"`
	Quarantined bool   `json:"quarantined"`
}

// The kinds of finding, beside those of the hazard package.
const (
	installScript = "install-script"
	editorTask    = "editor-task"
	gitHook       = "hook"
	encoded       = "encoded"
	invisible     = "invisible"
	download      = "download"
	credential    = "credentials"
	gitSetting    = "git"
	unread        = "unread"
)

// Section is a kind of finding, with its heading.
type Section struct{ Kind, Heading string }

// Sections are in the report's order.
var Sections = []Section{
	{editorTask, "editor tasks that run when the folder opens"},
	{installScript, "install scripts, and what changes where packages come from"},
	{encoded, "encoded or hidden code"},
	{invisible, "invisible characters"},
	{download, "downloads that are run"},
	{credential, "mentions of credentials"},
	{hazard.LinkOut, "links that can lead out of the tree"},
	{gitHook, "git hooks, which do not run on your machine"},
	{hazard.NestedRepository, "nested repositories"},
	{hazard.AgentConfig, "agent configuration"},
	{hazard.EditorConfig, "editor configuration"},
	{hazard.ShellConfig, "shell configuration"},
	{hazard.ContainerConfig, "container set-ups, which are never used"},
	{gitSetting, "submodules and filters, which are not fetched or run"},
	{unread, "not scanned in full"},
}

const (
	maxFindings = 1000
	maxRead     = 16 << 20
	maxDetail   = 200
)

// inspector collects the findings of one file after another.
type inspector struct {
	file
	buffer   bytes.Buffer
	findings []Finding
}

func (s *inspector) note(kind string, line int, detail string) {
	s.findings = append(s.findings, Finding{Kind: kind, Path: s.path, Line: line, Detail: ui.Cut(detail, maxDetail)})
}

// scan reads a checkout that nothing has run in yet.
func scan(ctx context.Context, root string, files []file) []Finding {
	var workers sync.WaitGroup
	inspectors := make([]inspector, runtime.NumCPU())
	for n := range inspectors {
		workers.Go(func() {
			for at := n; at < len(files) && ctx.Err() == nil; at += len(inspectors) {
				inspectors[n].file = files[at]
				inspectors[n].inspect(filepath.Join(root, files[at].path))
			}
		})
	}
	workers.Wait()
	var findings []Finding
	for n := range inspectors {
		findings = append(findings, inspectors[n].findings...)
	}
	return findings
}

func (s *inspector) inspect(onDisk string) {
	if at, name := findInvisible([]byte(s.path)); at >= 0 {
		s.note(invisible, 0, "its name has "+name)
	}
	switch s.mode {
	case submoduleMode:
		s.note(gitSetting, 0, "a submodule")
		return
	case linkMode:
		if target, err := os.Readlink(onDisk); err == nil && hazard.MayLeadOut("", s.path, target) {
			s.note(hazard.LinkOut, 0, "to "+target)
		}
		return
	}
	s.buffer.Reset()
	file, err := os.OpenFile(onDisk, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err == nil {
		_, err = s.buffer.ReadFrom(io.LimitReader(file, maxRead))
		_ = file.Close()
	}
	text := bytes.TrimPrefix(s.buffer.Bytes(), []byte("\ufeff"))
	if bytes.HasPrefix(text, []byte{0xff, 0xfe}) || bytes.HasPrefix(text, []byte{0xfe, 0xff}) {
		text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	name := hazard.Fold(path.Base(s.path))
	s.inspectSettings(name, text)
	// A script is scanned even if it looks binary, because an interpreter accepts a NUL in a comment.
	if binary := bytes.IndexByte(text[:min(len(text), 8000)], 0) >= 0; binary && !slices.Contains(scriptEndings, path.Ext(name)) {
		return
	}
	if err != nil {
		s.note(unread, 0, err.Error())
	} else if s.size > maxRead {
		s.note(unread, 0, "only its first "+ui.Size(maxRead)+" were read")
	}
	s.inspectText(name, text)
}

// mergeFindings adds a finding for each quarantined file that has none of its kind yet. It sorts the findings, and keeps up to
// maxFindings of each kind.
func mergeFindings(findings []Finding, held []tripwire.Held) (kept []Finding, omitted int) {
	type key struct{ kind, path string }
	found, moved := map[key]bool{}, map[string]bool{}
	for _, finding := range findings {
		found[key{finding.Kind, finding.Path}] = true
	}
	rank := func(kind string) int {
		return slices.IndexFunc(Sections, func(s Section) bool { return s.Kind == kind })
	}
	for _, one := range held {
		moved[one.Path] = true
		if rank(one.Kind) < 0 {
			findings = append(findings, Finding{Kind: unread, Path: one.Path, Detail: one.What()})
		} else if !found[key{one.Kind, one.Path}] {
			findings = append(findings, Finding{Kind: one.Kind, Path: one.Path, Detail: one.What()})
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(rank(a.Kind)-rank(b.Kind), strings.Count(a.Path, "/")-strings.Count(b.Path, "/"), strings.Compare(a.Path, b.Path))
	})
	kept, counts := []Finding{}, map[string]int{}
	for _, finding := range findings {
		counts[finding.Kind]++
		if counts[finding.Kind] <= maxFindings {
			finding.Quarantined = moved[finding.Path]
			kept = append(kept, finding)
		}
	}
	return kept, len(findings) - len(kept)
}
