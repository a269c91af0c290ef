package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// removalGraceSeconds is the shortest grace period with which the cluster keeps a Pod, and so its policy, until the containers are dead.
const removalGraceSeconds = 1

// pods lists this client's Pods that have a label, given as NAME=VALUE.
func (c *cluster) pods(ctx context.Context, label string) ([]pod, error) {
	pods, err := list[pod](ctx, c.kubectl, withQuery(c.path("pods"), "labelSelector", clientLabel+"="+c.client+","+label))
	return lists.Filter(pods, func(p pod) bool { return !p.isGone() }), err
}

// findPod returns the Pod of a container, or nil.
func (c *cluster) findPod(ctx context.Context, name string) (*pod, error) {
	pods, err := c.pods(ctx, nameKey+"="+disk.HashName(name))
	if len(pods) == 0 {
		return nil, err
	}
	c.podNames.Store(name, pods[0].Metadata.Name)
	return &pods[0], nil
}

var errNoPod = errors.New("has no Pod")

// podName asks the cluster only if this process has not seen the container's Pod yet.
func (c *cluster) podName(ctx context.Context, name string) (string, error) {
	if known, seen := c.podNames.Load(name); seen {
		return fmt.Sprint(known), nil
	}
	found, err := c.findPod(ctx, name)
	if found == nil {
		return "", cmp.Or(err, temporary(ui.Fail("%s %w for %s", c.Place(), errNoPod, name)))
	}
	return found.Metadata.Name, nil
}

func (p *pod) container() runtime.Container {
	labels := p.Metadata.Labels
	return runtime.Container{
		Name: p.Metadata.Annotations[nameKey], Box: labels[runtime.LabelBox], State: labels[runtime.LabelState], Running: !p.hasEnded(boxContainer),
	}
}

// FindContainer returns nil once the box has ended, although its Pod still holds the volumes.
func (c *cluster) FindContainer(ctx context.Context, name string) (*runtime.Container, error) {
	found, err := c.findPod(ctx, name)
	if found == nil || found.hasEnded(boxContainer) {
		return nil, err
	}
	return new(found.container()), nil
}

func (c *cluster) Containers(ctx context.Context, label string) ([]runtime.Container, error) {
	pods, err := c.pods(ctx, label)
	return lists.Map(pods, func(p pod) runtime.Container { return p.container() }), err
}

func (c *cluster) HoldsVolumes(ctx context.Context, name string) (bool, error) {
	found, err := c.findPod(ctx, name)
	return found != nil && !found.hasEnded(filesContainer) && found.state(filesContainer).Running != nil, err
}

func (c *cluster) RunOnVolumes(ctx context.Context, name string, command []string, stdin io.Reader, stdout io.Writer) error {
	podName, err := c.podName(ctx, name)
	if err != nil {
		return err
	}
	return c.exec(ctx, podName, filesContainer, command, stdin, stdout)
}

// stopScript ends with the container. The box's processes may have been paused.
const stopScript = `kill -s TERM 1; kill -s CONT -- -1; sleep "$1"; kill -s KILL -- -1`

// Stop leaves the volumes.
func (c *cluster) Stop(ctx context.Context, name string, grace time.Duration) error {
	found, err := c.findPod(ctx, name)
	if found == nil || found.hasEnded(boxContainer) {
		return err
	}
	if found.state(boxContainer).Running == nil { // it has never started
		return c.Remove(ctx, name)
	}
	bounded, cancel := context.WithTimeout(ctx, grace+30*time.Second)
	defer cancel()
	seconds := strconv.FormatFloat(grace.Seconds(), 'f', -1, 64)
	// The container's end cuts this call off, so only the Pod's state tells whether it has worked.
	execErr := c.exec(bounded, found.Metadata.Name, boxContainer, []string{"/bin/sh", "-c", stopScript, "stop", seconds}, nil, nil)
	err = c.awaitPod(bounded, found.Metadata.Name, func(_ context.Context, p *pod) (bool, error) { return p == nil || p.hasEnded(boxContainer), nil })
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return temporary(ui.Fail("Pod %s has not stopped: %v", found.Metadata.Name, cmp.Or(execErr, err)).
			Hint("try again, or evict it with `%s`", c.hint("delete", "pod", found.Metadata.Name)))
	}
	return err
}

func (c *cluster) StopAll(ctx context.Context, names []string, grace time.Duration) {
	for _, name := range names {
		_ = c.Stop(ctx, name, grace)
	}
}

// Remove does not wait for the node, since a Pod in its last second counts as gone.
func (c *cluster) Remove(ctx context.Context, name string) error {
	podName, err := c.podName(ctx, name)
	if err == nil {
		_, err = c.call(ctx, "delete", withQuery(c.path("pods/"+podName), "gracePeriodSeconds", strconv.Itoa(removalGraceSeconds)), nil)
	}
	if err == nil || errors.Is(err, errNoPod) || errors.Is(err, errNotFound) {
		c.podNames.Delete(name)
		return nil
	}
	return err
}

// podCheck gets nil for a Pod that is gone.
type podCheck func(context.Context, *pod) (isOver bool, err error)

// awaitPod calls check whenever the Pod changes, and every few seconds.
func (c *cluster) awaitPod(ctx context.Context, podName string, check podCheck) error {
	path := withQuery(c.path("pods"), "fieldSelector", "metadata.name="+podName)
	for {
		if isOver, err := c.watch(ctx, path+"&watch=true&timeoutSeconds=5", check); isOver {
			return err
		}
		// A watch says nothing of a Pod that was gone before it began, and does not explain its own failure.
		pods, err := list[pod](ctx, c.kubectl, path)
		if err != nil {
			return err
		}
		var found *pod
		if len(pods) > 0 {
			found = &pods[0]
		}
		if isOver, err := check(ctx, found); isOver || !proc.Sleep(ctx, 200*time.Millisecond) {
			return cmp.Or(err, context.Cause(ctx))
		}
	}
}

// watch returns false if the cluster has ended the watch first.
func (c *cluster) watch(ctx context.Context, path string, check podCheck) (isOver bool, err error) {
	changes, out, err := os.Pipe()
	if err != nil {
		return true, err
	}
	defer changes.Close()
	bounded, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	command := c.command("get", "--raw", path)
	command.Stdout = out
	go func() {
		_ = c.runner.Run(bounded, command)
		_ = out.Close()
	}()
	for decoder := json.NewDecoder(changes); !isOver; {
		var change struct {
			Type   string
			Object pod
		}
		if decoder.Decode(&change) != nil || change.Type != "ADDED" && change.Type != "MODIFIED" {
			break
		}
		isOver, err = check(ctx, &change.Object)
	}
	return isOver, err
}
