package policy

import (
	"slices"
	"strings"
)

const (
	gitReads = `status log diff show blame annotate grep ls-files ls-tree ls-remote rev-parse rev-list describe shortlog cat-file for-each-ref
		show-ref show-branch name-rev merge-base merge-tree diff-tree diff-index diff-files range-diff check-ignore check-attr check-ref-format
		count-objects fsck var version help whatchanged cherry verify-commit verify-tag verify-pack archive format-patch difftool stripspace
		interpret-trailers patch-id check-mailmap column diff-pairs request-pull show-index sh-i18n--envsubst`
	gitWrites = `add am apply bisect branch bundle checkout checkout-index cherry-pick clean clone commit commit-tree config fetch
		filter-branch filter-repo gc hash-object index-pack init lfs maintenance merge merge-file mergetool mktree mv notes pack-objects pack-refs
		prune pull read-tree rebase reflog remote repack replace rerere reset restore revert rm sparse-checkout stage stash submodule subtree
		switch symbolic-ref tag update-index update-ref worktree write-tree fast-export fast-import upload-pack receive-pack bugreport
		commit-graph fsmonitor--daemon hook mailinfo mailsplit merge-recursive mktag multi-pack-index prune-packed refs unpack-file unpack-objects
		update-server-info`
)

func (c call) git() {
	top := parseLeading(c.args(), "-C -c --git-dir --work-tree --namespace --config-env")
	c = c.in(top.values("-C")...)
	verb, rest := top.operand(0), top.after(1)
	alias := ""
	for _, setting := range top.values("-c") {
		key, value, _ := strings.Cut(setting, "=")
		key = strings.ToLower(key)
		if key == "alias."+strings.ToLower(verb) {
			alias = value
		} else if containsAny(key, "pager editor sshcommand fsmonitor askpass .helper .external") != "" && value != "" {
			c.script(strings.TrimPrefix(value, "!"), nil)
		}
	}
	for name := range strings.FieldsSeq("GIT_SSH_COMMAND GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PAGER GIT_EXTERNAL_DIFF") {
		// The variable is cleared for the script, so that a git within the script does not start the script again.
		if script := c.vars[name]; script != "" {
			inner, _ := c.withAssignments([]string{name + "="})
			inner.script(script, nil)
		}
	}
	a := parse(rest, "")
	switch {
	case verb == "", len(rest) == 1 && among(rest[0], "-h --help") && verb == "push":
	case among(verb, "push send-pack http-push"), among(verb, "lfs subtree") && slices.Contains(a.operands, "push"),
		anyAmong(a.first(1), "dcommit submit") && among(verb, "svn p4"):
		c.gitPush(rest)
	case among(verb, "send-email imap-send"):
		c.ask("it sends mail")
	case strings.HasPrefix(verb, "credential"):
		c.ask("it reads or changes git's credentials")
	case among(verb, gitReads) || among(verb, gitWrites):
		c.gitLocal(top, verb, rest)
	default:
		if alias == "" && c.GitAlias != nil && isKnown(c.dir) {
			alias = c.GitAlias(c.dir, verb)
		}
		if script, isScript := strings.CutPrefix(alias, "!"); alias == "" {
			c.askUnsure("what git %s does", verb)
		} else if isScript {
			c.script(script+` "$@"`, top.operands)
		} else {
			c.script("git "+alias+` "$@"`, top.operands)
		}
	}
}

func (c call) gitPush(args []string) {
	a := parse(args, "-o --push-option --repo --receive-pack --exec")
	marked := func(mark string) bool {
		return slices.ContainsFunc(a.operands, func(word string) bool { return strings.HasPrefix(word, mark) })
	}
	switch {
	case a.has("-f --force --force-with-lease --mirror") || marked("+"):
		c.ask("it force-pushes, which can overwrite commits on the remote")
	case a.has("-d --delete --prune") || marked(":"):
		c.ask("it deletes on a git remote")
	default:
		c.ask("it pushes to a git remote")
	}
}

// gitValuedOptions lists, for each of git's verbs, the options that take a value.
var gitValuedOptions = map[string]string{
	"clone":  "-b --branch -o --origin --depth -c --config --reference --filter -j -u --upload-pack --template",
	"rebase": "-x --exec", "init": "-b --initial-branch", "worktree": "-b -B --reason", "config": "-f --file --type --default",
	"archive": "-o --output", "format-patch": "-o", "fetch": "--depth", "submodule": "-b",
}

// gitLocal judges a built-in verb that does not push. top holds the options before the verb.
func (c call) gitLocal(top arguments, verb string, args []string) {
	a := parse(args, gitValuedOptions[verb])
	scriptOptions, outputOptions := "--exec --upload-pack", "--output"
	switch verb {
	case "rebase":
		scriptOptions += " -x"
	case "clone":
		scriptOptions += " -u"
	case "archive", "format-patch":
		outputOptions += " -o"
	}
	for _, script := range a.values(scriptOptions) {
		c.script(script, nil)
	}
	if done := c.gitOperands(verb, args, a); done {
		return
	}
	c.writes(a.values(outputOptions)...)
	if !among(verb, gitReads) && !gitOnlyLists(verb, a) && verb != "fetch" {
		c.changesRepository(top, verb)
	}
}

