package devcontainer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

// resolveIn writes files into the project's .devcontainer, and resolves them with no consent.
func resolveIn(t *testing.T, project string, files map[string]string) (Setup, error) {
	t.Helper()
	for name, text := range files {
		if err := disk.Write(filepath.Join(project, folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, err := Open(project, Find(project)[0], nil)
	if err != nil {
		return Setup{}, err
	}
	return file.Resolve(Inputs{})
}

func TestNothingReachesTheHostUnasked(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	const composed = `{"dockerComposeFile": "c.yaml", "service": "a"}`
	for _, c := range []struct{ config, compose, want string }{
		{config: `{"build": {"dockerfile": "D", "context": "../.git"}}`, want: "build the image from the files in"},
		{config: `{"build": {"dockerfile": "D", "context": "../agentbox-worktrees/b"}}`, want: "build the image from the files in"},
		{config: `{"mounts": ["type=tmpfs,target=/x,tmpfs-size=${localEnv:SECRET}"]}`, want: "with the option tmpfs-size"},
		{config: `{"mounts": ["type=volume,target=/x,volume-opt=device=/"]}`, want: "with the option volume-opt"},
		{config: `{"mounts": ["type=bind,target=/x,source=${localWorkspaceFolder}/out${localEnv:UNSET}"]}`, want: "a link to /usr"},
		{config: `{"runArgs": ["-v/usr:/x"]}`, want: "read and write /usr"},
		{config: `{"runArgs": ["--privileged=1"]}`, want: "all of this machine's devices"},
		{config: `{"image": "x/${localEnv:SECRET}"}`, want: "${localEnv:SECRET}"},
		{composed, "services: {a: {env_file: [!!binary L3g=]}}", "the tag !!binary"},
		{composed, "services: {a: {}}\n---\nservices: {a: {privileged: true}}", "a second document"},
		{composed, "include: [/elsewhere.yaml]", "have compose read /elsewhere.yaml"},
		{composed, "services: {a: {extends: {file: '${WHERE}', service: b}}}", "have compose read (${WHERE})"},
		{composed, "services: {a: {}, b: {provider: {type: x}}}", "run a program on your machine"},
		{composed, "services: {a: {volumes: ['v:/v']}}\nvolumes: {v: {driver_opts: {device: /}}}", "make the volume v with driver_opts"},
		{composed, "services: {a: {secrets: [s]}}\nsecrets: {s: {file: /usr/s}}", "read /usr/s"},
	} {
		project := disk.Real(t.TempDir())
		if err := os.Symlink("/usr", filepath.Join(project, "out")); err != nil {
			t.Fatal(err)
		}
		setup, err := resolveIn(t, project, map[string]string{fileName: c.config, "c.yaml": c.compose})
		said, _ := json.Marshal(setup.Asks)
		if err != nil {
			said = []byte(err.Error())
		}
		all, _ := json.Marshal(setup)
		granted := setup.Privileged || strings.Contains(string(all), "hunter2") || strings.Contains(string(all), `"kind":"bind"`)
		if !strings.Contains(string(said), c.want) || granted {
			t.Errorf("%s %s: want %q, got %s\n%s", c.config, c.compose, c.want, said, all)
		}
	}
}

func TestConsentEndsWithAScript(t *testing.T) {
	for command, script := range map[string]string{
		"cd .devcontainer/bin && ./go.sh": "bin/go.sh", "bash .devcontainer/setup": "setup", "npm run prepare": "../package.json",
	} {
		project, ids := disk.Real(t.TempDir()), map[string]bool{}
		for _, content := range []string{"one", "two"} {
			setup, err := resolveIn(t, project, map[string]string{fileName: `{"initializeCommand": "` + command + `"}`, script: content})
			if err != nil {
				t.Fatal(err)
			}
			ids[setup.Asks[0].ID()] = true
		}
		if len(ids) != 2 {
			t.Errorf("%s: the consent outlasts a change of %s", command, script)
		}
	}
}

func TestEnvFileFromAnyEditor(t *testing.T) {
	t.Setenv("FORWARDED", "yes")
	project := disk.Real(t.TempDir())
	if _, err := resolveIn(t, project, map[string]string{
		fileName: `{"image": "x", "runArgs": ["--env-file=.devcontainer/env"]}`, "env": "\ufeffA =café\r\n \r\n  # note\r\nFORWARDED \t",
	}); err != nil {
		t.Fatal(err)
	}
	file, _ := Open(project, Find(project)[0], nil)
	setup, err := file.Resolve(Inputs{Granted: func(Ask) bool { return true }})
	var got []string
	for _, variable := range setup.ContainerEnv {
		got = append(got, variable.Name+"="+variable.Value[0].Value)
	}
	if err != nil || strings.Join(got, "|") != "A=café|FORWARDED=yes" {
		t.Errorf("got %q, %v", got, err)
	}
}
