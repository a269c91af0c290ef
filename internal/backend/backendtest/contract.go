package backendtest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/runtime"
)

// The contract's containers run only these scripts, which ContractProgram stands in for.
const (
	idleScript  = "trap 'exit 0' TERM; sleep 600 & wait"
	greetScript = "echo hello; exit 3"
	copyScript  = "cat"
)

// ContractProgram is the Program of a Fake that is to pass Contract.
func ContractProgram(p Process) int {
	switch p.Command[len(p.Command)-1] {
	case idleScript:
		<-p.Stopped
	case greetScript:
		fmt.Fprintln(p.Stdout, "hello")
		return 3
	case copyScript:
		if p.Stdin != nil {
			_, _ = io.Copy(p.Stdout, p.Stdin)
		}
	}
	return 0
}

func shell(script string) []string { return []string{"/bin/sh", "-c", script} }

type contract struct {
	backend.Backend
	image string
}

// Contract tests what agentbox relies on in every backend. The backend must have the image, and that must have /bin/sh.
func Contract(t *testing.T, tested backend.Backend, image string) {
	c := contract{Backend: tested, image: image}
	tests := map[string]func(*testing.T){
		"a container is listed, entered, stopped and removed": c.testRunning,
		"a start fails without leaving a container":           c.testFailedStarts,
		"what is missing is no error":                         c.testMissing,
		"a volume outlasts its helper":                        c.testVolumes,
		"a built image has its labels":                        c.testImages,
	}
	if tested.Capabilities().HoldsVolumes {
		tests["a container's volumes are filled before its command and read after it"] = c.testHeldVolumes
	} else {
		tests["a container that is not kept goes when it ends"] = c.testThrowaway
	}
	for name, test := range tests {
		t.Run(name, test)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c contract) spec(t *testing.T, script string) runtime.Spec {
	id := disk.RandomName()
	spec := runtime.Spec{
		Name: "agentbox-contract-" + id, Image: c.image, Network: "none", Entry: shell(script), User: c.UserOn("none", runtime.User{}),
		Labels: []string{runtime.LabelBox + "=" + id, runtime.LabelState + "=contract"},
	}
	t.Cleanup(func() { must(t, c.Remove(context.WithoutCancel(t.Context()), spec.Name)) })
	return spec
}

// connect makes a call, and returns its exit status and what it wrote on each stream.
func (c contract) connect(t *testing.T, call backend.Call) (status int, stdout, stderr string) {
	t.Helper()
	var out, complaint strings.Builder
	client, err := c.Connect(t.Context(), call, proc.Command{Stdout: &out, Stderr: &complaint})
	must(t, err)
	status, err = client.Wait()
	must(t, err)
	return status, out.String(), complaint.String()
}

func (c contract) expectState(t *testing.T, name, want string) {
	t.Helper()
	found, err := c.FindContainer(t.Context(), name)
	must(t, err)
	got := "stopped"
	if found == nil {
		got = "missing"
	} else if found.Running {
		got = "running"
	}
	if got != want {
		t.Fatalf("the container is %s, not %s", got, want)
	}
}

func (c contract) testThrowaway(t *testing.T) {
	spec := c.spec(t, greetScript)
	if status, stdout, _ := c.connect(t, backend.Run{Spec: spec}); status != 3 || stdout != "hello\n" {
		t.Errorf("got status %d and %q", status, stdout)
	}
	c.expectState(t, spec.Name, "missing")
}

func (c contract) testRunning(t *testing.T) {
	ctx, spec := t.Context(), c.spec(t, idleScript)
	spec.Keep = !c.Capabilities().HoldsVolumes
	must(t, c.Do(ctx, backend.Run{Spec: spec, Detach: true}))
	listed, err := c.Containers(ctx, spec.Labels[0])
	must(t, err)
	want := runtime.Container{Name: spec.Name, Box: strings.TrimPrefix(spec.Labels[0], runtime.LabelBox+"="), State: "contract", Running: true}
	if !slices.Equal(listed, []runtime.Container{want}) {
		t.Errorf("listed %+v, not %+v", listed, want)
	}
	if c.Do(ctx, backend.Run{Spec: spec, Detach: true}) == nil {
		t.Error("a second container has got the same name")
	}
	c.expectState(t, strings.TrimPrefix(spec.Name, "agentbox-"), "missing") // a part of a name finds nothing

	greet := backend.Exec{Container: spec.Name, Command: shell(greetScript)}
	if status, stdout, _ := c.connect(t, greet); status != 3 || stdout != "hello\n" {
		t.Errorf("an exec gave status %d and %q", status, stdout)
	}
	must(t, c.Stop(ctx, spec.Name, time.Second))
	if spec.Keep {
		c.expectState(t, spec.Name, "stopped")
	} else {
		c.expectState(t, spec.Name, "missing")
	}
	if status, stdout, stderr := c.connect(t, greet); status == 0 || stdout != "" || stderr == "" {
		t.Errorf("an exec in a stopped container gave status %d, %q and %q", status, stdout, stderr)
	}
	if spec.Keep {
		must(t, c.Do(ctx, backend.Start{Container: spec.Name, Detach: true}))
		c.expectState(t, spec.Name, "running")
	}
	must(t, c.Remove(ctx, spec.Name))
	if listed, err := c.Containers(ctx, spec.Labels[0]); len(listed) > 0 || err != nil {
		t.Errorf("listed %+v and %v after the removal", listed, err)
	}
}

func (c contract) testHeldVolumes(t *testing.T) {
	ctx, spec := t.Context(), c.spec(t, `echo "$(cat /in/file) $TEXT" >/out/file; touch /in/other || echo read-only >>/out/file`)
	spec.Env = []string{"TEXT=$(HOME) $$"}
	spec.Mounts = []runtime.Mount{{Type: backend.Volume, Target: "/in", ReadOnly: true}, {Type: backend.Volume, Target: "/out"}}
	holder, holds := c.Backend.(backend.Holder)
	if !holds {
		t.Fatal("the backend is no Holder")
	}
	must(t, holder.Create(ctx, spec, t.Logf))
	must(t, holder.RunOnVolumes(ctx, spec.Name, shell("cat >/in/file"), strings.NewReader("input"), nil))
	must(t, c.Do(ctx, backend.Start{Container: spec.Name, Detach: true}))
	for running := (&runtime.Container{}); running != nil; time.Sleep(100 * time.Millisecond) {
		var err error
		running, err = c.FindContainer(ctx, spec.Name)
		must(t, err)
	}
	var output strings.Builder
	must(t, holder.RunOnVolumes(ctx, spec.Name, shell("cat /out/file"), nil, &output))
	if want := "input $(HOME) $$\nread-only\n"; output.String() != want {
		t.Errorf("got %q, not %q", output.String(), want)
	}
	must(t, c.Remove(ctx, spec.Name))
	if held, err := holder.HoldsVolumes(ctx, spec.Name); held || err != nil {
		t.Errorf("got %v and %v after the removal", held, err)
	}
}

func (c contract) testFailedStarts(t *testing.T) {
	noImage, noSource := c.spec(t, greetScript), c.spec(t, greetScript)
	noImage.Image = "localhost/agentbox-contract:missing"
	noSource.Mounts = []runtime.Mount{{Source: filepath.Join(t.TempDir(), "missing"), Target: "/mnt"}}
	for _, spec := range []runtime.Spec{noImage, noSource} {
		if err := c.Do(t.Context(), backend.Run{Spec: spec, Detach: true}); err == nil || !strings.Contains(err.Error(), "missing") {
			t.Errorf("got %v", err)
		}
		if c.Capabilities().HoldsVolumes {
			c.expectState(t, spec.Name, "missing")
			continue
		}
		if status, stdout, stderr := c.connect(t, backend.Run{Spec: spec}); status == 0 || stdout != "" || !strings.Contains(stderr, "missing") {
			t.Errorf("got status %d, %q and %q", status, stdout, stderr)
		}
		c.expectState(t, spec.Name, "missing")
	}
}

func (c contract) testMissing(t *testing.T) {
	ctx, name := t.Context(), "agentbox-contract-"+disk.RandomName()
	must(t, c.Stop(ctx, name, time.Second))
	must(t, c.Remove(ctx, name))
	must(t, c.RemoveAll(ctx, backend.Volume, []string{name}))
	must(t, c.RemoveAll(ctx, backend.Network, []string{name}))
	if image, err := c.FindImage(ctx, "localhost/"+name+":1"); image != nil || err != nil {
		t.Errorf("got %v and %v", image, err)
	}
	if c.Do(ctx, backend.Start{Container: name, Detach: true}) == nil {
		t.Error("a missing container has started")
	}
}

func (c contract) testVolumes(t *testing.T) {
	ctx, name := t.Context(), "agentbox-contract-"+disk.RandomName()
	spec := runtime.Spec{Image: c.image, Network: "none", Entry: shell(copyScript)}
	spec.Mounts = []runtime.Mount{{Type: backend.Volume, Source: name, Target: "/mnt"}}
	var output strings.Builder
	must(t, c.RunHelper(ctx, spec, strings.NewReader("input"), &output, nil))
	existing, err := c.Existing(ctx, backend.Volume, []string{name, name + "-other"})
	if err != nil || !slices.Equal(existing, []string{name}) || output.String() != "input" {
		t.Errorf("got the volumes %q, %v and the output %q", existing, err, output.String())
	}
	must(t, c.RemoveAll(ctx, backend.Volume, []string{name}))
	if existing, err := c.Existing(ctx, backend.Volume, []string{name}); err != nil || len(existing) > 0 {
		t.Errorf("got the volumes %q and %v after their removal", existing, err)
	}
	spec.Mounts, spec.Entry = nil, shell(greetScript)
	if err := c.RunHelper(ctx, spec, nil, nil, nil); !proc.Exited(err, 3) {
		t.Errorf("a failing helper gave %v", err)
	}
}

func (c contract) testImages(t *testing.T) {
	ctx, id, dir := t.Context(), disk.RandomName(), t.TempDir()
	build := runtime.Build{
		Tag: "localhost/agentbox-contract:" + id, File: filepath.Join(dir, "Dockerfile"), Context: dir, Labels: []string{"contract=" + id},
	}
	must(t, os.WriteFile(build.File, []byte("FROM "+c.image+"\n"), 0o600))
	before := c.ImageStamp(build.Tag)
	must(t, c.Build(ctx, build, io.Discard))
	if after := c.ImageStamp(build.Tag); after != "" && after == before {
		t.Error("the image's stamp has not changed")
	}
	listed, err := c.Images(ctx, build.Labels[0])
	if err != nil || len(listed) != 1 || !slices.Contains(listed[0].RepoTags, build.Tag) || listed[0].Config.Labels["contract"] != id {
		t.Errorf("listed %+v and %v", listed, err)
	}
	must(t, c.RemoveImage(ctx, build.Tag))
	if image, err := c.FindImage(ctx, build.Tag); image != nil || err != nil {
		t.Errorf("got %v and %v after the image's removal", image, err)
	}
}
