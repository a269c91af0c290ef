package policy

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

const (
	systemFolders = "/etc /boot /bin /sbin /lib /lib32 /lib64 /usr /sys /proc /dev /var/lib /var/db /var/spool /System /Library " +
		"/private/etc /private/var/db"
	// ordinaryFolders lie within systemFolders, but hold projects and what people install.
	ordinaryFolders = "/usr/local /usr/src /usr/home /usr/share/nginx /System/Volumes/Data"
	harmlessDevices = "/dev/null /dev/zero /dev/full /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/fd /dev/pts /dev/random /dev/urandom /proc/self/fd"
	// homeSecrets are below the home folder.
	homeSecrets = `.ssh .aws .config .gnupg .kube .azure .docker/config.json .netrc .npmrc .pypirc .pgpass .my.cnf .git-credentials .vault-token
		.cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .composer/auth.json .terraform.d/credentials.tfrc.json
		.claude/.credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json .qwen/oauth_creds.json .password-store .local/share/keyrings
		Library/Keychains Library/Cookies .mozilla .bash_history .zsh_history .cache/huggingface/token .cache/huggingface/stored_tokens`
	systemSecrets = "/etc/shadow /etc/gshadow /etc/master.passwd /etc/ssl/private /etc/sudoers /run/secrets /var/run/secrets /private/etc/master.passwd"
)

func within(dir, name string) bool {
	rest, found := strings.CutPrefix(name, strings.TrimSuffix(dir, "/"))
	return dir != "" && found && (rest == "" || rest[0] == '/')
}

// withinAny returns the folder of the list that holds name, or "".
func withinAny(list, name string) string {
	for dir := range strings.FieldsSeq(list) {
		if within(dir, name) {
			return dir
		}
	}
	return ""
}

func inFiles(name string) string { return path.Join(".", name) }

func (j *judge) resolvePlaces() {
	j.Dir = j.resolve(j.Dir)
	j.Home = j.resolve(j.Home)
	j.Own = slices.Clone(j.Own)
	for i, dir := range j.Own {
		j.Own[i] = j.resolve(dir)
	}
	if j.Workspace != "" {
		j.Workspace = j.resolve(j.Workspace)
	}
	if within(j.Workspace, j.Home) || j.isSystem(j.Workspace) || among(j.Workspace, temporaryFolders+" /var /opt /srv /mnt /usr/local") {
		j.Workspace = ""
	}
}

// resolve follows links as the kernel does, including a link that leads nowhere.
func (j *judge) resolve(name string) string {
	const maxLinks, maxPath = 40, 4096
	done := "/"
	for parts, links := strings.Split(name, "/"), 0; len(parts) > 0; {
		next := path.Join(done, parts[0])
		parts = parts[1:]
		cost := len(next) + wordCost/4
		if len(next) > maxPath {
			cost = maxWork
		}
		if !j.spend(cost) {
			return "/" + unknown
		}
		target, seen := j.linkTargets[next]
		if !seen && withinAny(harmlessDevices+" /proc/self", next) == "" {
			target, _ = fs.ReadLink(j.Files, inFiles(next))
			j.linkTargets[next] = target
		}
		if target == "" || links == maxLinks {
			done = next
			continue
		}
		parts = append(strings.Split(target, "/"), parts...)
		links++
		if path.IsAbs(target) {
			done = "/"
		}
	}
	return done
}

// absolute makes a path absolute. A ~ or $HOME that no shell has expanded is read as the home folder, since that is what was meant.
func (c call) absolute(word string) string {
	switch head, rest, _ := strings.Cut(word, "/"); {
	case among(head, "~ $HOME ${HOME}"):
		return strings.TrimSuffix(c.Home+"/"+rest, "/")
	case path.IsAbs(word) || strings.HasPrefix(word, unknown):
		return word
	}
	return c.dir + "/" + word
}

// realPath returns the absolute path of a word with all links resolved, or unknown.
func (c call) realPath(word string) string {
	if name := c.absolute(word); isKnown(name) {
		return c.resolve(name)
	}
	return unknown
}

// in returns the same call as if it had changed to each of these folders in turn.
func (c call) in(dirs ...string) call {
	for _, dir := range dirs {
		c.dir = c.realPath(dir)
	}
	return c
}

func (j *judge) isDir(name string) bool {
	info, err := fs.Stat(j.Files, inFiles(name))
	return err == nil && info.IsDir()
}

func (j *judge) exists(name string) bool {
	_, err := fs.Lstat(j.Files, inFiles(name))
	return err == nil
}

// glob returns a path, followed by the paths that it matches as a pattern.
func (j *judge) glob(name string) []string {
	if !strings.ContainsAny(name, "*?[") || !path.IsAbs(name) {
		return []string{name}
	}
	found := []string{""}
	for part := range strings.SplitSeq(name[1:], "/") {
		var next []string
		for _, dir := range found {
			for _, entry := range j.entries(j.resolve(dir), part) {
				next = append(next, dir+"/"+entry)
			}
			if !j.spend(len(dir)) {
				return []string{name}
			}
		}
		found = next
	}
	return append([]string{name}, found...)
}

