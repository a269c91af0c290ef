package preset

import (
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

func TestChoose(t *testing.T) {
	const script = "#!/bin/sh\n"
	for _, c := range []struct {
		flag, command string
		files         map[string]string
		want          string
	}{
		{"", "make", nil, ""},
		{"", "npm ci", map[string]string{"p/composer.json": "{}"}, "node"},
		{"", "make", map[string]string{"p/composer.json": `{"require": {"php": "^8.3.1"}}`, "p/package.json": "{}"}, "php:8.3"},
		{"", "sh -c cd;cargo", map[string]string{"p/rust-toolchain.toml": "[toolchain]\r\nchannel = \"1.80.1\""}, "rust:1.80"},
		{"", "npm", map[string]string{"p/.nvmrc": "\ufeffv22.3.0\r\n", "p/sub/package.json": `{"engines": {"node": ">=18"}}`}, "node:22"},
		{"", "npm", map[string]string{"p/.nvmrc": "lts/Iron\r\n"}, "node:20"},
		{"", "npm", map[string]string{"p/.nvmrc": "lts/*", "p/sub/package.json": `{"engines": {"node": ">=18"}}`}, "node:18"},
		{"", "npm", map[string]string{"p/.nvmrc": "22", "bin/node": script + `case $PWD in */sub) echo v21.1.0; esac`}, "node:21"},
		{"", "npm", map[string]string{"p/.nvmrc": "22", "bin/node": script + "echo install v21.1.0 first; exit 1"}, "node:22"},
		{"", "npm", map[string]string{"p/.tool-versions": "nodejs path:evil", "bin/node": script + `[ $PWD = / ] && echo v21.1.0`}, "node:21"},
		{"", "npm", map[string]string{"p/bin/node": script + "echo v21.1.0"}, "node"},
		{"node:20.1", "npm", map[string]string{"bin/node": script + "echo v21.1.0"}, "node:20.1"},
		{"go", "npm", map[string]string{"p/go.mod": "go 1.22.1\n", "bin/go": script + `[ $PWD = / ] && echo go version go1.25.3`}, "go:1.25"},
		{"", "bundle", map[string]string{"p/.ruby-version": "ruby-3.3.5"}, "ruby:3.3"},
		{"", "pip", map[string]string{"p/pyproject.toml": `requires-python = ">=3.11"`}, "python:3.11"},
		{"node:20 AS x", "", nil, "error"},
		{"java", "", nil, "error"},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir+"/p/bin:"+dir+"/bin")
		for name, content := range c.files {
			if err := disk.Write(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		if err := disk.Write(dir+"/p/sub/file", nil, 0o644); err != nil {
			t.Fatal(err)
		}
		choice, err := Project{Dirs: []string{dir + "/p/sub", dir + "/p"}}.Choose(t.Context(), c.flag, strings.Fields(c.command))
		if got := choice.String(); (err != nil) != (c.want == "error") || err == nil && got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
