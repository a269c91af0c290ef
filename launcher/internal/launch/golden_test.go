//go:build linux

package launch_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

var update = flag.Bool("update", false, "write the golden plans instead of comparing them")

// requests has each workspace under each policy that it can have, by the name of its golden file.
var requests = map[string]spec.Request{
	"worktree":              {Name: "fix"},
	"worktree-safe":         {Name: "fix", Safe: true, With: []string{"redis"}},
	"worktree-task":         {Name: "fix", Job: &state.Job{ID: "task"}},
	"worktree-devcontainer": {Name: "fix", Agent: agent.None, Devcontainer: "web"},
	"in-place":              {InPlace: true, Blocked: []string{"package.json"}, DockerSocket: true},
	"in-place-safe":         {InPlace: true, Safe: true},
	"in-place-login":        spec.ForLogin(spec.Request{InPlace: true, Name: "login"}),
	"staged-try":            {Agent: agent.None, Args: []string{"npm", "ci"}, Preset: "node:22", Staging: &state.Staging{Purpose: state.Try}},
	"staged-serve":          {Agent: agent.None, Args: []string{"npm", "start"}, Preset: "node:22", Staging: &state.Staging{Purpose: state.Serve}},
	"staged-agent":          {Preset: "node:22", Staging: &state.Staging{Purpose: state.StagedSession}},
	"imported-idle":         {Name: "@stranger", Agent: agent.None, Visit: &state.ImportedLaunch{Purpose: state.Idle}},
	"imported-deps":         {Name: "@stranger", Agent: agent.None, Visit: &state.ImportedLaunch{Purpose: state.Deps}},
	"imported-agent":        {Name: "@stranger", Visit: &state.ImportedLaunch{Purpose: state.AgentInside}},
}

// engineKinds are the backends that each request is planned for. Each changes a native one.
var engineKinds = []struct {
	name   string
	change func(*backend.Capabilities, *runtime.User)
}{
	{"a native engine", func(*backend.Capabilities, *runtime.User) {}},
	{"rootless podman on cgroup v1", func(has *backend.Capabilities, _ *runtime.User) {
		has.Labels, has.LimitsMemory, has.LimitsCPU, has.LimitsProcesses, has.CgroupVersion = true, false, false, false, "1"
	}},
	{"rootless docker", func(has *backend.Capabilities, user *runtime.User) { has.Native, *user = false, runtime.User{} }},
	{"a small VM", func(has *backend.Capabilities, _ *runtime.User) {
		has.Native, has.Overlay, has.CPUs, has.Memory = false, false, 2, 2<<30
	}},
	{"another machine", func(has *backend.Capabilities, _ *runtime.User) { has.Native, has.Elsewhere = false, "ssh://far" }},
	{"a cluster", func(has *backend.Capabilities, _ *runtime.User) {
		has.Native, has.Elsewhere, has.HoldsVolumes, has.ReservesLimits = false, "a namespace", true, true
	}},
}

// TestGoldenPlans compares each plan with its file in testdata. After a change that is meant, run it with -update and read the diff.
// A file has the whole plan for the first kind of engine, and for the others only the lines that differ from that.
func TestGoldenPlans(t *testing.T) {
	for name, request := range requests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, file := planEverywhere(t, request), filepath.Join("testdata", name+".txt")
			if *update {
				if err := disk.Write(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, _ := os.ReadFile(file); got != string(want) {
				t.Error(udiff.Unified(file, "the plan", string(want), got))
			}
		})
	}
}

func planEverywhere(t *testing.T, request spec.Request) string {
	w := boxtest.New(t)
	if request.Visit != nil {
		w.ImportRepository()
	}
	if request.Devcontainer != "" {
		w.Must(disk.Write(filepath.Join(w.Host.Dir, ".devcontainer/web/devcontainer.json"), []byte(`{"image": "example.com/web", "privileged": true,
			"postCreateCommand": "npm ci", "containerEnv": {"MODE": "dev"}, "mounts": ["type=volume,source=cache,target=/cache"]}`), 0o644))
	}
	var first, lines []string
	for i, kind := range engineKinds {
		w.Backend.Has, w.Backend.User = boxtest.NativeEngine, &runtime.User{UID: 1000, GID: 1000}
		kind.change(&w.Backend.Has, w.Backend.User)
		lines = append(lines, "== "+kind.name)
		summary, err := launch.Launcher{Host: w.Host}.Plan(t.Context(), request)
		described := describe(w, summary)
		switch {
		case err != nil:
			lines = append(lines, "refused: "+err.Error())
		case i == 0:
			first, lines = described, append(lines, described...)
		default:
			lines = append(lines, lists.Map(lists.Without(first, described), func(line string) string { return "- " + line })...)
			lines = append(lines, lists.Map(lists.Without(described, first), func(line string) string { return "+ " + line })...)
		}
	}
	if calls := slices.DeleteFunc(w.Backend.Calls(), func(call string) bool { return call == "Recheck" || call == "Refresh" }); len(calls) > 0 {
		t.Errorf("planning has called the backend: %q", calls)
	}
	return strings.Join(lines, "\n") + "\n"
}

var hashes = regexp.MustCompile(`\b[0-9a-f]{6,}\b|HASH-[0-9a-f]{4}\b`)

// describe leaves out what depends on the developer's machine.
func describe(w *boxtest.World, summary plan.Summary) (lines []string) {
	add := func(label string, values ...string) {
		for _, value := range values {
			value = strings.ReplaceAll(value, w.Root, "")
			value = strings.ReplaceAll(value, agent.Folder{Memory: "{project}"}.MemoryOf(w.Root), "")
			value = hashes.ReplaceAllString(hashes.ReplaceAllString(value, "HASH"), "HASH")
			lines = append(lines, label+": "+strings.TrimSpace(value))
		}
	}
	add("step", summary.Steps...)
	// A program that is not static runs the guest through its loader.
	command := ui.Quote(summary.FullCommand...)
	add("command", regexp.MustCompile(`\S+ --library-path \S+ `).ReplaceAllString(command, ""))
	add("container", fmt.Sprintf("%s as %s in %s", summary.Name, summary.User, summary.Workdir))
	add("network", summary.Net+" on "+summary.Network)
	add("limits", fmt.Sprintf("%d MiB, %g CPUs, %d processes", summary.Memory>>20, summary.CPUs, summary.Processes))
	add("options", strings.Join(spec.Given(map[string]bool{
		"hardened": summary.Hardened, "writable-root": summary.WritableRoot, "privileged": summary.Privileged, "keep": summary.Keep,
		"terminal": summary.Terminal, "gate": summary.Gateway != nil && summary.Gateway.Gate != nil,
		"tripwire": summary.Gateway != nil && summary.Gateway.Tripwire != nil,
	}), " "))
	for _, mount := range summary.Mounts {
		access := ""
		if mount.ReadOnly {
			access = "(read-only)"
		}
		if !strings.Contains(mount.Target, "zoneinfo") {
			add("mount", mount.Target+" <- "+strings.TrimSpace(mount.Type+" "+mount.Source)+" "+access)
		}
	}
	add("masked", summary.Masked...)
	names := lists.Map(summary.Spec.Env, func(entry string) string {
		name, _, _ := strings.Cut(entry, "=")
		return name
	})
	add("container's variables", strings.Join(names, " "))
	for _, variable := range summary.Env {
		if variable.Value == "dummy-key" {
			add("real key", variable.Name)
		}
	}
	add("note", summary.Notes...)
	add("warning", lists.Filter(summary.Warnings, func(warning string) bool { return !strings.Contains(warning, "SELinux") })...)
	return lines
}
