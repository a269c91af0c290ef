package image

import (
	"slices"
	"strings"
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
		"# escape=`\nCOPY a `\n b /d":             {"a", "b"},
		"COPY <<EOF /d\nCOPY no /d\nEOF":          nil,
		"RUN <<NEVER\nCOPY a /d":                  {""},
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

// In each Dockerfile, NEW stands where the added line belongs.
func TestAddedLinesKeepTheMeaning(t *testing.T) {
	for name, want := range map[string]string{
		"a redirection after the word": "FROM a\nNEW\nRUN cat <<EOF>/app.py\nfrom os import path\nEOF\nFROM b\nNEW\n",
		"a pipe after a quoted word":   "FROM a\nNEW\nRUN cat <<'EOF'|python3\nfrom os import path\nEOF\n",
		"a space before the word":      "FROM a\nNEW\nRUN cat << EOF >/q.sql\nFROM users\nEOF\n",
		"two here-documents":           "FROM a\nNEW\nCOPY <<A <<-B /d/\nFROM x\nA\n\tFROM y\n\tB\nFROM b\nNEW\n",
		"an indented end word":         "FROM a\nNEW\nRUN <<EOF\n EOF\nfrom x import y\nEOF\n",
		"a quoted operator":            "FROM a\nNEW\nRUN echo \"a <<B\"\nFROM b\nNEW\nRUN <<B\ntrue\nB\n",
		"a shift":                      "FROM a\nNEW\nRUN echo $(( 1 << 2 ))\nFROM b\nNEW\n",
		"the escape directive":         "# escape=`\nFROM a `\n AS b\nNEW\nRUN echo `\nfrom here\nWORKDIR /x\\\nFROM c\nNEW\n",
		"a directive that is too late": "# a comment\n# escape=`\nFROM a \\\n AS b\nNEW\n",
		"a word split over lines":      "FR\\\nOM a\nNEW\n",
		"a file that cannot be parsed": "FROM a\nRUN <<EOF\nfrom x import y\n",
	} {
		if got := afterEachFrom(strings.ReplaceAll(want, "NEW\n", ""), "NEW\n"); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestSecretArgsAreSetOnlyAfterRealDeclarations(t *testing.T) {
	const before, after = "# escape=`\nFROM a\nARG OTHER `\n TOKEN=none\n", "RUN <<EOF\nARG TOKEN\nEOF\nARG TOKENS\n"
	got := withSecretArgs(before+after, []string{"TOKEN=value"})
	if want := before + "ARG AGENTBOX_ARG_TOKEN\nARG TOKEN=${AGENTBOX_ARG_TOKEN}\n" + after; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
