package hazard

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
)

func TestScan(t *testing.T) {
	dir := disk.Real(t.TempDir())
	for name, content := range map[string]string{
		"main.go": "", ".envrc": "", "web/.vscode/tasks.json": "", "node_modules/a/.envrc": "", "covered/.envrc": "",
		"hooks/pre-commit": "", "nested/.git/config": "", "bare/HEAD": "", "bare/objects/pack": "",
		".gitattributes": "*.bin filter=lfs diff=lfs", "web/.gitattributes": "*.c filter=custom",
	} {
		if err := disk.Write(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, target := range map[string]string{"link-in": "main.go", "link-out": "../elsewhere"} {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	scan := Scan{Dir: dir, Since: time.Now().Add(-time.Hour), Skip: []string{"covered"}, HooksDir: "hooks"}
	got := lists.Map(scan.Run(), func(f Finding) string { return f.Path })
	want := []string{".envrc", "bare", "hooks/pre-commit", "link-out", "nested/.git", "web/.gitattributes", "web/.vscode/tasks.json"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	scan.Since = time.Now().Add(time.Hour)
	if findings := scan.Run(); len(findings) > 0 {
		t.Errorf("files from before the session were reported: %v", findings)
	}
}

func TestKindOfPath(t *testing.T) {
	for name, want := range map[string]string{
		"src/main.go": "", ".github/workflows/ci.yml": "", "hooks/a": "",
		"docs/CLAUDE.md": AgentConfig, ".GitHub/hooks/a": AgentConfig, "a.code-workspace": EditorConfig,
		".vs\u200ccode/a": EditorConfig, ".vscode/.envrc": EditorConfig, ".vscode/a/.git/config": NestedRepository,
	} {
		if got := KindOfPath(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestMayLeadOut(t *testing.T) {
	for _, c := range []struct {
		name, target string
		want         bool
	}{
		{"a/link", "../b", false},
		{"a/link", "/root/b", false},
		{"a/link", "../../b", true},
		{"a/link", "b/../c", true},
		{"a/link", "/root/../b", true},
		{"a/link", "/rooted/b", true},
		{"link", ".GIT/config", true},
		{".github", "docs", true},
	} {
		if got := MayLeadOut("/root", c.name, c.target); got != c.want {
			t.Errorf("%s -> %s: got %v", c.name, c.target, got)
		}
	}
}
