package reviewui

import (
	"slices"
	"strings"
	"testing"
)

func TestADiffsLinesHaveTheirFilesNumbers(t *testing.T) {
	numbers := lineNumbers{}
	var got []int
	for text := range strings.SplitSeq("@@ -10,2 +20,2 @@ func a + b\n same\n-old\n+new\n\\ No newline\n@@ -0,0 +1 @@\n+only", "\n") {
		if place := numbers.next(text); place != nil {
			got = append(got, place.Line)
		}
	}
	if !slices.Equal(got, []int{20, 11, 21, 1}) {
		t.Errorf("got %v", got)
	}
}
