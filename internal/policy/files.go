package policy

import (
	"path"
	"slices"
	"strings"
)

// valuedOptions lists the options that take a value, for the programs that remove, write and show judge.
var valuedOptions = map[string]string{
	"shred":    "-n -s --iterations --size",
	"truncate": "-s --size -r --reference", "touch": "-d -t -r --date --reference", "mkdir": "-m --mode",
	"sort": "-o --output", "base64": "-o", "uniq": "-f -s -w",
}

func (c call) remove() {
	a := parse(c.args(), valuedOptions[c.name()])
	c.deletes(a.operands...)
	if c.name() == "shred" {
		c.writes(a.operands...)
	}
}

func (c call) copy() {
	valued := "-t --target-directory -S --suffix"
	if c.name() == "install" {
		valued += " -m --mode -o --owner -g --group"
	}
	a := parse(c.args(), valued)
	sources, target := a.operands, a.value("-t --target-directory")
	switch {
	case c.name() == "install" && a.has("-d --directory"):
		c.writes(sources...)
		return
	case target == "" && len(sources) > 1:
		sources, target = sources[:len(sources)-1], last(sources)
	case target == "":
		target = "."
	}
	switch {
	case c.name() == "mv":
		c.deletes(sources...)
		c.reads(slices.DeleteFunc(slices.Clone(sources), func(string) bool { return isSecretName(target) })...)
	case c.name() != "ln" || !a.has("-s --symbolic"):
		c.readsTrees(slices.DeleteFunc(slices.Clone(sources), func(source string) bool {
			return isSecretName(target) && within(c.Workspace, c.realPath(source)) && within(c.Workspace, c.realPath(target))
		})...)
	}
	how := replacing
	if c.name() == "cp" || c.name() == "ditto" {
		how = writing
	}
	onto := a.has("-T --no-target-directory") || c.name() == "ln" && a.has("-n -h --no-dereference") && c.isLink(target)
	for i, made := range c.destinations(target, sources, onto) {
		c.affects(how, made)
		if c.name() == "ln" && a.has("-s --symbolic") {
			c.recordLink(made, sources[i], a.has("-r --relative"))
		}
	}
}

// destinations returns the path to which each source is copied. If target is a folder, they go into it, unless onto is true.
func (c call) destinations(target string, sources []string, onto bool) (names []string) {
	into := !onto && c.isDir(c.realPath(target))
	for _, source := range sources {
		if !c.spend(len(target)) {
			break
		}
		if into {
			names = append(names, target+"/"+strings.NewReplacer("..", ".", "*", someFile).Replace(path.Base(source)))
		} else {
			names = append(names, target)
		}
	}
	return names
}

// entryPath resolves the links in a path's folder, but not a link at its end.
func (c call) entryPath(word string) string {
	dir, base := path.Split(c.absolute(word))
	return path.Join(c.resolve(dir), base)
}

func (c call) isLink(word string) bool { return c.entryPath(word) != c.realPath(word) }

// recordLink makes the rest of the command line follow a link that the line creates. A link that replaces another may lead to either
// target.
func (c call) recordLink(word, target string, relative bool) {
	if relative {
		target = c.absolute(target)
	}
	if !isKnown(target) || c.isLink(word) && !within(c.Workspace, c.realPath(word)) {
		target = "/" + unknown
	}
	c.linkTargets[c.entryPath(word)] = target
}

func (c call) write() {
	for _, word := range parse(c.args(), valuedOptions[c.name()]).operands {
		if c.name() == "touch" {
			c.affects(touching, word)
		} else if c.name() != "mkdir" || !c.isDir(c.realPath(word)) {
			c.writes(word)
		}
		if c.name() == "tee" {
			c.recordContent(word, c.input)
		}
	}
}

func (c call) changeMode() {
	a := parse(c.args(), "")
	targets := a.operands
	// The first operand is the mode, unless a mode such as -x has been taken for an option.
	if len(targets) > 1 && !strings.Contains(targets[0], "/") {
		targets = targets[1:]
	}
	if a.has("-R --recursive") {
		c.affects(altering, targets...)
	} else {
		c.affects(touching, targets...)
	}
}

func (c call) dd() {
	for _, word := range c.args() {
		if name, value, _ := strings.Cut(word, "="); name == "of" {
			c.writes(value)
		} else if name == "if" {
			c.reads(value)
		}
	}
}

func findRoots(args []string) (roots []string) {
	for _, word := range args {
		switch {
		case among(word, "-H -L -P -E -x -s --") && len(roots) == 0:
		case strings.HasPrefix(word, "-") || word == "(" || word == "!":
			return roots
		default:
			roots = append(roots, word)
		}
	}
	return roots
}

func (c call) findFiles() {
	args := c.args()
	roots := findRoots(args)
	if len(roots) == 0 {
		roots = []string{"."}
	}
	found := someFile
	at := slices.IndexFunc(args, func(word string) bool { return among(word, "-name -iname") })
	if at >= 0 && at+1 < len(args) && isSecretName(args[at+1]) {
		found = args[at+1]
	}
	narrowed := slices.ContainsFunc(args, func(word string) bool {
		return containsAny(word, "name -path regex time -newer -size -empty min") != "" && word != "-mindepth"
	})
	for i := 0; i < len(args) && c.spend(len(args)); i++ {
		switch word := args[i]; {
		case word == "-delete" && anyAmong(args, "-L -follow"):
			c.askUnsure("what find deletes, because it follows links")
			fallthrough
		case word == "-delete":
			c.affects(emptying, roots...)
			for _, root := range roots {
				if !narrowed {
					c.deletes(root)
				}
			}
		case among(word, "-fprint -fprint0 -fprintf -fls") && i+1 < len(args):
			c.writes(args[i+1])
		case among(word, "-exec -execdir -ok -okdir"):
			end := i + 1
			for end < len(args) && !among(args[end], `; \; +`) {
				end++
			}
			if !narrowed {
				found = "*"
			}
			c.forFound(roots, found, args[i+1:end])
			i = end
		}
	}
}

