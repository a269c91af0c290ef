package kube

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"agentbox/internal/disk"
	"agentbox/internal/health"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

const roleHint = "ask the cluster's administrator for the Role in docs/kubernetes.md; `agentbox doctor --kubernetes` checks it"

type permission struct {
	Verb        string `json:"verb"`
	Group       string `json:"group"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace"`
}

func (p permission) String() string {
	return strings.TrimSuffix(p.Verb+" "+p.Resource+"/"+p.Subresource, "/")
}

// permissions are all that a task needs. The manual has them as a Role.
var permissions = []permission{
	{Verb: "create", Resource: "pods"}, {Verb: "get", Resource: "pods"}, {Verb: "list", Resource: "pods"},
	{Verb: "watch", Resource: "pods"}, {Verb: "delete", Resource: "pods"},
	{Verb: "create", Resource: "pods", Subresource: "exec"},
	{Verb: "list", Resource: "events"},
	{Verb: "create", Group: "networking.k8s.io", Resource: "networkpolicies"},
	{Verb: "list", Group: "networking.k8s.io", Resource: "networkpolicies"},
}

type accessReview struct {
	objectType
	Spec struct {
		ResourceAttributes permission `json:"resourceAttributes"`
	} `json:"spec"`
	Status struct {
		Allowed bool `json:"allowed"`
	} `json:"status"`
}

func (k kubectl) checkPermissions(ctx context.Context) error {
	missing := make([]string, len(permissions))
	reviews, ctx := errgroup.WithContext(ctx)
	for i, needed := range permissions {
		review := accessReview{objectType: objectType{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"}}
		needed.Namespace = k.Namespace
		review.Spec.ResourceAttributes = needed
		ask := func() error {
			answer, err := create(ctx, k, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
			if !answer.Status.Allowed {
				missing[i] = needed.String()
			}
			return err
		}
		if i > 0 {
			reviews.Go(ask)
		} else if err := ask(); err != nil { // the first goes alone, as a login may open the user's browser
			return err
		}
	}
	if err := reviews.Wait(); err != nil {
		return err
	}
	if missing = lists.Without(missing, []string{""}); len(missing) > 0 {
		return ui.Fail("in %s you may not %s", k.Place(), strings.Join(missing, ", ")).Hint(roleHint)
	}
	return nil
}

// CheckAccess fails if the cluster does not answer, or a permission is missing. It remembers a success for an hour.
func (s Settings) CheckAccess(ctx context.Context, runner proc.Runner, cacheDir string) error {
	mark := filepath.Join(cacheDir, "cluster-access", disk.HashName(s.kubeconfig, s.Context, s.Namespace))
	if info, err := os.Stat(mark); err == nil && time.Since(info.ModTime()) < time.Hour {
		return nil
	}
	if err := (kubectl{Settings: s, runner: runner}).checkPermissions(ctx); err != nil {
		return err
	}
	return disk.Write(mark, nil, 0o600)
}

func (c *cluster) CheckHealth(ctx context.Context, report *health.Report) error {
	report.OK("engine", "%s builds the image", c.Backend.Name())
	out, err := c.call(ctx, "get", "/version", nil)
	if err != nil {
		return err
	}
	var version struct{ GitVersion string }
	if err := json.Unmarshal(out, &version); err != nil {
		return err
	}
	report.OK("cluster", "%s: Kubernetes %s", c.Context, version.GitVersion)
	if err := c.checkPermissions(ctx); err != nil {
		return err
	}
	report.OK("permissions", "you have all that a task needs in namespace %s", c.Namespace)
	report.Warn("processes", "a Pod cannot limit its own number of processes", "the cluster's administrator can set the kubelet's podPidsLimit")
	if c.AcceptOpenNetwork {
		report.Warn("isolation", "not checked, so a task may be able to bypass the gateway", "leave out --accept-open-network")
	}
	return nil
}
