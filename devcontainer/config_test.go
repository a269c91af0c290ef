package devcontainer

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

func load(t *testing.T, content string) (project string, config Config, err error) {
	t.Helper()
	project = disk.Real(t.TempDir())
	for name, text := range map[string]string{fileName: content, "Dockerfile": "FROM scratch"} {
		if err := disk.Write(filepath.Join(project, folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config, err = Load(project, Find(project)[0])
	return project, config, err
}

func TestLoad(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	project, got, err := load(t, "\ufeff{\r\n"+`"dockerFile": "Dockerfile", "context": "..", "image": "loses", /* [[[ */
		"build": {"args": {"URL": "http://a//b", "N": 3, "S": "${localEnv:SECRET:a:b}${HOME}"}}, "runArgs": ["-x"], "features": {},} // end`)
	want := Config{
		Dockerfile: filepath.Join(project, folder, "Dockerfile"), Context: project,
		Args: []string{"N=3", "S=a:b${HOME}", "URL=http://a//b"}, Skipped: []string{"${localEnv:SECRET}", "runArgs"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsNameTheirPlace(t *testing.T) {
	for content, want := range map[string]string{
		"{\n\"é\": é}":              ":2:6: ",
		"":                          ":1:1: ",
		"[]":                        "the file must be an object",
		`{"image": ["a"]}`:          "image must be a string",
		strings.Repeat("[", 500000): ":1:101: nested deeper",
		`{"dockerFile": "Absent"}`:  "Absent does not exist",
	} {
		if _, _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", content, err, want)
		}
	}
}

func TestFindOrder(t *testing.T) {
	project := t.TempDir()
	var want []string
	for _, name := range []string{
		".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/a/devcontainer.json", ".devcontainer/a/b/devcontainer.json",
	} {
		want = append(want, filepath.Join(project, name))
		if err := disk.Write(filepath.Join(project, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := Find(project); !reflect.DeepEqual(got, want[:3]) {
		t.Errorf("got %q", got)
	}
}
