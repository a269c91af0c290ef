package testscripts

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"agentbox/internal/backend/backendtest"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/kube"
	"agentbox/internal/proc"
)

//go:embed lab/kubernetes/role.yaml
var leastRole string

func TestTheManualHasTheRoleThatTheLabUses(t *testing.T) {
	manual, err := os.ReadFile("../docs/kubernetes.md")
	if err != nil || !strings.Contains(string(manual), leastRole) {
		t.Errorf("docs/kubernetes.md lacks lab/kubernetes/role.yaml: %v", err)
	}
}

// makeNamespace is a script whose argument names a new namespace. That enforces the restricted standard, and the developer has the Role there.
const makeNamespace = `set -e
admin="kubectl --context admin --namespace $1"
$admin create namespace "$1"
$admin label namespace "$1" pod-security.kubernetes.io/enforce=restricted
$admin create --filename -
$admin create rolebinding agentbox --role agentbox --user developer
$admin wait --for=create --timeout=2m serviceaccount/default`

// createNamespace runs makeNamespace. A nil env stands for the test's own environment.
func createNamespace(name string, env []string) error {
	create := exec.Command("sh", "-c", makeNamespace, "sh", name)
	create.Env, create.Stdin = env, strings.NewReader(leastRole)
	if out, err := create.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// namespace NAME makes one in the lab's cluster, and sends the script's tasks there. $ADMIN and $THERE are flags for kubectl.
func cmdNamespace(ts *testscript.TestScript, args []string) {
	env := []string{"PATH=" + ts.Getenv("PATH"), "HOME=" + ts.Getenv("HOME"), "KUBECONFIG=" + ts.Getenv("KUBECONFIG")}
	ts.Check(createNamespace(args[0], env))
	ts.Defer(func() { // a Pod that a failed script has left would take the next one's room
		remove := exec.Command("kubectl", "--context=admin", "delete", "namespace", "--wait=false", args[0])
		remove.Env = env
		_ = remove.Run()
	})
	ts.Setenv("AGENTBOX_NAMESPACE", args[0])
	ts.Setenv("AGENTBOX_REGISTRY", ts.Getenv("REGISTRY"))
	ts.Setenv("ADMIN", "--context=admin")
	ts.Setenv("THERE", "--namespace="+args[0])
}

func TestLabContract(t *testing.T) {
	kubeconfig := os.Getenv("AGENTBOX_LAB_KUBECONFIG")
	if kubeconfig == "" {
		t.Skip("needs a cluster: ./dev.sh lab kubernetes")
	}
	t.Setenv("KUBECONFIG", kubeconfig)
	settings := kube.Settings{Namespace: "contract-" + disk.RandomName(), Registry: os.Getenv("AGENTBOX_LAB_REGISTRY"), Engine: "docker"}
	if err := createNamespace(settings.Namespace, nil); err != nil {
		t.Fatal(err)
	}
	settings, err := settings.Complete(t.Context(), proc.Runner{}, config.Dirs{State: t.TempDir(), Settings: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	chosen, _, err := kube.Finder{CacheDir: t.TempDir()}.Choose(t.Context(), settings.Reference())
	if err != nil {
		t.Fatal(err)
	}
	backendtest.Contract(t, chosen, baseImage)
}
