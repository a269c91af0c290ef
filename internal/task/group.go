package task

import (
	"context"
	"strconv"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

// MaxGroup is the most tasks that one submit can give a prompt to.
const MaxGroup = 20

// member is one task of a group. Its label ends the name of its branch.
type member struct {
	spec  Spec
	label string
}

// members returns count tasks for each agent's spec.
func members(specs []Spec, count int) (all []member, err error) {
	if count < 1 || count > MaxGroup/len(specs) {
		return nil, ui.Usage("one prompt can start between 1 and %d tasks in total, but --count is %d for %s",
			MaxGroup, count, ui.Count(len(specs), "agent")).
			Hint("use --count %d", max(1, min(count, MaxGroup/len(specs))))
	}
	for _, spec := range specs {
		for number := 1; number <= count; number++ {
			label := ""
			if len(specs) > 1 {
				label += "-" + spec.Launch.Agent
			}
			if count > 1 {
				label += "-" + strconv.Itoa(number)
			}
			all = append(all, member{spec: spec, label: label})
		}
	}
	if name := specs[0].Launch.Name; name != "" && len(all) > 1 {
		return nil, ui.Usage("--branch names one branch, but each of the %d tasks needs its own", len(all)).
			Hint("leave out --branch; if that branch exists, --from %s starts them all from it", ui.Quote(name))
	}
	return all, nil
}

// Prepare checks count tasks for each of the specs, which differ only in the agent and its mode. All start from the same commit.
// It checks all that can be checked without an engine, and changes nothing but the clone of a URL. Repo may be empty.
func Prepare(ctx context.Context, l *launcher.Launcher, specs []Spec, count int, repo string) (group []Prepared, err error) {
	all, err := members(specs, count)
	if err != nil {
		return nil, err
	}
	for _, one := range all {
		if len(group) > 0 { // the user's branch may move meanwhile
			first := group[0]
			repo, one.spec.Launch.From, one.spec.Parent = first.Dir, first.Launch.From, first.Parent
		}
		prepared, err := prepare(ctx, l, one.spec, repo, one.label)
		if err != nil {
			return nil, err
		}
		group = append(group, prepared)
		if len(all) > 1 {
			group[len(group)-1].task.Group = group[0].task.ID
		}
	}
	return group, nil
}
