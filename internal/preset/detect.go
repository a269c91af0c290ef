package preset

import "strings"

// Detected is what a project's boxes need, by the files at its root.
type Detected struct {
	// Flags give a box the toolchains that the built-in image lacks.
	Flags []string
	// Commands install the dependencies without changing a lock file.
	Commands []string
}

// installers has the ways to install each toolchain's dependencies. The first whose file the project has is the one to use.
var installers = []struct{ toolchain, file, command string }{
	{"php", "composer.json", "composer install --no-interaction"},
	{"ruby", "Gemfile", "bundle config set --local path vendor/bundle && bundle install"},
	{"python", "uv.lock", "python3 -m venv .venv && .venv/bin/pip install uv && .venv/bin/uv sync --frozen --inexact"},
	{"python", "requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"},
	{"python", "pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install -e ."},
	{"python", "setup.py", "python3 -m venv .venv && .venv/bin/pip install -e ."},
	{"go", "go.mod", "go mod download"},
	{"rust", "Cargo.toml", "cargo fetch"},
}

// Detect finds the project's toolchains and package managers.
func (p Project) Detect() (found Detected) {
	var toolchains []string
	for _, row := range installers {
		if p.has(row.file) && (len(toolchains) == 0 || toolchains[len(toolchains)-1] != row.toolchain) {
			toolchains = append(toolchains, row.toolchain)
			found.Commands = append(found.Commands, strings.Split(row.command, " && ")...)
		}
	}
	if len(toolchains) > 0 {
		found.Flags = []string{"--preset " + strings.Join(toolchains, ",")}
	}
	if p.has("package.json") {
		found.Commands = append(found.Commands, p.nodeInstall())
	}
	return found
}

func (p Project) nodeInstall() string {
	switch manager := p.nodeManager(); {
	case p.has("bun.lock") || p.has("bun.lockb"):
		return "npx --yes bun install --frozen-lockfile"
	case manager == "npm" && (p.has("package-lock.json") || p.has("npm-shrinkwrap.json")):
		return "npm ci"
	case manager == "npm":
		return "npm install --no-package-lock"
	case manager == "yarn" && p.has(".yarnrc.yml"):
		return "yarn install --immutable"
	case p.has("yarn.lock") || p.has("pnpm-lock.yaml"):
		return manager + " install --frozen-lockfile"
	default:
		return manager + " install"
	}
}