// forFound judges a command in which {} is a file below one of the roots.
func (c call) forFound(roots []string, found string, command []string) {
	for _, root := range roots {
		if !c.spend(size(command)) {
			return
		}
		c.runs(c.replaced(command, "{}", root+"/"+found)...)
		if len(command) > 0 && among(path.Base(command[0]), "cat grep cp tar head tail") {
			c.readsTrees(root)
		}
	}
}

func (c call) replaced(words []string, old, replacement string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		words[i] = c.replace(word, old, replacement)
	}
	return words
}

func (c call) fd() {
	if at := slices.IndexFunc(c.words, func(word string) bool { return among(word, "-x -X --exec --exec-batch") }); at >= 0 {
		roots := parse(c.words[1:at], "-e --extension -t --type -E --exclude -d --max-depth").after(1)
		c.forFound(append(roots, "."), someFile, append(slices.Clone(c.words[at+1:]), "{}"))
	}
}

func (c call) sed() {
	args := slices.Clone(c.args())
	for i, word := range args {
		if strings.HasPrefix(word, "-i.") || word == "-i" && i+1 < len(args) && among(args[i+1], ".bak .orig") {
			args[i] = "-i"
			if word == "-i" { // the suffix of the backup, which BSD takes as a word of its own
				args[i+1] = ""
			}
		}
	}
	a := parse(args, "-e --expression -f --file -l")
	files := slices.DeleteFunc(a.operands, func(word string) bool { return word == "" }) // BSD's -i ''
	scripts := a.values("-e --expression")
	if !a.has("-e --expression -f --file") && len(files) > 0 {
		scripts, files = files[:1], files[1:]
	}
	// A script with unknown parts cannot be parsed.
	if script := strings.Join(scripts, "\n"); isKnown(script) {
		c.sedScript(script)
	}
	if a.has("-i -I --in-place") {
		c.writes(files...)
	} else {
		c.reads(files...)
	}
}

func (c call) archive() {
	args := slices.Clone(c.args())
	if strings.HasSuffix(c.name(), "tar") && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		args[0] = "-" + strings.Replace(args[0], "f", "", 1) + strings.Repeat("f", strings.Count(args[0], "f"))
	}
	const commands = "--to-command --use-compress-program"
	a := parse(args, "-f --file -C --directory -d --exclude -X -T "+commands)
	for _, script := range a.values(commands) {
		c.script(script, nil)
	}
	switch {
	case c.name() == "unzip" && !a.has("-l -t -p"):
		c.in(a.values("-d")...).writes(someFile)
	case c.name() == "zip" || c.name() == "7z":
		c.readsTrees(parse(args[:slices.Index(append(args, "-x"), "-x")], "").after(1)...)
		c.writes(a.first(1)...)
	case a.has("-x --extract --get"):
		c.in(a.values("-C --directory")...).writes(someFile)
	case a.has("-c -r -u --create --append"):
		c.writes(slices.DeleteFunc(a.values("-f --file"), func(name string) bool { return name == "-" })...)
		c = c.in(a.values("-C --directory")...)
		if a.has("--remove-files") {
			c.deletes(a.operands...)
		}
		c.readsTrees(a.operands...)
	}
}

func (c call) compress() {
	if a := parse(c.args(), ""); a.has("-c --stdout -l -t") {
		c.reads(a.operands...)
	} else {
		c.writes(a.operands...)
	}
}

func (c call) show() {
	a := parse(c.args(), valuedOptions[c.name()])
	if c.name() == "uniq" {
		c.writes(a.after(1)...)
	}
	c.reads(a.operands...)
	if a.value("-o --output") != "" {
		c.writes(a.value("-o --output"))
	}
}

const searchOptions = "-e --regexp -f --file -A -B -C -m -g --glob -t --type -T --include --exclude --exclude-dir --max-count --context"

func searched(args []string) []string {
	a := parse(args, searchOptions)
	if a.has("-e --regexp -f --file --files") {
		return a.operands
	}
	return a.after(1)
}

func (c call) search() {
	a := parse(c.args(), searchOptions)
	files := searched(c.args())
	c.reads(a.values("-f --file")...)
	recursive := !strings.HasSuffix(c.name(), "grep") || a.has("-r -R --recursive --dereference-recursive") ||
		anyAmong(c.args(), "recurse --directories=recurse")
	switch {
	case a.has("-q") && !a.has("-e --regexp -f --file") && a.operand(0) == "^(prefix|globalconfig) *=":
		// nvm searches .npmrc like this in every new shell.
	case !recursive:
		c.reads(files...)
	case len(files) == 0 && c.input != nil && c.input.inherited:
		c.readsTrees(".")
	default:
		c.readsTrees(files...)
	}
}

func (c call) query() {
	a := parse(c.args(), "")
	c.mentions(a.after(1)...)
	if a.has("-i --inplace") {
		c.writes(last(a.operands))
	}
}

func (c call) edit() {
	a := parse(c.args(), "-c -p -i -d")
	c.reads(a.operands...)
	c.in(a.values("-d")...).writes(a.operands...)
}
