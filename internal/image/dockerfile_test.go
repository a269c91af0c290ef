package image

import (
	"slices"
	"testing"
)

func TestCopiedPatterns(t *testing.T) {
	for dockerfile, want := range map[string][]string{
		"FROM a\nRUN cp x y":                               nil,
		"copy --chown=1:1 a ./b/*.txt /d/":                 {"a", "b/*.txt"},
		"COPY a \\\n# comment\n\n  b /d":                   {"a", "b"},
		`ADD ["with space", "/d"]`:                         {"with space"},
		"COPY --from=build /a /d\nADD https://x.test/f /d": nil,
		"COPY . .":                                {""},
		"COPY conf/${NAME}.ini /d":                {"conf"},
		"RUN --mount=type=cache,target=/c x":      nil,
		"RUN --mount=source=lock,target=/l x":     {"lock"},
		"RUN <<EOF\nCOPY no /d\nEOF\nCOPY yes /d": {"yes"},
		"ONBUILD COPY a /d\nONBUILD":              {"a"},
	} {
		if got := copiedPatterns(dockerfile); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", dockerfile, got, want)
		}
	}
}

func TestAfterEachFrom(t *testing.T) {
	got := afterEachFrom("# syntax=x\nFROM a \\\n AS b\nRUN python <<'END'\nfrom x import y\nEND\nfrom c", "NEW\n")
	if want := "# syntax=x\nFROM a \\\n AS b\nNEW\nRUN python <<'END'\nfrom x import y\nEND\nfrom c\nNEW\n"; got != want {
		t.Errorf("got %q", got)
	}
}
