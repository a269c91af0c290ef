package policy_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"mvdan.cc/sh/v3/syntax"

	"agentbox/internal/policy"
)

func file(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text), Mode: 0o755} }

func link(to string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(to), Mode: fs.ModeSymlink}
}

// machine is a home folder with a workspace in it.
func machine() fstest.MapFS {
	files := fstest.MapFS{
		"home/u/proj/out":       link("../Documents"),
		"home/u/proj/keys":      link("../.ssh"),
		"home/u/proj/homelink":  link(".."),
		"home/u/proj/etclink":   link("../../../etc"),
		"home/u/proj/read.sql":  file("-- no DROP here\nSELECT * FROM users;\n"),
		"home/u/proj/drop.sql":  file("SELECT 1;\nDROP TABLE users;\n"),
		"home/u/proj/list.txt":  file("../other\n"),
		"home/u/proj/build.sh":  file("#!/bin/sh\nset -e\nrm -rf build\nmkdir build\ngo build -o build/app .\n"),
		"home/u/proj/deploy.sh": file("#!/bin/sh\nmake\ngit push origin main\n"),
		"home/u/proj/dev.sh": file("#!/bin/sh\nsetup() { useradd x; }\nend() { git push; }\ncase $1 in\nsetup) setup ;;\n" +
			"ship) trap end EXIT ;;\n*) make ;;\nesac\n"),
		"home/u/proj/wipe.sh": file("#!/bin/sh\nrm -rf \"$HOME\"\n"),
	}
	for name := range strings.FieldsSeq(`
		bin/sh bin/rm boot/vmlinuz dev/null dev/sda etc/hosts etc/os-release etc/passwd etc/shadow
		usr/bin/git usr/bin/ls usr/include/stdio.h usr/lib/libc.so var/log/syslog tmp/theirs/file tmp/fresh/file`) {
		files[name] = file("")
	}
	for name := range strings.FieldsSeq(`
		.aws/credentials .bashrc .cache/pip/x .cargo/registry/x .config/gh/hosts.yml .netrc .npm/_cacache/x .ssh/id_rsa
		.local/state/agentbox/log Documents/notes.txt other/.git/HEAD other/file
		proj/.env proj/.env.example proj/.git/HEAD proj/.gitignore proj/.venv/bin/activate proj/README.md proj/a.o
		proj/app.db proj/build/app proj/build/out.log proj/node_modules/x/index.js proj/package.json proj/prod.env
		proj/src/main.go proj/src/util.go`) {
		files["home/u/"+name] = file("")
	}
	return files
}

func place() policy.Place {
	env := map[string]string{"HOME": "/home/u", "PWD": "/home/u/proj", "PATH": "/usr/bin:/bin", "USER": "u", "TMPDIR": "/tmp"}
	public := []string{"github.com", "api.github.com", "registry.npmjs.org", "pypi.org", "proxy.golang.org", "crates.io"}
	return policy.Place{
		Files: machine(), Dir: "/home/u/proj", Workspace: "/home/u/proj", Home: "/home/u",
		Own: []string{"/home/u/.local/state/agentbox"},
		Env: func(name string) (string, bool) {
			value, set := env[name]
			return value, set
		},
		Hosts: func(host string, _ int) policy.Listing {
			switch {
			case slices.Contains(public, host):
				return policy.Public
			case host == "api.listed.example":
				return policy.Listed
			}
			return policy.Unlisted
		},
		Fresh:    func(path string) bool { return !strings.HasPrefix(path, "/tmp/theirs") },
		GitAlias: func(_, name string) string { return map[string]string{"st": "status", "up": "push origin"}[name] },
	}
}

type row struct{ bucket, line string }

func table(t testing.TB, name string) (rows []row) {
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.SplitSeq(string(data), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		bucket, command, _ := strings.Cut(line, "\t")
		rows = append(rows, row{bucket, strings.ReplaceAll(command, "⏎", "\n")})
	}
	return rows
}

