package devcontainer

import "testing"

func TestWithDefaults(t *testing.T) {
	for text, want := range map[string]string{"${A:-a} $$ $B": "a $ ${B}", "${A:-a} ${B ${C": "a ${B ${C"} {
		if got := withDefaults(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
