package backend

import (
	"strings"
	"testing"

	"agentbox/runtime"
)

func TestAMountFailureNamesTheFolderAndFitsTheEngine(t *testing.T) {
	dir := t.TempDir()
	mounts := []runtime.Mount{{Source: "/", Target: "/root"}, {Source: dir, Target: "/work"}}
	for want, info := range map[string]runtime.Info{
		"cannot mount " + dir:                {},
		"as a snap, which cannot see " + dir: {Snap: true},
		"ssh://far, which cannot see " + dir: {Elsewhere: "ssh://far"},
	} {
		docker := engine{&runtime.Engine{Name: "docker", Info: info}}
		if got := docker.ExplainMountFailure(mounts, "no such path: "+dir); got == nil || !strings.Contains(got.Error(), want) {
			t.Errorf("%+v: got %v", info, got)
		}
		if got := docker.ExplainMountFailure(mounts, "out of memory"); got != nil {
			t.Errorf("another failure is explained as %v", got)
		}
	}
}
