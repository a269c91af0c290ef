package policy

import (
	"slices"
	"strings"
)

const (
	gitReads = `status log diff show blame annotate grep ls-files ls-tree ls-remote rev-parse rev-list describe shortlog cat-file for-each-ref show-ref show-branch
		name-rev merge-base merge-tree diff-tree diff-index diff-files range-diff check-ignore check-attr check-ref-format count-objects fsck var version help
		whatchanged cherry verify-commit verify-tag verify-pack archive format-patch difftool stripspace interpret-trailers patch-id
		check-mailmap column diff-pairs request-pull show-index sh-i18n--envsubst`
	gitWrites = `add am apply bisect branch bundle checkout checkout-index cherry-pick clean clone commit commit-tree config fetch filter-branch filter-repo gc hash-object index-pack init
		lfs maintenance merge merge-file mergetool mktree mv notes pack-objects pack-refs prune pull read-tree rebase reflog remote repack replace rerere reset restore revert rm
		sparse-checkout stage stash submodule subtree switch symbolic-ref tag update-index update-ref worktree write-tree fast-export fast-import upload-pack receive-pack
		bugreport commit-graph fsmonitor--daemon hook mailinfo mailsplit merge-recursive mktag multi-pack-index prune-packed refs unpack-file unpack-objects update-server-info`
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
		// What git starts does not start itself again.
		if script := c.vars[name]; script != "" {
			inner, _ := c.withAssignments([]string{name + "="})
			inner.script(script, nil)
		}
	}
	a := parse(rest, "")
	switch {
	case verb == "", len(rest) == 1 && among(rest[0], "-h --help") && verb == "push":
	case among(verb, "push send-pack http-push"), among(verb, "lfs subtree") && slices.Contains(a.operands, "push"), anyAmong(a.first(1), "dcommit submit") && among(verb, "svn p4"):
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
			c.doubt("what git %s does", verb)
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

func (c call) gitLocal(top arguments, verb string, args []string) {
	a := parse(args, map[string]string{
		"clone": "-b --branch -o --origin --depth -c --config --reference --filter -j -u --upload-pack --template", "rebase": "-x --exec", "init": "-b --initial-branch",
		"worktree": "-b -B --reason", "config": "-f --file --type --default", "archive": "-o --output", "format-patch": "-o", "fetch": "--depth", "submodule": "-b",
	}[verb])
	for _, script := range a.values("--exec --upload-pack" + map[string]string{"rebase": " -x", "clone": " -u"}[verb]) {
		c.script(script, nil)
	}
	switch first := a.operand(0); {
	case verb == "submodule" && slices.Contains(args, "foreach"):
		c.script(strings.Join(parseLeading(args[slices.Index(args, "foreach")+1:], "").operands, " "), nil)
	case verb == "bisect" && first == "run":
		c.then(args[1:]...)
	case verb == "submodule" && first == "add":
		c.gitRemote(a.operand(1))
	case among(verb, "fetch pull ls-remote"):
		c.gitRemote(first)
	case verb == "clone":
		c.gitRemote(first)
		c.writes(last(append([]string{someFile}, a.after(1)...)))
		return
	case verb == "init" && first != "":
		c.writes(first)
		return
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
	case verb == "config" && (a.has("--get --get-all --get-regexp -l --list") || among(first, "get list") || len(a.operands) < 2 && !a.has("--unset --unset-all --remove-section -e --edit")):
		return
	case verb == "config" && a.has("--system"):
		c.writes("/etc/gitconfig")
	case verb == "config" && a.has("--global"):
		c.writes("~/.gitconfig")
	case verb == "config":
		c.writes(a.values("-f --file")...)
	}
	c.writes(a.values("--output" + map[string]string{"archive": " -o", "format-patch": " -o"}[verb])...)
	lists := among(verb, "branch tag remote") && len(a.operands) == 0 || among(verb, "branch tag") && a.has("-l --list --contains --merged --no-merged --points-at") && !a.has("-d -D --delete") ||
		verb == "symbolic-ref" && len(a.operands) == 1 && !a.has("-d --delete") || verb == "hash-object" && !a.has("-w") ||
		among(verb, "stash worktree remote reflog submodule") && among(a.operand(0), "list show get-url status")
	if among(verb, gitReads) || lists || verb == "fetch" {
		return
	}
	gitDir, _ := c.variable("GIT_DIR")
	workTree, _ := c.variable("GIT_WORK_TREE")
	// Git tells the hooks of a linked worktree or a submodule where their repository is kept.
	if containsAny(c.folder(gitDir), "/.git/worktrees/ /.git/modules/") != "" {
		gitDir = ""
	}
	places := append(top.values("--git-dir --work-tree"), gitDir, workTree, ".")
	for _, place := range places {
		switch dir := c.folder(place); {
		case place == "" || within(c.Workspace, dir) || c.temporary(dir) != "" && verb != "clean" || c.isScratch(dir) || c.isCached(dir):
		case c.isSystem(dir):
			c.block("it changes system files: %s", dir)
		case !isKnown(dir):
			c.doubt("which repository git %s changes", verb)
		default:
			c.ask("it changes a repository outside the workspace: %s", dir)
		}
	}
}

// gitRemote passes over a remote's name, which the user has set up, and a folder.
func (c call) gitRemote(word string) {
	switch host, _, isRemote := strings.Cut(word, ":"); {
	case strings.Contains(word, "::"):
		c.doubt("what the git remote %s is", word)
	case strings.HasPrefix(word, "file://"):
	case strings.Contains(word, "://"):
		c.contacts(strings.Replace(word, "ssh://", "https://", 1), false)
	case isRemote && !strings.Contains(host, "/"):
		c.contacts(host, false)
	}
}

func (c call) forge() {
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
