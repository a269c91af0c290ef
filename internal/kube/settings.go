// Package kube is the backend that runs a task as a Pod on Kubernetes, through the user's own kubectl.
//
// A Pod has two containers of the same image. The container "box" runs the task. The container "files" only waits, with the same
// volumes, so that the host can fill those before the task and read them after it. Images are built, and helpers run, on the user's engine.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// Name starts each reference to this backend.
const Name = "kubernetes"

// Settings say where and how Pods are made.
type Settings struct {
	Context, Namespace string
	// Registry is where images go, and Engine the reference of the backend that builds them.
	Registry, Engine string
	// Template is the path of the user's additions to each Pod, or "".
	Template string
	// AcceptOpenNetwork lets a Pod start even if it has a way round the gateway.
	AcceptOpenNetwork bool

	// kubeconfig is the value of KUBECONFIG, so that a later command in another shell finds the same cluster.
	kubeconfig string
	// client tells this installation's Pods from those of others in the same namespace, whose boxes may have the same names.
	client string
}

func (s *Settings) texts() map[string]*string {
	return map[string]*string{
		"context": &s.Context, "namespace": &s.Namespace, "registry": &s.Registry, "engine": &s.Engine, "template": &s.Template,
		"kubeconfig": &s.kubeconfig, "client": &s.client,
	}
}

const openNetworkKey = "accept-open-network"

// Reference holds all of the settings.
func (s Settings) Reference() string {
	values := url.Values{}
	for key, text := range s.texts() {
		if *text != "" {
			values.Set(key, *text)
		}
	}
	if s.AcceptOpenNetwork {
		values.Set(openNetworkKey, "true")
	}
	return Name + " " + values.Encode()
}

func parseReference(reference string) (s Settings, err error) {
	values, err := url.ParseQuery(strings.TrimPrefix(reference, Name+" "))
	for key, text := range s.texts() {
		*text = values.Get(key)
	}
	s.AcceptOpenNetwork = values.Has(openNetworkKey)
	if err != nil || s.Context == "" || s.Namespace == "" || s.client == "" {
		return s, ui.Fail("%q names no cluster", reference).Hint("submit the task again with --kubernetes")
	}
	return s, nil
}

// Place names the namespace for the user.
func (s Settings) Place() string { return "namespace " + s.Namespace + " of " + s.Context }

// Readable returns a backend's reference as a user should see it. Only the reference of a cluster needs rewording.
func Readable(reference string) string {
	settings, err := parseReference(reference)
	if err != nil {
		return reference
	}
	return "Kubernetes, in " + settings.Place()
}

// TemplateFile is in the settings folder, and is used unless the user names another.
const TemplateFile = "kubernetes-pod.yaml"

var namespacePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`) })

// Complete checks the user's settings, and fills in kubectl's current context and namespace. It does not contact the cluster.
func (s Settings) Complete(ctx context.Context, runner proc.Runner, dirs config.Dirs) (Settings, error) {
	if err := s.checkRegistry(); err != nil {
		return s, err
	}
	if usual := dirs.Setting(TemplateFile); s.Template == "" && disk.Exists(usual) {
		s.Template = usual
	}
	if s.Template != "" {
		s.Template = absolute(s.Template)
	}
	if _, err := readTemplate(s.Template); err != nil {
		return s, err
	}
	s.kubeconfig = strings.Join(lists.Map(filepath.SplitList(os.Getenv("KUBECONFIG")), absolute), string(filepath.ListSeparator))
	if err := s.readContext(ctx, runner); err != nil {
		return s, err
	}
	if !namespacePattern().MatchString(s.Namespace) {
		return s, ui.Usage("--namespace: %.80q is not a valid name for a namespace", s.Namespace).Hint("`kubectl get namespaces` lists them")
	}
	var err error
	s.client, err = clientID(ctx, dirs.State)
	return s, err
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil && path != "" {
		return whole
	}
	return path
}

// checkRegistry insists on a host, since an engine would take any other name for one on Docker Hub.
func (s *Settings) checkRegistry() error {
	const hint = "name a registry that you can push to and the cluster can pull from, such as --registry registry.example.com/team"
	if s.Registry == "" {
		return ui.Usage("--kubernetes needs --registry").Hint(hint)
	}
	s.Registry = strings.TrimSuffix(s.Registry, "/")
	host, _, _ := strings.Cut(s.Registry, "/")
	_, err := name.NewRepository(s.repository())
	if err != nil || strings.HasPrefix(host, "-") || strings.Contains(s.Registry, "//") || !strings.ContainsAny(host, ".:") && host != "localhost" {
		return ui.Usage("--registry: %.200q is not HOST or HOST/PATH", s.Registry).Hint(hint)
	}
	return nil
}

func (s Settings) repository() string { return s.Registry + "/agentbox" }

func (s *Settings) readContext(ctx context.Context, runner proc.Runner) error {
	if !proc.Installed(program) {
		return ui.Fail("--kubernetes needs kubectl, which is not on PATH").Hint("install it: https://kubernetes.io/docs/tasks/tools/")
	}
	var view struct {
		Contexts []struct {
			Name    string
			Context struct{ Namespace string }
		}
	}
	out, err := runner.Output(ctx, kubectl{Settings: *s}.command("config", "view", "--minify", "--output=json"))
	if err == nil {
		err = json.Unmarshal([]byte(out), &view)
	}
	if err != nil || len(view.Contexts) == 0 {
		return ui.Fail("kubectl has no such context: %v", err).Hint("choose one of `kubectl config get-contexts` with --kubernetes=NAME")
	}
	s.Context = view.Contexts[0].Name
	s.Namespace = cmp.Or(s.Namespace, view.Contexts[0].Context.Namespace, "default")
	return nil
}

// clientID is random, and stays the same for a state folder.
func clientID(ctx context.Context, stateDir string) (string, error) {
	path := filepath.Join(stateDir, "kubernetes-client")
	release, err := disk.Lock(ctx, filepath.Join(stateDir, "locks", "kubernetes-client"), func() {})
	if err != nil {
		return "", err
	}
	defer release()
	if id, _ := os.ReadFile(path); len(id) > 0 {
		return string(id), nil
	}
	id := disk.RandomName()
	return id, disk.WriteDurably(path, []byte(id))
}