// entries returns the names in a folder that match a pattern. As in a shell, * does not match hidden files.
func (j *judge) entries(dir, pattern string) (names []string) {
	if !j.spend(pathCost) || !j.isDir(dir) {
		return nil
	}
	if !strings.ContainsAny(pattern, "*?[") {
		if j.exists(path.Join(dir, pattern)) {
			return []string{pattern}
		}
		return nil
	}
	all, _ := fs.ReadDir(j.Files, inFiles(dir))
	for _, entry := range all {
		if !j.spend(wordCost + len(dir) + len(pattern)) {
			return nil
		}
		if fits, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), entry.Name()); fits && (entry.Name()[0] != '.' || pattern[0] == '.') {
			names = append(names, entry.Name())
		}
	}
	return names
}

// fileText returns what a file will hold when the command reads it. An earlier write in the command may not happen, so its text counts
// only if the file could hold nothing else.
func (c call) fileText(word string) (text string, known bool) {
	name := c.realPath(word)
	switch written := c.written[name]; {
	case len(written) == 0:
		return c.readFile(name)
	case len(written) == 1 && written[0] != nil && !c.exists(name):
		return written[0].text, c.spend(len(written[0].text))
	}
	return "", false
}

// recordContent notes what the last write to a file has put there.
func (c call) recordContent(word string, with *stream) {
	if written := c.written[c.realPath(word)]; len(written) > 0 && with != nil && !with.inherited && len(with.files)+len(with.names) == 0 {
		written[len(written)-1] = with
	}
}

func (c call) readFile(name string) (text string, known bool) {
	if info, err := fs.Stat(c.Files, inFiles(name)); err != nil || !info.Mode().IsRegular() || info.Size() > maxText || !c.spend(int(info.Size())) {
		return "", false
	}
	content, err := fs.ReadFile(c.Files, inFiles(name))
	c.Read = append(c.Read, string(content))
	return strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n"), err == nil
}

func (j *judge) inHome(name string) bool { return j.Home != "/" && within(j.Home, name) }

func (j *judge) isSystem(name string) bool {
	return withinAny(systemFolders, name) != "" && withinAny(ordinaryFolders+" /dev/shm", name) == "" && !j.inHome(name)
}

func (j *judge) isOwn(name string) bool {
	return slices.ContainsFunc(j.Own, func(dir string) bool { return within(dir, name) }) && !within(j.Workspace, name) && !j.isZshDump(name)
}

// isZshDump is true for the completions that zsh keeps in ZDOTDIR, which `gate run` has set to its shims' folder.
func (j *judge) isZshDump(name string) bool {
	return strings.HasPrefix(path.Base(name), ".zcompdump") && slices.ContainsFunc(j.Own, func(dir string) bool { return within(dir, name) })
}

func isSecretName(name string) bool {
	base := strings.ToLower(path.Base(name))
	switch extension := path.Ext(base); {
	case containsAny(base, "example sample template .dist defaults .pub") != "" || among(extension, ".js .ts .mjs .md .go .py"):
		return false
	case extension == ".pem":
		return containsAny(base, "key priv") != ""
	}
	return strings.HasPrefix(base, ".env.") || strings.HasPrefix(base, ".env*") || among(path.Ext(base), ".env .key .p12 .pfx") ||
		among(base, "id_rsa id_dsa id_ecdsa id_ed25519 .netrc .pgpass .git-credentials")
}

// holdsSecrets judges by a path's location, not its name. The workspace is exempt, because a project such as an editor's settings may lie
// in such a folder.
func (j *judge) holdsSecrets(name string) bool {
	if within(j.Workspace, name) && !among(path.Base(j.Workspace), ".ssh .aws .gnupg .kube .config") {
		return false
	}
	for secret := range strings.FieldsSeq(homeSecrets) {
		if within(strings.ToLower(path.Join(j.Home, secret)), strings.ToLower(name)) {
			return true
		}
	}
	return withinAny(systemSecrets, name) != "" || j.isOwn(name) || containsAny(name+"/", "/.ssh/ /.aws/ /.gnupg/") != "" ||
		within("/proc", name) && path.Base(name) == "environ" || within("/etc/ssh", name) && strings.HasSuffix(name, "_key")
}

// reads judges a program that shows or copies the content of these files.
func (c call) reads(words ...string) {
	for _, word := range words {
		for _, name := range c.glob(c.absolute(word)) {
			if !c.spend(pathCost + len(name)) {
				return
			}
			resolved := c.resolve(name)
			if isSecretName(name) && !c.isDir(resolved) || isSecretName(resolved) && !c.isDir(resolved) || c.holdsSecrets(path.Clean(name)) ||
				c.holdsSecrets(resolved) {
				c.ask("it reads credentials: %s", path.Clean(name))
			}
		}
	}
}

