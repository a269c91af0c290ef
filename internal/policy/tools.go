package policy

import (
	"path"
	"slices"
	"strings"
)

func (c call) packages() {
	a := parse(c.args(), "--prefix -C --cwd --dir --directory --filter -F -w --workspace --registry --manifest-path -p --package -pl -f "+
		"--tag --access --otp --loglevel --userconfig")
	name := c.name()
	if name == "pnpm" && a.has("-w") { // for pnpm, -w takes no value
		a = parse(c.args(), "-C --dir --filter -F")
	}
	if strings.HasPrefix(a.operand(0), "+") || name == "yarn" && a.operand(0) == "npm" {
		a.operands = a.after(1)
	} else if name == "yarn" && a.operand(0) == "workspace" {
		a.operands = a.after(2)
	}
	verb, goals := a.operand(0), a.first(1)
	switch scripted := among(name, "npm pnpm yarn bun composer"); {
	case among(verb, "exec x dlx") || verb == "run" && among(name, "uv poetry pdm hatch pipenv pipx conda"):
		c.runFromPackage(c.words[slices.Index(c.words, verb)+1:])
		return
	case among(name, "make just mvn mvnw gradle gradlew sbt"):
		goals = a.operands
	case scripted && among(verb, "run run-script") || among(verb, "nuget trunk pub workspaces"):
		goals = a.first(3)[1:]
	}
	for _, goal := range goals {
		c.packageGoal(goal, a)
	}
	switch {
	case among(name, "np semantic-release release-it") && !a.has("--dry-run"):
		c.ask("it publishes a package")
	case among(verb, "owner access dist-tag token login adduser signin") && !among(a.operand(1), "ls"):
		c.ask("it changes an account or a package on the registry: %s %s", name, verb)
	case among(name, "yarn pnpm bun") && among(verb, "prisma vercel netlify wrangler firebase changeset lerna rimraf knex drizzle-kit"):
		c.runs(c.words[slices.Index(c.words, verb):]...)
	}
	if anyAmong(a.first(2), "install i add ci sync update download wheel") && !among(verb, "run test") {
		c.sources()
	}
	c.mentions(a.operands...)
}

// packageGoal judges a package manager's verb, script or build target by its name.
func (c call) packageGoal(goal string, a arguments) {
	name := c.name()
	parts := strings.FieldsFunc(strings.ToLower(goal), func(r rune) bool { return strings.ContainsRune(":-_.", r) })
	releases := anyAmong(parts, "publish unpublish deploy push upload yank deprecate release") &&
		!anyAmong(parts, "build test check lint dry notes local prepare") ||
		strings.HasPrefix(goal, "publish") && strings.HasPrefix(name, "gradle") && !strings.Contains(goal, "Local") ||
		name == "npm" && among(goal, "pub publ publi publis")
	// For dotnet, publish only builds a folder. For make, just and mix, release is a kind of build.
	builds := name == "dotnet" && goal == "publish" || goal == "release" && among(name, "make just mix")
	if releases && !builds && !a.has("--dry-run --snapshot") && !strings.Contains(goal, "=") {
		c.ask("it publishes or deploys: %s %s", name, goal)
	} else if anyAmong(parts, "db ecto") && anyAmong(parts, "migrate reset drop seed push rollback") {
		c.ask("it writes to a database: %s %s", name, goal)
	}
}

// sources judges the addresses that an install is told to use.
func (c call) sources() {
	for _, word := range c.args() {
		if at := strings.Index(word, "://"); at > 0 {
			c.gitRemote(strings.TrimPrefix(word[strings.LastIndexAny(word[:at], "=@ ")+1:], "git+"))
		}
	}
}

func (c call) systemPackages() {
	a := parse(c.args(), "")
	removeOptions := map[string]string{"pacman": "-R", "dpkg": "-r -P --remove --purge", "rpm": "-e"}
	removes := anyAmong(a.first(1), "remove purge autoremove erase del uninstall rm dist-upgrade full-upgrade") || a.has(removeOptions[c.name()])
	if removes {
		c.ask("it removes software from this machine")
	}
}

