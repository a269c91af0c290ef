package kube

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"agentbox/internal/backend"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Create returns once both containers of the Pod are waiting. After a failure, the Pod may be left for Remove.
func (c *cluster) Create(ctx context.Context, spec runtime.Spec, say backend.Say) error {
	added, err := readTemplate(c.Template)
	if err = errors.Join(err, checkSpec(spec)); err != nil {
		return err
	}
	wanted := newPod(spec, added, c.client, c.Capabilities().Platform)
	var image pushedImage
	checks, checksCtx := errgroup.WithContext(ctx)
	checks.Go(func() error { return c.checkOtherPolicies(checksCtx, wanted.Metadata.Labels) })
	checks.Go(func() error { return c.checkNameIsFree(checksCtx, spec.Name) })
	checks.Go(func() (err error) {
		image, err = c.push(checksCtx, spec.Image, say)
		return err
	})
	if err := errors.Join(checks.Wait(), c.rememberPlace()); err != nil {
		return err
	}
	for i := range wanted.Spec.Containers {
		wanted.Spec.Containers[i].Image = image.byDigest
	}
	made, err := c.createWithinQuota(ctx, wanted, say)
	if err != nil {
		return err
	}
	c.podNames.Store(spec.Name, made.Metadata.Name)
	if _, err := create(ctx, c.kubectl, c.policiesPath(), denyAll(made)); err != nil {
		return err
	}
	if i := slices.IndexFunc(made.Spec.Volumes, func(v volume) bool { return v.EmptyDir == nil }); i >= 0 {
		say("warning: the cluster has added the volume %s to the Pod, which may hold a credential", made.Spec.Volumes[i].Name)
	}
	starting := startWatch{cluster: c, say: say, image: image}
	return c.awaitPod(ctx, made.Metadata.Name, starting.isOver)
}

func (c *cluster) checkNameIsFree(ctx context.Context, name string) error {
	found, err := c.findPod(ctx, name)
	if found != nil {
		return ui.Fail("%w: Pod %s", backend.ErrNameTaken, found.Metadata.Name)
	}
	return err
}

// createWithinQuota waits for room in the quota, for as long as other tasks are using it.
func (c *cluster) createWithinQuota(ctx context.Context, wanted pod, say backend.Say) (pod, error) {
	made, err := create(ctx, c.kubectl, c.path("pods"), wanted)
	if errors.Is(err, errQuota) {
		say("waiting, because %v", err)
	}
	// A quota goes on counting a Pod for some seconds after its end.
	for othersSeen := time.Now(); errors.Is(err, errQuota) && time.Since(othersSeen) < patience && proc.Sleep(ctx, 2*time.Second); {
		if c.otherTasksRun(ctx) {
			othersSeen = time.Now()
		}
		made, err = create(ctx, c.kubectl, c.path("pods"), wanted)
	}
	return made, err
}

// otherTasksRun is true if room is going to become free. It is also true if the cluster cannot be asked.
func (c *cluster) otherTasksRun(ctx context.Context) bool {
	pods, err := list[pod](ctx, c.kubectl, withQuery(c.path("pods"), "labelSelector", managedByLabel+"=agentbox"))
	return err != nil || slices.ContainsFunc(pods, func(p pod) bool { return p.Spec.NodeName != "" && !p.isGone() && !p.hasEnded(filesContainer) })
}

// startWatch follows a new Pod. It tells the user at once of any trouble, and gives up if that lasts.
type startWatch struct {
	*cluster
	say   backend.Say
	image pushedImage
	// began is when the Pod was first seen. Trouble names the kind of trouble that has lasted from troubleSince.
	began, troubleSince time.Time
	trouble             string
}

// patience is longer than an autoscaler takes to notice a Pod, and than a node waits before it tries a pull again.
const patience = 25 * time.Second

func (w *startWatch) isOver(ctx context.Context, p *pod) (bool, error) {
	switch {
	case p == nil || !p.Metadata.DeletionTimestamp.IsZero():
		return true, temporary(ui.Fail("the Pod was deleted before it started"))
	case p.hasEnded(boxContainer) || p.hasEnded(filesContainer):
		return true, w.explainEnd(p)
	case p.state(boxContainer).Running != nil && p.state(filesContainer).Running != nil:
		return true, nil
	case w.began.IsZero():
		w.began = time.Now()
	}
	kind, problem := w.findTrouble(ctx, p)
	if kind != w.trouble {
		w.trouble, w.troubleSince = kind, time.Now()
		if problem != nil {
			w.say("waiting, because %v", problem)
		}
	}
	if problem == nil || time.Since(w.troubleSince) < patience {
		return false, nil
	}
	if kind == unschedulable && (w.otherTasksRun(ctx) || w.lastEvent(ctx, p, "TriggeredScaleUp", "Nominated") != nil) {
		w.troubleSince = time.Now()
		return false, nil
	}
	if kind == notPulled {
		_ = os.Remove(w.image.cacheFile) // the registry may have lost the image, so a retry pushes it again
	}
	return true, problem
}

// The kinds of trouble.
const (
	unschedulable = "unschedulable"
	notPulled     = "not pulled"
	notStarted    = "not started"
)

func (w *startWatch) findTrouble(ctx context.Context, p *pod) (kind string, problem *ui.Problem) {
	for _, condition := range p.Status.Conditions {
		if condition.Type == "PodScheduled" && condition.Status == "False" {
			return unschedulable, ui.Fail("the Pod cannot be scheduled on any node: %s", condition.Message).
				Hint("lower --cpus or --memory, or change --pod-template; the image needs a node for linux/%s", w.Capabilities().Platform)
		}
	}
	why := p.state(filesContainer).Waiting
	if why == nil {
		why = p.state(boxContainer).Waiting
	}
	if why != nil && why.Reason == "ContainerCreating" && time.Since(w.began) > 5*time.Second {
		why = w.lastEvent(ctx, p, "FailedCreatePodSandBox", "FailedMount", "Pulling")
	}
	switch {
	case why == nil || why.Reason == "ContainerCreating" || why.Reason == "Pulling":
		return "", nil
	case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}, why.Reason):
		return notPulled, ui.Fail("the node cannot pull the image: %s", why.Message).
			Hint("check that the nodes can reach %s; for a private registry, name imagePullSecrets in --pod-template", w.Registry)
	}
	return notStarted, ui.Fail("the node cannot start the Pod: %s", why.Message).Hint("check --oci-runtime, and see `%s`", w.hint("get", "events"))
}

// lastEvent returns the Pod's last event that has one of the reasons, or nil.
func (w *startWatch) lastEvent(ctx context.Context, p *pod, reasons ...string) (last *reason) {
	events, _ := list[reason](ctx, w.kubectl, withQuery(w.path("events"), "fieldSelector", "involvedObject.uid="+p.Metadata.UID))
	for _, e := range events {
		if slices.Contains(reasons, e.Reason) {
			last = &e
		}
	}
	return last
}

func (w *startWatch) explainEnd(p *pod) error {
	why := p.Status.reason
	for _, name := range []string{boxContainer, filesContainer} {
		if ended := p.state(name).Terminated; ended != nil && why.Reason == "" {
			why = *ended
		}
	}
	problem := ui.Fail("the Pod ended before the task started: %s %s", why.Reason, why.Message).Hint("see `%s`", w.hint("get", "events"))
	if p.Status.Reason != "" { // its node has turned it away, and another may not
		return temporary(problem)
	}
	return problem
}
