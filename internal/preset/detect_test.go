package preset

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDetect(t *testing.T) {
	for files, want := range map[string]string{
		"README":                             "",
		"package.json package-lock.json":     "npm ci",
		"package.json pnpm-lock.yaml":        "pnpm install --frozen-lockfile",
		"package.json yarn.lock .yarnrc.yml": "yarn install --immutable",
		"go.mod Cargo.toml package.json":     "--preset go,rust; go mod download; cargo fetch; npm install --no-package-lock",
		"requirements.txt pyproject.toml":    "--preset python; python3 -m venv .venv; .venv/bin/pip install -r requirements.txt",
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(files) {
			if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		found := Project{Dirs: []string{dir}}.Detect()
		if got := strings.Join(slices.Concat(found.Flags, found.Commands), "; "); got != want {
			t.Errorf("%s: got %q", files, got)
		}
	}
}
