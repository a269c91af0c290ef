package desktop

import "testing"

func TestAppleScriptsDataIsDecoded(t *testing.T) {
	if got := fromAppleScript([]byte("«data PNGf89504E470D0A1A0A»\n")); string(got) != pngSignature {
		t.Errorf("got %q", got)
	}
}
