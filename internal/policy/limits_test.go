package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/internal/policy"
)

// judgeInTime leaves room for a busy machine. What it looks for takes minutes.
func judgeInTime(t *testing.T, words []string, p policy.Place) policy.Decision {
	t.Helper()
	done := make(chan policy.Decision, 1)
	go func() { done <- policy.Command(words, p) }()
	select {
	case d := <-done:
		return d
	case <-time.After(10 * time.Second):
		t.Fatal("it does not end")
		return policy.Decision{}
	}
}

func TestLimitsAsk(t *testing.T) {
	if testing.Short() {
		t.Skip("judges commands of several megabytes")
	}
	times := strings.Repeat
	p := place()
	files := machine()
	for i := range 8 {
		files[fmt.Sprint("home/u/proj/loop/", i)] = link(".")
	}
	files["home/u/proj/self.sql"] = file(times("\\i self.sql\n", 3))
	p.Files = files
	for name, words := range map[string][]string{
		"substitutions": {"echo " + times("$(echo ", 100) + times(")", 100)},
		"brackets":      {times("( ", 100_000)},
		"ifs":           {times("if ", 20_000)},
		"wrappers":      strings.Fields(times("env ", 10_000) + "ls"),
		"commands":      {times("ls;", 50_000)},
		"chain":         {times("ls|", 20_000) + "ls"},
		"huge line":     {"echo " + times("a", 2<<20)},
		"many paths":    slices.Concat([]string{"cat"}, strings.Fields(times("a ", 200_000))),
		"deep path":     {"rm", times("a/", 200_000)},
		"many braces":   {"echo " + times("{a,b}", 5000)},
		"long range":    {"echo {1..999999999}"},
		"many ranges":   {"echo " + times("{1..9999} ", 5000)},
		"glob":          {"cat loop" + times("/?", 20)},
		"doubling":      {"a=aaaaaaaa; " + times("a=$a$a$a$a$a$a$a$a; ", 30) + "rm $a"},
		"repeating":     {"a=" + times("a", 50_000) + "; echo " + times("$a", 50_000)},
		"replacing":     {"a=" + times("a", 4000) + "; rm ${a//a/$a$a$a}"},
		"recursion":     {"f() { f; f; f; }; f"},
		"loops":         {times("for a in 1 2 3 4 5 6 7 8 9; do ", 10) + "ls" + times("; done", 10)},
		"xargs":         {"echo " + times("a", 50_000) + " | xargs -I% echo " + times("%", 50_000)},
		"psql settings": {"psql", "-v", "a=" + times(":b", 5000), "-v", "b=" + times(":c", 5000), "-c", "select " + times(":a", 5000)},
		"psql includes": {"psql", "-f", "self.sql"},
		"long SQL":      {"psql", "-c", "select " + times("a,", 400_000) + "1; drop table t"},
		"open SQL":      {"psql", "-c", "select " + times("[", 800_000)},
	} {
		t.Run(name, func(t *testing.T) {
			if d := judgeInTime(t, words, p); d.Bucket != policy.Approve {
				t.Errorf("got %s: %.200s", d.Bucket, d.Reason)
			}
		})
	}
}

func TestLongEverydayCommandsPass(t *testing.T) {
	p := place()
	files := machine()
	files["home/u/proj/configure"] = file("#!/bin/sh\n" + strings.Repeat("rm -f conftest.c\n", 10_000))
	p.Files = files
	for _, words := range [][]string{
		{"./configure && make"},
		slices.Concat([]string{"grep", "TODO"}, slices.Repeat([]string{"node_modules/some/package/lib/index.js"}, 5000)),
	} {
		if d := judgeInTime(t, words, p); d.Bucket != policy.Allow {
			t.Errorf("%s: got %s: %s", words[0], d.Bucket, d.Reason)
		}
	}
}

func TestLongPathStillFollowsLinks(t *testing.T) {
	if d := policy.Command([]string{"rm", "out/" + strings.Repeat("./", 2040) + "notes.txt"}, place()); d.Bucket != policy.Approve {
		t.Errorf("got %s: %s", d.Bucket, d.Reason)
	}
}

func FuzzCommand(f *testing.F) {
	for _, name := range []string{"testdata/commands.txt", "testdata/harder.txt"} {
		for _, r := range table(f, name) {
			f.Add(r.line)
		}
	}
	p := place()
	f.Fuzz(func(t *testing.T, line string) {
		for _, words := range [][]string{{line}, strings.Split(line, " ")} {
			if d := judgeInTime(t, words, p); d.Reason == "" {
				t.Errorf("%q: no reason", words)
			}
			if shown := (policy.Masker{}).Words(words); len(shown) != len(words) {
				t.Errorf("%q is shown as %q", words, shown)
			}
		}
	})
}

func BenchmarkCommand(b *testing.B) {
	p := place()
	for _, line := range []string{"git status", "rm a.o", "cat README.md"} {
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				policy.Command(strings.Fields(line), p)
			}
		})
	}
}
