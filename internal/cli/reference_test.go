package cli

import (
	"os"
	"strings"
	"testing"
)

func TestReferenceIsCurrent(t *testing.T) {
	written, err := os.ReadFile("../../docs/cli.md")
	if err != nil || string(written) != markdownReference(wholeGrammar()) {
		t.Errorf("docs/cli.md is outdated (%v): go run . help --format markdown >docs/cli.md", err)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, p := range pages(wholeGrammar()) {
		if !strings.Contains(strings.Join(p.examples, "\n"), "agentbox ") {
			t.Errorf("%s has none", p.title)
		}
	}
}
