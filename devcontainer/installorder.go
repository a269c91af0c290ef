package devcontainer

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/ui"
)

// queuedFeature is a feature whose place in the order of installation is still to be found.
type queuedFeature struct {
	Feature
	after     []*queuedFeature
	priority  int
	installed bool
}

func (p *queuedFeature) waitsFor() *queuedFeature {
	if at := slices.IndexFunc(p.after, func(other *queuedFeature) bool { return !other.installed }); at >= 0 {
		return p.after[at]
	}
	return nil
}

// sortForInstall orders the features in rounds, as the specification says. Each round takes the features that wait for no other
// and have the highest priority, sorted by name.
func (f *File) sortForInstall(all []*queuedFeature) (ordered []Feature, err error) {
	for _, p := range all {
		for _, other := range all {
			namesOther := func(name string) bool { return slices.Contains(other.aliases, name) }
			if other.aliases[0] != p.aliases[0] && slices.ContainsFunc(p.installsAfter, namesOther) {
				p.after = append(p.after, other)
			}
		}
		if at := slices.IndexFunc(f.installOrder, func(id string) bool { return slices.Contains(p.aliases, f.plainName(id)) }); at >= 0 {
			p.priority = len(f.installOrder) - at
		}
	}
	for len(all) > 0 {
		round := slices.DeleteFunc(slices.Clone(all), func(p *queuedFeature) bool { return p.waitsFor() != nil })
		if len(round) == 0 {
			return nil, ui.Fail("%s: these features form a cycle, each waiting for the next: %s", f.Path, cycleFrom(all[0])).
				Hint("change dependsOn or installsAfter in one of them")
		}
		slices.SortStableFunc(round, compareFeatures)
		for _, p := range round {
			if p.priority == round[0].priority {
				p.installed = true
				ordered = append(ordered, p.Feature)
			}
		}
		all = slices.DeleteFunc(all, func(p *queuedFeature) bool { return p.installed })
	}
	return ordered, nil
}

func compareFeatures(a, b *queuedFeature) int {
	byName := func(a, b setting) int { return strings.Compare(a.name, b.name) }
	byValue := func(a, b setting) int { return strings.Compare(a.value, b.value) }
	return cmp.Or(
		b.priority-a.priority, strings.Compare(a.aliases[0], b.aliases[0]), slices.Compare(versionNumbers(a.ID), versionNumbers(b.ID)),
		len(b.given)-len(a.given), slices.CompareFunc(a.given, b.given, byName), slices.CompareFunc(a.given, b.given, byValue),
		strings.Compare(a.Digest, b.Digest))
}

// versionNumbers returns a key that sorts a feature's tags from oldest to newest. A tag that is not a version counts as newest.
func versionNumbers(id string) (numbers []int) {
	_, version := cutVersion(id)
	for part := range strings.SplitSeq(strings.TrimPrefix(version, ":"), ".") {
		number, err := strconv.Atoi(part)
		if err != nil {
			return []int{math.MaxInt}
		}
		numbers = append(numbers, number)
	}
	return numbers
}

func cycleFrom(p *queuedFeature) string {
	var walked []*queuedFeature
	for ; !slices.Contains(walked, p); p = p.waitsFor() {
		walked = append(walked, p)
	}
	var names []string
	for _, member := range append(walked[slices.Index(walked, p):], p) {
		names = append(names, member.ID)
	}
	return strings.Join(names, " -> ")
}