// readsTrees judges a program that reads these folders recursively.
func (c call) readsTrees(words ...string) {
	c.reads(words...)
	for _, word := range words {
		if name := c.realPath(word); within(name, c.Home) {
			c.ask("it reads all of %s, credentials too", name)
		}
	}
}

// mentions judges the arguments of a program for which it is not known which of them are files.
func (c call) mentions(words ...string) {
	for i, word := range words {
		if !c.spend(len(c.dir)) {
			return
		}
		flag, value, joined := strings.Cut(word, "=")
		if strings.Contains(flag, "env-file") || i > 0 && among(words[i-1], "--env-file --exclude --ignore") || among(flag, "--exclude --ignore") {
			continue
		}
		if joined {
			word = value
		}
		word = strings.TrimPrefix(word, "@")
		if name := c.absolute(word); !strings.ContainsAny(word, " \n") &&
			(!isSecretName(name) || strings.HasPrefix(path.Base(word), ".env") || c.exists(name)) {
			c.reads(word)
		}
	}
}

// effect is what a program does to a path.
type effect int

const (
	// writing follows a link, and removing does not.
	writing effect = iota
	removing
	// replacing writes in the place of a link, and touching leaves the text as it is.
	replacing
	touching
	// emptying removes some of what is in a folder, and altering changes all of it.
	emptying
	altering
)

func (how effect) destroys() bool { return how == removing || how == emptying || how == altering }

func (c call) writes(words ...string) { c.affects(writing, words...) }

func (c call) deletes(words ...string) { c.affects(removing, words...) }

// affects judges an effect on each path that these words may stand for.
func (c call) affects(how effect, words ...string) {
	verb := []string{"writes", "deletes", "writes", "changes", "deletes in", "changes all in"}[how]
	for _, word := range words {
		name := c.absolute(word)
		if !c.spend(len(name)) {
			return
		}
		if known, rest, open := strings.Cut(name, unknown); open {
			if dir := path.Dir(known + "x"); known != "" && c.isSystem(c.resolve(dir)) && !within("/dev", dir) {
				c.block("it %s system files: %s", verb, name)
			} else if how.destroys() || known == "" || strings.Contains(rest, "/..") ||
				!within(c.Workspace, c.resolve(dir)) && withinAny(temporaryFolders, dir) == "" {
				c.askUnsure("what it %s: %s", verb, name)
			}
			continue
		}
		for _, name := range c.glob(name) {
			if !c.spend(pathCost + len(name)) {
				return
			}
			resolved := c.resolve(name)
			if dir, base := path.Split(name); (how == removing || how == replacing) && !among(base, ". ..") && base != "" {
				resolved = path.Join(c.resolve(dir), base)
			}
			if word != "" {
				c.affect(how, verb, resolved)
			}
		}
	}
}

// affect judges an effect on one resolved path.
func (c call) affect(how effect, verb, name string) {
	whole := name
	for among(path.Base(whole), "* ** .* *.* .[!.]* .??*") {
		whole = path.Dir(whole)
	}
	c.Targets = append(c.Targets, name)
	if (how == writing || how == replacing) && withinAny(harmlessDevices, name) == "" {
		c.written[name] = append(c.written[name], nil)
	}
	switch destroys := how.destroys(); {
	case withinAny(harmlessDevices, name) != "" && (how == writing || how == touching):
	case within("/dev/tcp", name) || within("/dev/udp", name):
		c.connects(name)
	case destroys && how != emptying && within(whole, c.Home), destroys && among(whole, "/ /home /Users /root /var /opt /private /Applications"):
		wiped := "the system"
		if whole == c.Home {
			wiped = "your home folder"
		}
		c.block("it %s %s, which wipes %s", verb, name, wiped)
	case c.isSystem(name) && within("/dev", name):
		c.block("it %s the device %s", verb, name)
	case c.isSystem(name):
		c.block("it %s system files: %s", verb, name)
	case c.isOwn(name):
		c.block("it %s agentbox's own files, which could turn the gate off: %s", verb, name)
	case c.holdsSecrets(name):
		c.ask("it %s %s, where credentials are kept", verb, name)
	case how == removing && name == c.Workspace, destroys && name == c.Workspace+"/.git", destroys && within(c.Workspace+"/.git/objects", name),
		destroys && (whole == c.Workspace+"/.git/refs" || whole == c.Workspace+"/.git/refs/heads"):
		c.ask("it %s %s, and with that the repository's history", verb, name)
	case within(c.Workspace, name), c.isScratch(name), c.isCached(name):
	case !destroys && (c.temporary(name) != "" || among(name, temporaryFolders) || c.isInstalled(name)):
	default:
		c.ask("it %s %s, outside the workspace", verb, name)
	}
}
