package preset

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
)

// manifest is what is read of package.json and composer.json.
type manifest struct {
	Scripts        struct{ Dev, Start json.RawMessage }
	PackageManager string
}

func readManifest(dir, name string) (m manifest) {
	text, _ := textfile.Read(filepath.Join(dir, name))
	_ = json.Unmarshal([]byte(text), &m) // the package manager explains a broken one
	return m
}

func (p Project) has(name string) bool { return disk.Exists(filepath.Join(p.Dirs[0], name)) }

// nodeManager returns npm, pnpm or yarn. It also looks above the current folder, where a monorepo has its lock file.
func (p Project) nodeManager() string {
	for _, dir := range p.Dirs {
		if name, _, _ := strings.Cut(readManifest(dir, "package.json").PackageManager, "@"); name == "pnpm" || name == "yarn" {
			return name
		}
		for _, marker := range []struct{ file, manager string }{
			{"package-lock.json", "npm"}, {"pnpm-lock.yaml", "pnpm"}, {"pnpm-workspace.yaml", "pnpm"}, {"yarn.lock", "yarn"},
		} {
			if disk.Exists(filepath.Join(dir, marker.file)) {
				return marker.manager
			}
		}
	}
	return "npm"
}

// Installs returns the shell commands that install the project's dependencies, for the toolchain that the box has.
func (p Project) Installs(toolchain string) (commands []string) {
	const venv = "python3 -m venv .venv && . .venv/bin/activate && "
	switch {
	case toolchain == "php" && p.has("composer.json"):
		commands = []string{"composer install --no-interaction"}
	case toolchain == "ruby" && p.has("Gemfile"):
		commands = []string{"bundle install"}
	case toolchain == "python" && p.has("requirements.txt"):
		commands = []string{venv + "pip install -r requirements.txt"}
	case toolchain == "python" && (p.has("pyproject.toml") || p.has("setup.py")):
		commands = []string{venv + "pip install -e ."}
	case toolchain == "go" && p.has("go.mod"):
		commands = []string{"go mod download"}
	case toolchain == "rust" && p.has("Cargo.toml"):
		commands = []string{"cargo fetch"}
	}
	if p.has("package.json") { // every box has Node
		install := p.nodeManager() + " install"
		if p.Untrusted && install == "npm install" {
			install += " --no-save"
		}
		commands = append(commands, install)
	}
	return commands
}

// DevCommand returns the project's dev script, or nil.
func (p Project) DevCommand() []string {
	switch node := readManifest(p.Dirs[0], "package.json").Scripts; {
	case readManifest(p.Dirs[0], "composer.json").Scripts.Dev != nil:
		return []string{"composer", "run-script", "--timeout=0", "dev"}
	case node.Dev != nil:
		return []string{p.nodeManager(), "run", "dev"}
	case node.Start != nil:
		return []string{p.nodeManager(), "run", "start"}
	}
	return nil
}

// dependencyFolders maps a manifest to the folder beside it that an install or build fills.
var dependencyFolders = map[string]string{
	"package.json": "node_modules", "composer.json": "vendor", "Gemfile": "vendor/bundle", "Cargo.toml": "target",
	"requirements.txt": ".venv", "pyproject.toml": ".venv", "setup.py": ".venv",
}

// Manifests lists the files that DependencyFolders goes by.
func Manifests() []string { return slices.Sorted(maps.Keys(dependencyFolders)) }

// DependencyFolders returns the dependency folder of each manifest: the first manifest's, and then the others from the
// outermost in. The number is limited to what an engine mounts quickly.
func DependencyFolders(manifests []string) (folders []string) {
	const maxFolders = 64
	if len(manifests) > 1 {
		slices.SortStableFunc(manifests[1:], func(a, b string) int { return cmp.Compare(strings.Count(a, "/"), strings.Count(b, "/")) })
	}
	for _, manifest := range manifests {
		folder := path.Join(path.Dir(manifest), dependencyFolders[path.Base(manifest)])
		nested := slices.ContainsFunc(folders, func(other string) bool {
			return strings.HasPrefix(folder+"/", other+"/") || strings.HasPrefix(other, folder+"/")
		})
		if len(folders) < maxFolders && !nested {
			folders = append(folders, folder)
		}
	}
	return folders
}

// Activation is a script that puts what the toolchain's install has made on PATH.
func Activation(toolchain string) string {
	if toolchain == "python" {
		return `export PATH=$PWD/.venv/bin:$PATH`
	}
	return ""
}
