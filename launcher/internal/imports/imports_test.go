package imports_test

import (
	"slices"
	"strings"
	"testing"

	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/imports"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestANameIsImportedOnce(t *testing.T) {
	w := boxtest.New(t)
	w.ImportRepository()
	if _, err := imports.New(t.Context(), w.Host, "stranger", ""); err == nil || !strings.Contains(err.Error(), "is in use, for https://") {
		t.Errorf("got %v", err)
	}
	opened, err := imports.Open(t.Context(), w.Boxes(), "stranger")
	w.Must(err)
	defer opened.Close()
	if names := imports.Names(w.Host.Store()); !slices.Equal(names, []string{"@stranger"}) || opened.Git.Main() == nil {
		t.Errorf("got %q and the git state %+v", names, opened.Git.State)
	}
}
