package lists

import (
	"slices"
	"testing"
)

func TestResultsLeaveTheArgumentUnchanged(t *testing.T) {
	backing := []int{1, 2, 3, 2, 99}
	items := backing[:4] // the spare capacity would show an append in place
	for name, c := range map[string]struct{ got, want []int }{
		"Filter":              {Filter(items, func(n int) bool { return n > 1 }), []int{2, 3, 2}},
		"Without":             {Without(items, []int{2, 7}), []int{1, 3}},
		"Union with new":      {Union(items, 4), []int{1, 2, 3, 2, 4}},
		"Union moves repeats": {Union(items, 1, 2), []int{3, 1, 2}},
		"Map":                 {Map(items, func(n int) int { return -n }), []int{-1, -2, -3, -2}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
	if !slices.Equal(backing, []int{1, 2, 3, 2, 99}) {
		t.Errorf("the argument has become %v", backing)
	}
}