func (c call) containers() {
	a := parseLeading(c.args(), "-H --host --context -f --file -p --project-name --profile --env-file --config --log-level")
	if a.has("-H --host --context") {
		c.askUnsure("which machine %s works on", c.name())
	}
	if among(a.operand(0), "compose container image buildx") {
		a = parseLeading(a.after(1), "-f --file -p --project-name --profile --env-file")
	}
	verb := a.operand(0)
	rest := parse(a.after(1), "")
	switch {
	case among(verb, "push login copy delete") || rest.has("--push") || verb == "manifest" && a.operand(1) == "push":
		c.ask("it publishes an image, or logs in to a registry")
	case verb == "prune" || a.operand(1) == "prune" || verb == "system" && a.operand(1) == "reset", verb == "volume" && among(a.operand(1), "rm remove"),
		verb == "down" && rest.has("-v --volumes"):
		c.ask("it deletes the engine's data, outside the workspace")
	case among(verb, "run create exec"):
		c.container(a.after(1))
	case verb == "pull":
		if registry, _, named := strings.Cut(last(rest.operands), "/"); named && strings.Contains(registry, ".") && registry != "docker.io" {
			c.contacts(registry, false)
		}
	}
}

func (c call) container(args []string) {
	a := parseLeading(args, `-v --volume --mount -e --env --env-file -p --publish -w --workdir -u --user --name --network --net
		--entrypoint --platform -l --label -m --memory
		--cpus --pid --cap-add --device --restart --add-host -h --hostname --security-opt --gpus --pull --shm-size`)
	if a.has("--privileged --device") || a.value("--pid") == "host" {
		c.ask("it gives a container control of this machine")
	}
	for _, mount := range a.values("-v --volume --mount") {
		source, _, _ := strings.Cut(mount, ":")
		for field := range strings.SplitSeq(mount, ",") {
			if key, value, _ := strings.Cut(field, "="); among(key, "source src") {
				source = value
			}
		}
		if dir := c.realPath(source); !within(c.Workspace, dir) && c.temporary(dir) == "" && strings.ContainsAny(source, "/~"+unknown) {
			c.ask("it gives a container %s, outside the workspace", source)
		}
	}
	// A container's files are its own, but a write to a database in it still needs approval.
	const clients = "psql mysql mariadb redis-cli mongosh dropdb"
	if command := a.after(1); len(command) > 0 &&
		(among(command[0], clients) || among(path.Base(command[0]), "sh bash") && containsAny(last(command), clients) != "") {
		c.runs(command...)
	}
}

func (c call) cloud() {
	const reads = `get list ls describe show logs log status version plan preview validate fmt init output diff top explain lint template help
		whoami info view history search synth build dev api-resources cluster-info current-context get-contexts can-i providers graph tail inspect
		wait du stat cat kustomize dependency repo`
	const writes = `delete destroy apply create rm rb mb remove deploy up update upgrade install uninstall set put push sync cp mv exec scale
		patch edit replace drain restart undo rollback import taint run start stop terminate reset publish add unset ssh`
	a := parse(c.args(), "-n --namespace --context --kubeconfig --profile --region --project -o --output -f -l -a --app -g --query")
	words := a.first(4)
	parts := strings.FieldsFunc(strings.ToLower(strings.Join(words, " ")), func(r rune) bool { return strings.ContainsRune(" -:/", r) })
	verb := firstAmong(parts, reads+" "+writes)
	switch {
	case verb != "list" && verb != "ls" && anyAmong(parts, "secret secrets token password credentials") || a.has("--with-decryption --raw") ||
		c.name() == "aws" && a.operand(0) == "configure" && a.operand(1) == "get" || c.name() == "heroku" && slices.Contains(parts, "config"):
		c.ask("it reads or changes credentials: %s", brief(c.name()+" "+strings.Join(words, " ")))
	case len(words) == 0 && c.name() != "vercel", among(verb, reads), anyAmong(a.first(2), "current-context cluster-info api-resources can-i"):
	default:
		c.ask("it may change a cloud service or a cluster: %s", brief(c.name()+" "+strings.Join(words, " ")))
	}
}

func (c call) keyring() {
	a := parse(c.args(), "-f")
	switch name := c.name(); {
	case strings.HasPrefix(name, "gpg"):
		if a.has("-d --decrypt --export-secret-keys --export-secret-key --export-secret-subkeys --delete-secret-keys --delete-secret-key") {
			c.ask("it reads credentials: your private key, or what it protects")
		}
	case name == "ssh-add" && a.has("-l -L"), name == "ssh-keygen" && (a.has("-l -F -Y") || a.has("-f") && !c.holdsSecrets(c.realPath(a.value("-f")))):
	default:
		c.ask("it reads or changes credentials, through %s", name)
	}
}

func (c call) agentbox() {
	switch a := parse(c.args(), ""); {
	case a.operand(0) == "gate" && among(a.operand(1), "off approve setup"):
		c.block("it turns off security: only the user may run agentbox gate %s", a.operand(1))
	case a.operand(0) == "net" && a.operand(1) == "allow":
		c.ask("it adds to an allowlist")
	}
}
