package agent

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/config"
)

// withFile looks an agent up in a settings folder that has one file for it.
func withFile(t *testing.T, name, text string) (Agent, error) {
	t.Helper()
	dirs := config.Dirs{Settings: t.TempDir()}
	write(t, usersFile(dirs, name), text)
	return Lookup(dirs, name)
}

const smallFile = "version = 1\nbinary = \"mine\"\npackage = \"@me/mine\"\n"

func TestEachBuiltInFileIsAValidFileOfAUser(t *testing.T) {
	files, _ := builtInFiles.ReadDir("builtin")
	if len(files) != len(builtIn) {
		t.Errorf("there are %d files for %q", len(files), builtIn)
	}
	for _, name := range builtIn {
		text, _ := builtInFiles.ReadFile("builtin/" + name + fileExtension)
		copied, err := withFile(t, "copy", string(text))
		copied.Name = name
		if err != nil || !reflect.DeepEqual(copied, lookup(t, name)) {
			t.Errorf("%s: %v, %+v", name, err, copied)
		}
	}
}

func TestAFileChangesOnlyWhatItNames(t *testing.T) {
	changed, err := withFile(t, "codex", `version = 1
ask_flags = ["--mine"]
[[folders]]
path = ".extra"
[[apis]]
keys = ["OPENAI_API_KEY"]
hosts = ["models.example"]
`)
	if err != nil {
		t.Fatal(err)
	}
	want := lookup(t, "codex")
	want.AskFlags, want.Keys = []string{"--mine"}, []string{"OPENAI_API_KEY"}
	want.Folders = append(want.Folders, Folder{Path: ".extra"})
	want.APIs = []API{{Keys: want.Keys, Hosts: []string{"models.example"}}}
	if !reflect.DeepEqual(changed, want) {
		t.Errorf("got %+v", changed)
	}
}

func TestAWrongFileNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		smallFile + "colour = 1":                                    `:4: unknown key "colour"`,
		smallFile + "[[folders]]\npath = '.a'\nprivat = []":         `:6: unknown key "folders.privat"`,
		smallFile + "\nskip_flags = '--yes'":                        ":5: this value must be a list of strings",
		smallFile + "skip_flags = [\n'a',\n2]":                      ":6: this value must be a string",
		smallFile + "needs_node = 'yes'":                            ":4: this value must be true or false",
		smallFile + "needs_node = ['yes']":                          ":4: this value",
		smallFile + "skills = true":                                 ":4: this value",
		smallFile + "[skills]\npath = '.a'":                         ":4: ",
		smallFile + "[[mcp]]\nstyle = 'common'":                     ":4: ",
		smallFile + "binary = 'again'":                              ":4: ",
		smallFile + "hosts = [":                                     ":4: ",
		smallFile + "conversation = '('":                            ":4: conversation: error parsing regexp",
		smallFile + "hosts = [\n'a.example',\n'http://b/c d',\n]":   ":6: hosts: ",
		smallFile + "[[folders]]\npath = '../other'":                `:5: folders.path: "../other" is not a path inside the home`,
		smallFile + "[[Folders]]\nPath = '/etc'":                    ":5: folders.path: ",
		smallFile + "folders = [\n{path = '.a'},\n{path = '.'},\n]": ":6: folders.path: ",
		smallFile + "[[folders]]\npath = 'app/x'":                   ":5: folders.path: a box uses",
		smallFile + "[[folders]]\npath = '.a'\n[[folders]]":         ":6: this folder has no path",
		smallFile + "[[folders]]\npath = '.a'\nseed.path = '../b'":  ":6: folders.seed.path: ",
		smallFile + "[[apis]]\nkeys = ['sk-hunter2']":               ":5: apis.keys: this is not the name of a variable",
		smallFile + "[[apis]]\nhosts = ['a.example']":               ":4: this API has no keys",
		smallFile + "hooks = 'other'":                               ":4: hooks: ",
		smallFile + "[screen]\nbusy = '('":                          ":5: screen.busy: error parsing regexp",
		smallFile + "first_run = 'other'":                           ":4: first_run: ",
		"binary = 'mine'":                                           ":1: the file does not give its format's version",
		"version = 1":                                               ":1: the file lacks the key binary",
		"version = 2\nnew_key = 1":                                  " has version 2",
		smallFile + strings.Repeat("#", maxFileSize):                " is larger than the limit",
	} {
		_, err := withFile(t, "mine", text)
		if err == nil || !strings.Contains(err.Error(), "mine.toml"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.100q: got %v, want %s", strings.TrimPrefix(text, smallFile), err, want)
		}
	}
}

func TestAFileMayComeFromAnyEditor(t *testing.T) {
	want, _ := withFile(t, "mine", smallFile)
	for _, text := range []string{"\ufeff" + smallFile, strings.ReplaceAll(smallFile, "\n", "\r\n"), strings.TrimSpace(smallFile)} {
		if got, err := withFile(t, "mine", text); err != nil || got.Binary != "mine" || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestNamesIncludeABrokenFileButNoStrayOne(t *testing.T) {
	dirs := config.Dirs{Settings: t.TempDir()}
	for _, name := range []string{"mine", "codex", "none", ".#mine", "Two Words"} {
		write(t, usersFile(dirs, name), "broken")
	}
	if got, want := Names(dirs), slices.Concat(builtIn, []string{"mine", None}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if _, err := Lookup(dirs, "../agents/mine"); err == nil || !strings.Contains(err.Error(), "unknown agent") {
		t.Errorf("a path as a name: %v", err)
	}
}