// split gives the words that a shim would get, if the line is one command with nothing to expand.
func split(line string) (words []string) {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil || len(parsed.Stmts) != 1 || len(parsed.Stmts[0].Redirs) > 0 {
		return nil
	}
	call, ok := parsed.Stmts[0].Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 {
		return nil
	}
	for _, arg := range call.Args {
		word := ""
		for _, part := range arg.Parts {
			text := line[part.Pos().Offset():part.End().Offset()]
			switch {
			case text[0] == '\'', text[0] == '"' && !strings.ContainsAny(text, "$`\\"):
				word += text[1 : len(text)-1]
			case strings.ContainsAny(strings.ReplaceAll(text, "{}", ""), "$`\\*?[{("):
				return nil
			case text[0] == '~':
				word += "/home/u" + text[1:]
			default:
				word += strings.Replace(text, "=~", "=/home/u", 1)
			}
		}
		words = append(words, word)
	}
	return words
}

func TestCommands(t *testing.T) {
	names, _ := filepath.Glob("testdata/*.txt")
	p, count := place(), 0
	for _, name := range names {
		for _, r := range table(t, name) {
			count++
			for _, words := range [][]string{{r.line}, split(r.line)} {
				if words == nil {
					continue
				}
				if d := policy.Command(words, p); d.Bucket.String() != r.bucket || d.Reason == "" {
					t.Errorf("want %s, got %s: %q (%s)", r.bucket, d.Bucket, words, d.Reason)
					break
				}
			}
		}
	}
	if count < 300 {
		t.Errorf("only %d commands", count)
	}
}

func TestApprovalEndsWhenTheMachineChanges(t *testing.T) {
	for line, change := range map[string]fstest.MapFS{
		"psql -f drop.sql":        {"home/u/proj/drop.sql": file("SELECT 2;\nDROP TABLE users;\n")},
		"sh deploy.sh":            {"home/u/proj/deploy.sh": file("make other\ngit push origin main\n")},
		"rm out/file":             {"home/u/proj/out": link("../other")},
		"git push; rm build/a.o":  {"home/u/proj/build/a.o": file(""), "home/u/proj/build": link("src")},
		"rm -rf ../Documents/*.*": {"home/u/Documents/more.txt": file("")},
	} {
		p := place()
		before := policy.Command([]string{line}, p)
		if again := policy.Command([]string{line}, p); before.Bucket != policy.Approve || !before.Equal(again) {
			t.Errorf("%s: got %v, then %v", line, before, again)
		}
		maps.Copy(p.Files.(fstest.MapFS), change)
		if after := policy.Command([]string{line}, p); before.Equal(after) {
			t.Errorf("%s: still %v", line, after)
		}
	}
}

func TestPlaces(t *testing.T) {
	env := func(name, value string) func(*policy.Place) {
		return func(p *policy.Place) {
			p.Env = func(asked string) (string, bool) { return map[string]string{name: value}[asked], asked == name }
		}
	}
	for _, c := range []struct {
		want   policy.Bucket
		line   string
		change func(*policy.Place)
	}{
		{policy.Allow, "rm -rf /home/u/.tmp/cc1", env("TMPDIR", "/home/u/.tmp/")},
		{policy.Approve, "rm /home/u/Documents/notes.txt", env("TMPDIR", "/home/u/Documents")},
		{policy.Approve, "git reset --hard", env("GIT_DIR", "/home/u/other/.git")},
		{policy.Allow, "git add .", env("GIT_DIR", ".git")},
		{policy.Approve, "rm -rf ${D:-build}", env("D", "../other")},
		{policy.Approve, "rm -rf Documents", func(p *policy.Place) { p.Dir, p.Workspace = p.Home, p.Home }},
		{policy.Approve, "rm -rf $D/ /tmp/fresh", func(p *policy.Place) { *p = policy.Place{Files: p.Files, Dir: p.Dir, Home: p.Home} }},
		{policy.Allow, "psql app", func(p *policy.Place) { p.Input = func() (string, bool) { return "select 1", true } }},
		{policy.Allow, "ln -sf /usr/bin/git tool", func(p *policy.Place) { p.Files.(fstest.MapFS)["home/u/proj/tool"] = link("../../../usr/bin/ls") }},
		{policy.Block, "kill 77", func(p *policy.Place) { p.Files.(fstest.MapFS)["proc/77/comm"] = file("sshd\n") }},
	} {
		p := place()
		c.change(&p)
		if d := policy.Command([]string{c.line}, p); d.Bucket != c.want {
			t.Errorf("%s: got %s (%s), want %s", c.line, d.Bucket, d.Reason, c.want)
		}
	}
}
