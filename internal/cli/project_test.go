package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

func TestWhichOfAProjectsFlagsApplyWithoutConsent(t *testing.T) {
	for _, test := range []struct{ user, project, line, want string }{
		{"", "--preset go\n--apt jq\n--safe\n--block-folder keys", "start", "--preset=go --apt=jq --safe=true --block-folder=keys"},
		{"", "\ufeff--agent codex\r\n--image rust:1\r\n--net allowlist", "start", "--agent=codex --image=rust:1 --net=allowlist"},
		{"", "--ssh\n--mount /:/host\n--env TOKEN\n--env A=1\n--port 80\n--allow a.test\n--sudo\n--image /etc\n--oci-runtime x", "start", ""},
		{"", "--image ../outside\n--worktree-dir /tmp\n--history all\n--dangerously-skip-permissions", "start", ""},
		{"--safe\n--net none", "--no-safe\n--net allowlist", "start", "--safe=true --net=none"},
		{"", "--staged\n--image a/../../../${HOME}/Dockerfile", "start", ""},
		{
			"--history none\n--no-setup\n--no-devcontainer", "--history 1\n--setup\n--devcontainer auto", "start",
			"--history=none --no-setup=true --no-devcontainer=true",
		},
		{"--ssh", "--no-ssh", "start", "--ssh=false"},
		{"--agent none", "--agent codex", "start", "--agent=none"},
		{"--memory 2g\n--cpus 2", "--memory 4g\n--cpus 1", "start", "--memory=2g --cpus=1"},
		{"", "--memory 64g", "start --safe", "--safe=true"},
		{"", "--preset go", "start --preset rust", "--preset=rust"},
		{"", "--ssh", "start --trust-project --dry-run", "--ssh=true --trust-project=true --dry-run=true"},
		{"", "--ssh", "start --trust-project --safe", "--trust-project=true --safe=true"},
		{"--preset rust\n--memory 1g", "--preset go\n--staged\n--mount /:/host", "task run", "--preset=go"},
		{"", "--preset go", "try", ""},
	} {
		project := t.TempDir()
		t.Chdir(project)
		if err := disk.Write(filepath.Join(project, config.ProjectFlagsFile), []byte(test.project), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := mergeDefaults(t, test.user, nil, test.line); got != test.want || err != nil {
			t.Errorf("%+v: got %q and %v", test, got, err)
		}
	}
}

func TestABadLineInAProjectsFileIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	_ = os.Mkdir(".agentbox", 0o700)
	for _, line := range []string{"--no-such-flag", "--memory lots", "--trust-project", "--trust-devcontainer"} {
		if err := os.WriteFile(config.ProjectFlagsFile, []byte("# a comment\n"+line), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := mergeDefaults(t, "", nil, "start"); err == nil || !strings.Contains(err.Error(), ".agentbox/default-flags:2") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
