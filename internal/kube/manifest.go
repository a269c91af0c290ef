package kube

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

const (
	boxContainer   = "box"
	filesContainer = "files"

	managedByLabel = "app.kubernetes.io/managed-by"
	clientLabel    = "agentbox.client"
	// nameKey is a label with a hash of the container's name, and an annotation with the name itself.
	nameKey = "agentbox.container"
	// podLabel is different for each Pod, so that its NetworkPolicy selects no other.
	podLabel = "agentbox.pod"

	// marksDir is a volume through which the container "files" lets the box begin.
	marksDir = "/.agentbox/pod"
)

var (
	//go:embed box.sh
	boxScript string
	//go:embed files.sh
	filesScript string
)

// checkSpec refuses what a Pod of the restricted standard cannot do.
func checkSpec(spec runtime.Spec) error {
	switch {
	case spec.AsRoot || spec.User.UID == 0 || spec.Privileged || len(spec.CapAdd)+len(spec.SecurityOpt)+len(spec.Extra) > 0:
		return ui.Fail("on Kubernetes, a task cannot have root, capabilities or a devcontainer's runArgs").Hint("add --no-devcontainer")
	case spec.Network != "none":
		return ui.Fail("on Kubernetes, a task has no network but the gateway, and no services").Hint("leave out --net host and --with")
	}
	for _, mount := range spec.Mounts {
		if mount.Type != backend.Volume && mount.Type != "tmpfs" {
			return ui.Fail("on Kubernetes, a task cannot mount %s", mount.Source).Hint("run it on this machine")
		}
	}
	return nil
}

// literal keeps Kubernetes from expanding $(NAME) in a command or a variable.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

var notInAName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^a-z0-9]+`) })

// newPod has no image yet. The cluster completes its name, so a Pod that lingers on a lost node never blocks the next attempt.
func newPod(spec runtime.Spec, added template, client, arch string) pod {
	prefix := notInAName().ReplaceAllString(strings.ToLower(spec.Name), "-")
	p := pod{
		objectType: objectType{APIVersion: "v1", Kind: "Pod"},
		Metadata: metadata{
			GenerateName: strings.Trim(prefix[:min(len(prefix), 50)], "-") + "-",
			Labels: overlaid(added.Metadata.Labels, map[string]string{
				managedByLabel: "agentbox", clientLabel: client, nameKey: disk.HashName(spec.Name), podLabel: disk.RandomName(),
			}),
			// Karpenter would evict the Pod merely to save a node.
			Annotations: overlaid(map[string]string{"karpenter.sh/do-not-disrupt": "true"}, added.Metadata.Annotations),
		},
		Spec: podSpec{
			placement: added.Spec, RestartPolicy: "Never", RuntimeClassName: spec.OCIRuntime,
			ActiveDeadlineSeconds:         int64(cmp.Or(spec.Deadline, time.Hour).Seconds()),
			TerminationGracePeriodSeconds: 30, // the time that the host has to fetch the work of an evicted Pod
			SecurityContext:               podSecurity{RunAsNonRoot: true, RunAsUser: spec.User.UID, RunAsGroup: spec.User.GID},
		},
	}
	p.Metadata.Annotations[nameKey] = spec.Name
	p.Spec.SecurityContext.SeccompProfile.Type = "RuntimeDefault"
	p.Spec.NodeSelector = overlaid(map[string]string{"kubernetes.io/os": "linux", "kubernetes.io/arch": arch}, added.Spec.NodeSelector)
	for _, label := range spec.Labels {
		key, value, _ := strings.Cut(label, "=")
		p.Metadata.Labels[key] = value
	}
	box := newContainer(boxContainer, slices.Concat([]string{boxScript, "box", marksDir, cmp.Or(spec.Workdir, "/")}, spec.Entry), spec.Env)
	box.Stdin, box.TTY = spec.Terminal, spec.Terminal
	box.Resources.Limits = amountsOf(spec.CPUs, spec.Memory)
	box.Resources.Requests = box.Resources.Limits
	files := newContainer(filesContainer, []string{filesScript, "files", marksDir}, nil) // a project's variables must not steer the check there
	files.Resources = resources{Requests: amountsOf(0.01, 32<<20), Limits: amountsOf(1, 1<<30)}
	for i, mount := range podMounts(spec.Mounts) {
		made := volume{Name: "volume-" + strconv.Itoa(i), EmptyDir: &emptyDir{}}
		if mount.Type == "tmpfs" {
			made.EmptyDir.Medium = "Memory"
		}
		p.Spec.Volumes = append(p.Spec.Volumes, made)
		box.VolumeMounts = append(box.VolumeMounts, volumeMount{Name: made.Name, MountPath: mount.Target, ReadOnly: mount.ReadOnly})
		files.VolumeMounts = append(files.VolumeMounts, volumeMount{Name: made.Name, MountPath: mount.Target})
	}
	p.Spec.Containers = []container{files, box}
	return p
}

// overlaid returns a new map, in which the second one's values win.
func overlaid(under, over map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

// newContainer starts in the root folder, because the node would make any other that is missing, and make it root's.
func newContainer(name string, scriptWithArgs, env []string) container {
	c := container{Name: name, WorkingDir: "/", Command: lists.Map(append([]string{"/bin/sh", "-c"}, scriptWithArgs...), literal)}
	c.SecurityContext.ReadOnlyRootFilesystem = true
	c.SecurityContext.Capabilities.Drop = []string{"ALL"}
	for _, entry := range env {
		key, value, _ := strings.Cut(entry, "=")
		c.Env = append(c.Env, variable{Name: key, Value: literal(value)})
	}
	return c
}

// amountsOf leaves out what is 0.
func amountsOf(cpus float64, memory int64) (a amounts) {
	if cpus > 0 {
		a.CPU = fmt.Sprintf("%.0fm", math.Ceil(cpus*1000))
	}
	if memory > 0 {
		a.Memory = fmt.Sprintf("%dKi", (memory+1023)/1024)
	}
	return a
}

// podMounts leaves out each writable volume that lies in another, where it is an ordinary folder. The folders that lead to a mount
// would belong to root.
func podMounts(wanted []runtime.Mount) (mounts []runtime.Mount) {
	all := slices.Concat(wanted, []runtime.Mount{{Target: "/tmp"}, {Target: "/var/tmp"}, {Target: marksDir, ReadOnly: true}})
	slices.SortStableFunc(all, func(a, b runtime.Mount) int { return strings.Compare(a.Target, b.Target) })
	for _, mount := range all {
		var around *runtime.Mount
		for _, outer := range mounts {
			if disk.IsWithin(outer.Target, mount.Target) {
				around = &outer
			}
		}
		if around == nil || around.Target != mount.Target && around.ReadOnly != mount.ReadOnly {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

// denyAll returns the policy that cuts a Pod off. The cluster removes it once the Pod is gone.
func denyAll(owner pod) networkPolicy {
	policy := networkPolicy{
		objectType: objectType{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"},
		Metadata: metadata{
			Name: owner.Metadata.Name, Labels: map[string]string{managedByLabel: "agentbox"},
			OwnerReferences: []ownerReference{{objectType: owner.objectType, Name: owner.Metadata.Name, UID: owner.Metadata.UID}},
		},
	}
	policy.Spec.PodSelector.MatchLabels = map[string]string{podLabel: owner.Metadata.Labels[podLabel]}
	policy.Spec.PolicyTypes = []string{"Ingress", "Egress"}
	return policy
}
