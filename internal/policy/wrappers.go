package policy

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// withAssignments takes NAME=VALUE off the front of a command.
func (c call) withAssignments(words []string) (call, []string) {
	vars := map[string]string{}
	maps.Copy(vars, c.vars)
	for ; len(words) > 0 && strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		vars[name] = value
	}
	c.vars = vars
	return c, words
}

func (c call) asRoot() {
	const valued = "-u --user -g --group -h --host -p --prompt -C -D --chdir -R --chroot -T -U -r -t"
	a := parseLeading(c.args(), valued)
	if len(a.operands) == 0 && a.has("-l -k -K -V --list") {
		return
	}
	defer c.ask("it runs as root, or as another user")
	switch c, command := c.in(a.values("-D --chdir")...).withAssignments(a.operands); {
	case among(c.name(), "su runuser") && !a.has("-u"):
		for _, script := range parse(c.args(), "-c --command -s --shell").values("-c --command") {
			c.script(script, nil)
		}
	case c.name() == "sudoedit" || a.has("-e --edit"):
		c.writes(command...)
	case c.name() == "gosu":
		c.runs(a.after(1)...)
	case a.has("-s -i --shell --login") && len(command) > 0:
		c.script(strings.Join(command, " "), nil)
	default:
		c.runs(command...)
	}
}

func (c call) shell() {
	args := slices.Clone(c.args())
	for i, word := range args {
		if strings.HasPrefix(word, "+") && len(word) > 1 { // it turns an option off
			args[i] = "-" + strings.ReplaceAll(word[1:], "n", "e")
		}
	}
	a := parseLeading(args, "-o -O --rcfile --init-file")
	switch {
	case a.has("-n") && !a.has("-c"):
	case a.has("-c --command"):
		c.script(a.value("--command")+a.operand(0), a.after(1))
	case len(a.operands) > 0 && !a.has("-s") && a.operand(0) != "-":
		c.scriptFile(a.operand(0), a.after(1), false)
	default:
		text, known := c.inputText()
		c.input = nil
		if !known {
			text = unknown
		}
		c.script(text, append([]string{"sh"}, a.operands...))
	}
}

func (c call) source() {
	if len(c.words) > 1 {
		c.reads(c.words[1])
		if within(c.Workspace, c.realPath(c.words[1])) || !c.inHome(c.realPath(c.words[1])) && !c.isSystem(c.realPath(c.words[1])) ||
			within("/dev", c.words[1]) {
			c.scriptFile(c.words[1], c.words[2:], false)
		}
	}
}

// embeddedCommand judges programs that have a command somewhere among their own arguments.
func (c call) embeddedCommand() {
	a := parse(c.args(), "--run --command")
	scripts := a.values("--run --command")
	if at := slices.Index(c.words, "--"); at >= 0 {
		c.runs(c.words[at+1:]...)
	} else if among(c.name(), "tmux screen") {
		scripts = slices.DeleteFunc(slices.Clone(a.operands), func(word string) bool { return !strings.Contains(word, " ") || strings.Contains(word, "#") })
	} else if c.name() == "direnv" && a.operand(0) == "exec" {
		c.runs(c.words[min(3, len(c.words)):]...)
	}
	for _, script := range scripts {
		c.script(script, nil)
	}
}

func (c call) eval() {
	a := parseLeading(c.args(), "-n --interval")
	if c.name() == "trap" {
		a.operands = a.first(1)
	}
	c.script(strings.Join(a.operands, " "), nil)
}

func (c call) env() {
	a := parseLeading(c.args(), "-u --unset -C --chdir -S --split-string -P")
	if a.operand(0) == "-" {
		a.operands = a.after(1)
	}
	c, command := c.in(a.values("-C --chdir")...).withAssignments(a.operands)
	if a.has("-S --split-string") {
		c.script(strings.Join(append(a.values("-S --split-string"), command...), " "), nil)
	} else {
		c.runs(command...)
	}
}

func (c call) xargs() {
	a := parseLeading(c.args(), "-I -J -n -P -L -s -d -E -a -j --max-args --max-procs --delimiter --arg-file --jobs")
	command, items := a.operands, strings.Fields(c.input.words())
	if at := slices.Index(command, ":::"); at >= 0 {
		command, items = command[:at], command[at+1:]
	} else if a.has("-a --arg-file") {
		c.reads(a.values("-a --arg-file")...)
		items = []string{unknown}
	}
	if len(command) == 0 {
		if c.name() == "parallel" {
			c.script(strings.Join(items, " "), nil)
		}
		return
	}
	mark := a.value("-I -J --replace")
	if mark == "" && (a.has("-i --replace") || c.name() == "parallel" && strings.Contains(strings.Join(command, ""), "{}")) {
		mark = "{}"
	}
	run := func(words []string) { c.runs(words...) }
	c.input = nil
	if c.name() == "parallel" {
		run = func(words []string) { c.script(strings.Join(words, " "), nil) }
	}
	if mark == "" {
		run(slices.Concat(command, items))
		return
	}
	for _, item := range items {
		if !c.spend(size(command)) {
			return
		}
		run(c.replaced(command, mark, item))
	}
}

