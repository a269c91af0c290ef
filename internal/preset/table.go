// Package preset knows the toolchains: which one a command or project needs, at which version, and its image.
package preset

import (
	"regexp"
	"slices"
	"strings"

	"agentbox/internal/ui"
)

// toolchain is one row of the table.
type toolchain struct {
	name string
	// commands are its programs, and markers the files of a project that uses it.
	commands, markers []string
	// versionCommand makes the host's tool print its version. outsideProject is true if that command must not run in the project,
	// whose files could name a program to run or download instead.
	versionCommand []string
	outsideProject bool
	// pins are the project's files that name a version, the most binding first.
	pins []pin
	// parts is how many numbers of a version choose an image.
	parts int
	// image has %s for the version, and additions are Dockerfile lines to put on it.
	image, additions string
	// packages are Debian's, for when no version is wanted or its image cannot be had.
	packages string
}

// pin finds a version by a pattern's group.
type pin struct{ file, pattern string }

const number = `(\d+(?:\.\d+)*)`

func versionFile(file string) pin { return pin{file, `(?m)^\s*(?:v|ruby-)?` + number} }

func asdf(tool string) pin { return pin{".tool-versions", `(?m)^\s*` + tool + `\s+v?` + number} }

// table is in the order in which a project's files are tried: many PHP, Python and Ruby projects also have a package.json.
var table = []toolchain{
	{
		name: "php", commands: strings.Fields("php composer"), markers: []string{"composer.json"},
		versionCommand: []string{"php", "-r", "echo PHP_VERSION;"}, parts: 2,
		pins:  []pin{versionFile(".php-version"), asdf("php"), {"composer.json", `"php"\s*:\s*"[\s^~>=v]*` + number}},
		image: "docker.io/library/php:%s-cli",
		additions: "COPY --from=docker.io/library/composer:2 /usr/bin/composer /usr/local/bin/composer\n" +
			aptInstall("git libicu-dev libzip-dev unzip") + "RUN docker-php-ext-install bcmath intl pcntl pdo_mysql zip\n",
		packages: "composer php-cli php-bcmath php-curl php-intl php-mbstring php-mysql php-sqlite3 php-xml php-zip unzip",
	},
	{
		name: "ruby", commands: strings.Fields("ruby bundle bundler gem rake rails"), markers: []string{"Gemfile"},
		versionCommand: []string{"ruby", "--version"}, parts: 2,
		pins:  []pin{versionFile(".ruby-version"), asdf("ruby"), {"Gemfile", `(?m)^\s*ruby\s+["'][\s~>=]*` + number}},
		image: "docker.io/library/ruby:%s", packages: "build-essential ruby ruby-bundler ruby-dev",
	},
	{
		name: "python", commands: strings.Fields("python python3 pip pip3 pytest"),
		markers:        strings.Fields("pyproject.toml requirements.txt setup.py Pipfile"),
		versionCommand: []string{"python3", "--version"}, parts: 2,
		pins:  []pin{versionFile(".python-version"), asdf("python"), {"pyproject.toml", `requires-python\s*=\s*["'][\s^~>=]*` + number}},
		image: "docker.io/library/python:%s", packages: "python-is-python3 python3 python3-pip python3-venv",
	},
	{
		name: "go", commands: strings.Fields("go gofmt"), markers: []string{"go.mod", "go.work"},
		versionCommand: []string{"go", "version"}, outsideProject: true, parts: 2,
		pins:  []pin{asdf("golang"), {"go.mod", `(?m)^toolchain\s+go` + number}, {"go.mod", `(?m)^go\s+` + number}},
		image: "docker.io/library/golang:%s", packages: "golang-go",
	},
	{
		name: "rust", commands: strings.Fields("cargo rustc"), markers: []string{"Cargo.toml"},
		versionCommand: []string{"rustc", "--version"}, outsideProject: true, parts: 2,
		pins: []pin{
			{"rust-toolchain.toml", `channel\s*=\s*["']` + number}, versionFile("rust-toolchain"), asdf("rust"),
			{"Cargo.toml", `rust-version\s*=\s*["']` + number},
		},
		image: "docker.io/library/rust:%s", packages: "build-essential cargo",
	},
	{
		name: "node", commands: strings.Fields("node npm npx pnpm yarn corepack"), markers: []string{"package.json"},
		versionCommand: []string{"node", "--version"}, parts: 1,
		pins: []pin{
			versionFile(".nvmrc"), versionFile(".node-version"), asdf("nodejs"),
			{"package.json", `"engines"\s*:\s*\{[^}]*"node"\s*:\s*"[\s^~>=v]*` + number},
		},
		image: "docker.io/library/node:%s",
	},
}

func aptInstall(packages string) string {
	return "RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends " + packages +
		" && rm -rf /var/lib/apt/lists/*\n"
}

// AptLines returns the Dockerfile lines that install the user's choice of Debian packages.
func AptLines(packages []string) (string, error) {
	if len(packages) == 0 {
		return "", nil
	}
	for _, name := range packages {
		if len(name) > 200 || !regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[A-Za-z0-9.+:~-]+)?$`).MatchString(name) {
			return "", ui.Usage("--apt: %.80q is not a package's name", name).Hint("give one for each --apt, such as libpq-dev")
		}
	}
	return aptInstall(strings.Join(slices.Sorted(slices.Values(packages)), " ")), nil
}

// Names lists the toolchains.
func Names() (names []string) {
	for _, row := range table {
		names = append(names, row.name)
	}
	return names
}
