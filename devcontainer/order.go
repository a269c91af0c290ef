package devcontainer

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/ui"
)

// pending is a feature that waits for its turn.
type pending struct {
	Feature
	after     []*pending
	priority  int
	installed bool
}

func (p *pending) waitsFor() *pending {
	if at := slices.IndexFunc(p.after, func(other *pending) bool { return !other.installed }); at >= 0 {
		return p.after[at]
	}
	return nil
}

// order installs in rounds, as the specification says: of the features that wait for no other,
// those with the highest priority, by name.
func (f *File) order(all []*pending) (ordered []Feature, err error) {
	for _, p := range all {
		for _, other := range all {
			if other.aliases[0] != p.aliases[0] && slices.ContainsFunc(p.installsAfter, func(name string) bool { return slices.Contains(other.aliases, name) }) {
				p.after = append(p.after, other)
			}
		}
		if at := slices.IndexFunc(f.installOrder, func(id string) bool { return slices.Contains(p.aliases, f.plainName(id)) }); at >= 0 {
			p.priority = len(f.installOrder) - at
		}
	}
	for len(all) > 0 {
		round := slices.DeleteFunc(slices.Clone(all), func(p *pending) bool { return p.waitsFor() != nil })
		if len(round) == 0 {
			return nil, ui.Fail("%s: these features form a cycle, each waiting for the next: %s", f.Path, cycleFrom(all[0])).
				Hint("change dependsOn or installsAfter in one of them")
		}
		slices.SortStableFunc(round, compareFeatures)
		for _, p := range round {
			if p.priority == round[0].priority {
				p.installed, ordered = true, append(ordered, p.Feature)
			}
		}
		all = slices.DeleteFunc(all, func(p *pending) bool { return p.installed })
	}
	return ordered, nil
}

func compareFeatures(a, b *pending) int {
	byName := func(a, b setting) int { return strings.Compare(a.name, b.name) }
	byValue := func(a, b setting) int { return strings.Compare(a.value, b.value) }
	return cmp.Or(
		b.priority-a.priority, strings.Compare(a.aliases[0], b.aliases[0]), slices.Compare(age(a.ID), age(b.ID)),
		len(b.given)-len(a.given), slices.CompareFunc(a.given, b.given, byName), slices.CompareFunc(a.given, b.given, byValue),
		strings.Compare(a.Digest, b.Digest))
}

// age sorts tags from the oldest to the newest, which is any that is no version.
func age(id string) (numbers []int) {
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

func cycleFrom(p *pending) string {
	var walked []*pending
	for ; !slices.Contains(walked, p); p = p.waitsFor() {
		walked = append(walked, p)
	}
	var names []string
	for _, member := range append(walked[slices.Index(walked, p):], p) {
		names = append(names, member.ID)
	}
	return strings.Join(names, " -> ")
}