// wrap judges programs that run the rest of their arguments as a command.
func (c call) wrap() {
	valued := map[string]string{
		"exec": "-a", "nice": "-n --adjustment", "ionice": "-c -n --class", "time": "-f -o --format --output", "timeout": "-s -k --signal --kill-after",
		"gtimeout": "-s -k", "stdbuf": "-i -o -e", "flock": "-w -E --timeout", "caffeinate": "-t -w", "strace": "-e -o -p -s", "ltrace": "-e -o",
		"nsenter": "-t --target", "script": "-c --command", "dotenv": "-e -f", "systemd-run": "-u -p --unit", "xvfb-run": "-n -s -e -f",
		"proxychains": "-f",
	}[c.name()]
	a := parseLeading(c.args(), valued)
	if among(c.name(), "timeout gtimeout flock taskset chrt chroot script") || c.name() == "dotenv" && a.operand(0) == "run" {
		a.operands = a.after(1)
	}
	c, command := c.withAssignments(a.operands)
	switch {
	case c.name() == "command" && a.has("-v -V"):
	case c.name() == "script" && a.has("-c --command"):
		c.script(a.value("-c --command"), nil)
	case len(command) > 1 && command[0] == "-c":
		c.script(command[1], nil)
	case len(command) > 0 && command[0] == "--":
		c.runs(command[1:]...)
	default:
		c.runs(command...)
	}
}

func (c call) runPackage() { c.runFromPackage(c.args()) }

func (c call) runFromPackage(words []string) {
	a := parseLeading(words, "-p --package -c --call --from --with --python -n --name --env-file --group --extra")
	for _, script := range a.values("-c --call") {
		c.script(script, nil)
	}
	if name := a.operand(0); name != "" {
		name, _, _ = strings.Cut(path.Base(name), "@")
		c.runs(append([]string{name}, a.after(1)...)...)
	}
}

// riskyCode are the marks of a one-liner that deletes, starts programs, connects or hides what it does.
const riskyCode = `rmtree os.remove unlink rmdir rmSync .rm( rm_r FileUtils.rm File.delete Remove-Item truncate( system( system' system"
	os.system subprocess popen Popen child_process execSync shell_exec passthru proc_open os.exec spawn eval( __import__ os.kill process.kill
	urlopen urlretrieve requests. httpx. http.client fetch( .request( http.get( https.get( Net::HTTP LWP socket. Socket smtplib nodemailer
	/etc/ .ssh .aws .netrc '.env ".env /.env .execute( .executescript( os.execute`

func (c call) interpret() {
	name := strings.TrimRight(c.name(), "0123456789.")
	flags := map[string]string{"python": "-c", "pypy": "-c", "php": "-r", "pwsh": "-c -Command", "node": "-e --eval -p --print"}[name]
	if flags == "" {
		flags = "-e -E"
	}
	otherOptions := map[string]string{
		"python": " -m -W -X", "node": " -r --require --import --env-file",
		"awk": " -F -v -f", "gawk": " -F -v -f", "mawk": " -F -v -f",
	}
	a := parseLeading(c.args(), flags+otherOptions[name])
	code := strings.Join(a.values(flags), "\n")
	switch {
	case name == "python" && a.has("-m"):
		at := slices.IndexFunc(c.words, func(word string) bool { return strings.HasSuffix(word, a.value("-m")) })
		c.runs(append([]string{a.value("-m")}, c.words[at+1:]...)...)
		return
	case strings.HasSuffix(name, "awk") && !a.has("-f"):
		c.awkProgram(a.operand(0))
		c.reads(a.after(1)...)
		return
	case among(path.Base(a.operand(0)), "manage.py artisan"):
		c.runs(a.operands...)
		return
	case a.operand(0) == "setup.py" && anyAmong(a.operands, "upload register"):
		c.ask("it publishes a package")
	case code == "" && (len(a.operands) == 0 || a.operand(0) == "-") && (c.input == nil || !c.input.inherited):
		var known bool
		code, known = c.inputText()
		if !known {
			code = unknown
		}
	}
	if among(name, "perl ruby") && a.has("-i") {
		c.writes(a.operands...)
	} else {
		c.mentions(a.operands...)
	}
	c.codePaths(code)
	backticks := among(name, "perl ruby php") && (strings.Contains(code, "`") || strings.Contains(code, "system ")) || name == "osascript" && code != ""
	runs := strings.Contains(strings.ReplaceAll(code, ".exec(", ""), "exec(")
	if mark := containsAny(code, riskyCode); mark != "" {
		c.askUnsure("what this %s code does with %s", name, strings.Trim(mark, `.('"`))
	} else if backticks || runs || strings.TrimSpace(code) == unknown {
		c.askUnsure("what this %s code runs", name)
	}
}
