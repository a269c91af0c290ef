package testscripts

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

const environmentMark = "-- environment --"

// ownVariables are those that agentbox sets and the reference CLI does not, or that name the container.
var ownVariables = slices.Concat(config.ProxyVariables, strings.Fields(`AGENTBOX_SESSION_PATH BROWSER HOSTNAME LANG NO_COLOR NODE_EXTRA_CA_CERTS
	NPM_CONFIG_GLOBALCONFIG GIT_SSL_CAINFO REQUESTS_CA_BUNDLE SSL_CERT_FILE SHELL TZ OLDPWD SHLVL _
	NPM_CONFIG_CACHE pnpm_config_store_dir YARN_GLOBAL_FOLDER YARN_CACHE_FOLDER COREPACK_HOME BUN_INSTALL_CACHE_DIR PLAYWRIGHT_BROWSERS_PATH
	PUPPETEER_CACHE_DIR CYPRESS_CACHE_FOLDER GOMODCACHE GOCACHE PIP_CACHE_DIR UV_CACHE_DIR UV_LINK_MODE UV_PYTHON_INSTALL_DIR COMPOSER_CACHE_DIR
	BUNDLE_USER_CACHE BUNDLE_GLOBAL_GEM_CACHE GRADLE_USER_HOME CARGO_HOME CARGO_INSTALL_ROOT MAVEN_OPTS GIT_CONFIG_SYSTEM`))

// sidebyside [FLAG…] runs the project's observe.sh in box b, and prints its output. On docker it also
// runs it under @devcontainers/cli, in a copy of the project, and fails unless output and environment agree.
func cmdSideBySide(ts *testscript.TestScript, flags []string) {
	observe := []string{"sh", "-c", "sh observe.sh && echo " + environmentMark + " && env"}
	ts.Check(ts.Exec("agentbox", slices.Concat([]string{"b"}, flags, []string{"--"}, observe)...))
	ours, said := ts.ReadFile("stdout"), ts.ReadFile("stderr")
	output, environment, _ := strings.Cut(ours, environmentMark)
	if ts.Getenv("ENGINE") == "docker" {
		wanted, wantedEnvironment, _ := strings.Cut(runReference(ts, observe), environmentMark)
		if output != wanted {
			ts.Fatalf("agentbox:\n%s\nthe reference CLI:\n%s", output, wanted)
		}
		if has, wanted := variablesToCompare(environment), variablesToCompare(wantedEnvironment); !slices.Equal(has, wanted) {
			ts.Fatalf("agentbox has %q\nthe reference CLI has %q", has, wanted)
		}
	}
	fmt.Fprint(ts.Stdout(), output)
	fmt.Fprint(ts.Stderr(), said)
}

// referenceBuild lets one reference CLI build at a time. Each gives the image that holds its features the same fixed name.
var referenceBuild sync.Mutex

func runReference(ts *testscript.TestScript, command []string) string {
	dir := filepath.Join(ts.Getenv("WORK"), "reference", ts.Getenv("PROJECT"))
	ts.Check(ts.Exec("git", "clone", "-q", ".", dir))
	project := ts.Getenv("PROJECT") + "_devcontainer"
	// The log is of agentbox's calls.
	calls := filepath.Join(ts.Getenv("WORK"), "calls")
	defer func(ours string) { ts.Check(disk.Write(calls, []byte(ours), 0o600)) }(ts.ReadFile(calls))
	// By the engine's own name, as the script's wrapper is gone by then.
	ts.Defer(func() {
		_ = exec.Command("sh", "-c", `
			for label in "devcontainer.local_folder=$1" "com.docker.compose.project=$2"; do docker rm -f -v $(docker ps -aq --filter "label=$label"); done
			docker network rm "$2_default"; docker volume rm $(docker volume ls -q | grep -F "$3")
			docker rmi $(docker images --format '{{.Repository}}:{{.Tag}}' | grep -F "$3")`, "clean", dir, project, ts.Getenv("PROJECT")).Run()
	})
	// What root has made there would outlast the test.
	defer func() {
		_ = ts.Exec("docker", "run", "--rm", "--network=none", "-v", dir+":/w", baseImage, "chown", "-R", ts.Getenv("UID"), "/w")
	}()
	const up = `devcontainer up --workspace-folder "$0" --buildkit never --no-lockfile 2>"$0.log" || { tail -n 30 "$0.log"; false; }`
	referenceBuild.Lock()
	err := ts.Exec("sh", "-c", up, dir)
	referenceBuild.Unlock()
	ts.Check(err)
	ts.Check(ts.Exec("devcontainer", append([]string{"exec", "--workspace-folder", dir}, command...)...))
	return ts.ReadFile("stdout")
}

func variablesToCompare(environment string) (lines []string) {
	for line := range strings.SplitSeq(strings.TrimSpace(environment), "\n") {
		name, value, _ := strings.Cut(line, "=")
		if name == "PATH" {
			value = strings.Join(slices.DeleteFunc(strings.Split(value, ":"), func(dir string) bool {
				return strings.HasPrefix(dir, config.BoxLayer) || strings.HasPrefix(dir, config.BoxHome) || strings.HasPrefix(dir, config.BoxPrivate)
			}), ":")
		}
		if !slices.Contains(ownVariables, name) {
			lines = append(lines, name+"="+value)
		}
	}
	slices.Sort(lines)
	return lines
}

// registry start|stop runs a real docker-registry at $REGISTRY, on loopback. The script's
// htpasswd file, if it has one, makes it private.
func cmdRegistry(ts *testscript.TestScript, args []string) {
	work := ts.Getenv("WORK")
	if args[0] == "stop" {
		ts.Check(ts.Exec("kill", "-KILL", ts.Getenv("REGISTRY_PID")))
		return
	}
	cmdFreePort(ts, []string{"PORT"})
	address, file := "127.0.0.1:"+ts.Getenv("PORT"), filepath.Join(work, "registry.yml")
	settings := fmt.Sprintf("version: 0.1\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", address, filepath.Join(work, "registry"))
	if users := filepath.Join(work, "htpasswd"); disk.Exists(users) {
		settings += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", users)
	}
	ts.Check(disk.Write(file, []byte(settings), 0o600))
	server := exec.Command("docker-registry", "serve", file)
	ts.Check(server.Start())
	ts.Defer(func() { _, _ = server.Process.Kill(), server.Wait() })
	ts.Setenv("REGISTRY", "localhost:"+ts.Getenv("PORT"))
	ts.Setenv("REGISTRY_PID", fmt.Sprint(server.Process.Pid))
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if connection, err := net.Dial("tcp", address); err == nil {
			ts.Check(connection.Close())
			return
		}
	}
	ts.Fatalf("the registry does not answer")
}