// gitOperands judges the commands, remotes and files that a verb's arguments name. It returns true if the verb has no other effect.
func (c call) gitOperands(verb string, args []string, a arguments) (done bool) {
	switch first := a.operand(0); {
	case verb == "submodule" && slices.Contains(args, "foreach"):
		c.script(strings.Join(parseLeading(args[slices.Index(args, "foreach")+1:], "").operands, " "), nil)
	case verb == "bisect" && first == "run":
		c.runs(args[1:]...)
	case verb == "submodule" && first == "add":
		c.gitRemote(a.operand(1))
	case among(verb, "fetch pull ls-remote"):
		c.gitRemote(first)
	case verb == "clone":
		c.gitRemote(first)
		c.writes(last(append([]string{someFile}, a.after(1)...)))
		return true
	case verb == "init" && first != "":
		c.writes(first)
		return true
	case verb == "remote" && among(first, "add set-url") && within(c.Workspace, c.dir):
		c.gitRemote(last(a.operands))
	case among(verb, "show cat-file"):
		for _, object := range a.operands {
			if _, file, found := strings.Cut(object, ":"); found && isSecretName(file) {
				c.reads(file)
			}
		}
	case verb == "worktree" && first == "add":
		c.writes(a.operand(1))
	case verb == "worktree" && first == "remove" && a.has("-f --force"):
		c.deletes(a.operand(1))
	case verb == "diff" && a.has("--no-index"):
		c.readsTrees(a.operands...)
	case verb == "config" && gitOnlyReadsConfig(a):
		return true
	case verb == "config" && a.has("--system"):
		c.writes("/etc/gitconfig")
	case verb == "config" && a.has("--global"):
		c.writes("~/.gitconfig")
	case verb == "config":
		c.writes(a.values("-f --file")...)
	}
	return false
}

func gitOnlyReadsConfig(a arguments) bool {
	return a.has("--get --get-all --get-regexp -l --list") || among(a.operand(0), "get list") ||
		len(a.operands) < 2 && !a.has("--unset --unset-all --remove-section -e --edit")
}

// gitOnlyLists is true if a verb that can change a repository only prints something with these arguments.
func gitOnlyLists(verb string, a arguments) bool {
	return among(verb, "branch tag remote") && len(a.operands) == 0 ||
		among(verb, "branch tag") && a.has("-l --list --contains --merged --no-merged --points-at") && !a.has("-d -D --delete") ||
		verb == "symbolic-ref" && len(a.operands) == 1 && !a.has("-d --delete") ||
		verb == "hash-object" && !a.has("-w") ||
		among(verb, "stash worktree remote reflog submodule") && among(a.operand(0), "list show get-url status")
}

// changesRepository judges a change by where the repository and its work tree are.
func (c call) changesRepository(top arguments, verb string) {
	gitDir, _ := c.variable("GIT_DIR")
	workTree, _ := c.variable("GIT_WORK_TREE")
	// Git tells the hooks of a linked worktree or a submodule where their repository is kept.
	if containsAny(c.realPath(gitDir), "/.git/worktrees/ /.git/modules/") != "" {
		gitDir = ""
	}
	places := append(top.values("--git-dir --work-tree"), gitDir, workTree, ".")
	for _, place := range places {
		switch dir := c.realPath(place); {
		case place == "" || within(c.Workspace, dir) || c.temporary(dir) != "" && verb != "clean" || c.isScratch(dir) || c.isCached(dir):
		case c.isSystem(dir):
			c.block("it changes system files: %s", dir)
		case !isKnown(dir):
			c.askUnsure("which repository git %s changes", verb)
		default:
			c.ask("it changes a repository outside the workspace: %s", dir)
		}
	}
}

// gitRemote judges the connection to a git remote. It ignores a folder, and the name of a remote, which the user has set up.
func (c call) gitRemote(word string) {
	switch host, _, isRemote := strings.Cut(word, ":"); {
	case strings.Contains(word, "::"):
		c.askUnsure("what the git remote %s is", word)
	case strings.HasPrefix(word, "file://"):
	case strings.Contains(word, "://"):
		c.contacts(strings.Replace(word, "ssh://", "https://", 1), false)
	case isRemote && !strings.Contains(host, "/"):
		c.contacts(host, false)
	}
}

func (c call) codeHost() {
	a := parse(c.args(), "-R --repo -X --method -f -F --field --raw-field --input -H --header -q --jq --json")
	group, verb := a.operand(0), a.operand(1)
	switch {
	case group == "auth" && (verb == "token" || a.has("-t --show-token")):
		c.ask("it reads credentials: your %s token", c.name())
	case group == "api":
		method, fields := strings.ToUpper(a.value("-X --method")), strings.Join(a.values("-f -F --field --raw-field"), " ")
		query := verb == "graphql" && !strings.Contains(fields, "mutation") && !strings.Contains(fields, "=@") && isKnown(fields) && fields != ""
		if method != "GET" && !query && (method != "" || fields != "" || a.has("--input")) {
			c.ask("it changes something through %s api", c.name())
		}
	case verb == "" && !among(group, "push sync") || among(group, "search help completion browse status"):
	case !among(verb, "list ls view status diff checks checkout clone watch download get trace"):
		c.ask("it changes something on the server: %s %s %s", c.name(), group, verb)
	}
}
