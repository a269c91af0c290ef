package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/alecthomas/kong"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// A command's `defaults` tag, or its group's, says which of a session's defaults it takes from default-flags and the
// environment. Without the tag, a command with the session flags takes them all, and any other only --verbose and --dry-run.
const defaultsTag = "defaults"

// harmlessDefaults lists the defaults that a command takes besides alwaysHarmless, by the value of its `defaults` tag. These commands
// run untrusted code, which no default mount or variable may reach. Each entry is a flag's name or, if only one value is harmless,
// the flag with that value. The tag "all" has no list: such a command takes each default for which it has a flag.
var harmlessDefaults = map[string][]string{
	taskRule:    append([]string{"worktree-dir", "hooks", "--no-browser=true", "--no-paste=true"}, clusterFlagNames...),
	"untrusted": nil,
	// An agent under --staged is no less confined than in the user's other sessions.
	stagedAgent: append([]string{"staged", "block-folder", "memory", "cpus", "oci-runtime"}, confiningValues...),
}

// alwaysHarmless are the defaults that all of those commands take.
var alwaysHarmless = []string{"podman", "docker", "agent", "verbose", "dry-run", "notify", "notify-command"}

const (
	taskRule    = "task"
	stagedAgent = "staged agent"
)

func defaultsRule(command *kong.Node) string {
	for node := command; node.Parent != nil; node = node.Parent {
		if node.Tag.Has(defaultsTag) {
			return node.Tag.Get(defaultsTag)
		}
	}
	return ""
}

// layers holds a command's flags by their source. Each source overrides the ones before it.
type layers struct{ usersFile, project, environment, given []assignment }

func (l layers) effective() []assignment {
	return effective(slices.Concat(l.usersFile, l.project, l.environment, l.given))
}

// restrict leaves out the user's defaults that a rule does not list as harmless. A variable that is left out still overrides the file.
func (l *layers) restrict(rule string) {
	harmless, restricted := harmlessDefaults[rule]
	if !restricted {
		return
	}
	inForce := harmlessOf(effective(slices.Concat(l.usersFile, l.environment)), harmless)
	l.usersFile = lists.Without(inForce, l.environment)
	l.environment = lists.Without(inForce, l.usersFile)
}

// withDefaults returns a command's words with the flags from the default-flags files and the environment merged in.
// Kong's resolvers cannot do that: they leave out a repeatable flag's defaults once the command line has that flag.
func (a *app) withDefaults(ctx context.Context, command *kong.Node, args []string) ([]string, error) {
	flags, rule := flagsOf(command), cmp.Or(a.rule, defaultsRule(command))
	given, err := flags.scan(args, commandLine)
	if err != nil {
		return nil, err
	}
	l, err := a.readDefaults(flags, rule)
	if err != nil {
		return nil, err
	}
	l.given = given.assignments
	var project projectFlags
	// If a task's --repo is a URL, there is no checkout from which to read the project's flags.
	if repo := valueOf(l.given, "repo"); flags.hasSessionFlags() && (repo == "" || disk.IsDir(repo)) {
		if project, err = a.readProjectFlags(ctx, flags, repo); err != nil {
			return nil, err
		}
	}
	isStaged := func() bool { return command.Name == "start" && hasToken(l.effective(), "--staged=true") }
	if isStaged() { // do not ask for consent to a flag that will be left out anyway
		project.assignments = harmlessOf(project.assignments, slices.Concat(harmlessDefaults[stagedAgent], toolFlags))
	}
	unrestricted := effective(slices.Concat(l.usersFile, l.environment, l.given))
	l.restrict(rule)
	launches := command.Name == "start" || rule == taskRule
	l.project, err = a.admitProjectFlags(ctx, project, l.usersFile, slices.Concat(l.environment, l.given), rule == taskRule, launches)
	if isStaged() {
		l.project = harmlessOf(l.project, slices.Concat(harmlessDefaults[stagedAgent], toolFlags))
		l.restrict(stagedAgent)
	}
	a.assignments = l.effective()
	a.layers = l
	a.warnOfLostProtections(unrestricted, rule)
	return append(lists.Map(a.assignments, assignment.token), given.rest...), err
}

// warnOfLostProtections names the user's defaults that hide files or hosts from a box, and that this command does not take.
func (a *app) warnOfLostProtections(unrestricted []assignment, rule string) {
	lost := lists.Filter(unrestricted, func(one assignment) bool {
		closesNetwork := one.token() == "--net=none" && rule == taskRule // an imported box has no network anyway
		protects := one.flag.Name == "block-folder" || one.token() == "--strict=true" || closesNetwork
		return protects && !hasToken(a.assignments, one.token())
	})
	if len(lost) > 0 {
		a.Warn("this command does not take your default %s; to use that here, give it on the command line",
			ui.Quote(lists.Map(lost, assignment.spelling)...))
	}
}

func harmlessOf(assignments []assignment, harmless []string) []assignment {
	harmless = slices.Concat(alwaysHarmless, harmless)
	return lists.Filter(assignments, func(one assignment) bool {
		return slices.Contains(harmless, one.flag.Name) || slices.Contains(harmless, one.token())
	})
}

func (s flagSet) hasSessionFlags() bool {
	flag, _ := s.long("no-git-worktree")
	return flag != nil
}

// readDefaults returns the user's defaults for which flags has a flag, before any is left out as harmful.
func (a *app) readDefaults(flags flagSet, rule string) (l layers, err error) {
	session := flags
	if rule != "" {
		session = flagsOf(child(a.model, "start"))
	} else if !flags.hasSessionFlags() {
		l.environment, err = flagsOf(a.model).fromEnvironment()
		return l, err
	}
	session = session.withClusterFlags(flags)
	fromFile, fileErr := session.layered().fromFile(a.dirs.Setting(config.FlagsFile))
	fromEnvironment, err := session.layered().fromEnvironment()
	return layers{usersFile: flags.adopt(fromFile), environment: flags.adopt(fromEnvironment)}, errors.Join(fileErr, err)
}

// adopt converts another command's assignments to the flags of s that have the same names, and drops the rest.
func (s flagSet) adopt(assignments []assignment) (shared []assignment) {
	for _, one := range assignments {
		one.flag, _ = s.long(one.flag.Name)
		if one.flag != nil {
			shared = append(shared, one)
		}
	}
	return shared
}
