package launcher

import (
	"strconv"
	"strings"

	"agentbox/runtime"
)

// The limits of a safe box, unless the user gives others or the engine has less.
const (
	safeMemory    = 4 << 30
	safeCPUs      = 4
	safeProcesses = 2048
)

// safeMemoryOn leaves a quarter of a small VM's memory to the engine itself.
func safeMemoryOn(info runtime.Info) int64 {
	if info.Memory == 0 {
		return safeMemory
	}
	const mebibyte = 1 << 20
	return min(safeMemory, info.Memory*3/4/mebibyte*mebibyte)
}

func (s *launch) asksForMoreThanEngineHas() bool {
	info := s.engine.Info
	return info.CPUs > 0 && s.in.CPUs > float64(info.CPUs) || info.Memory > 0 && s.in.Memory > info.Memory
}

// wantedLimits returns the limits for an engine that can enforce them all. A limit of 0 is no limit.
func (p *planner) wantedLimits() runtime.Spec {
	info := p.engine.Info
	limits := runtime.Spec{Memory: max(p.Memory, 0), CPUs: max(p.CPUs, 0)}
	if p.Safe {
		limits.Processes = safeProcesses
		if p.Memory == 0 {
			limits.Memory = safeMemoryOn(info)
		}
		if p.CPUs == 0 {
			limits.CPUs = safeCPUs
		}
	}
	if info.Memory > 0 && p.Memory > info.Memory {
		p.warn("--memory limits nothing: %s has only %d MiB", p.engine.Name, info.Memory>>20)
	}
	// Docker refuses a limit above its number of CPUs, also one that comes from a devcontainer.
	asked := max(p.CPUs, 0)
	if limits.CPUs == 0 {
		asked = p.devcontainerCPUs()
	}
	if available := float64(info.CPUs); available > 0 && max(limits.CPUs, asked) > available {
		limits.CPUs = available
		if asked > 0 {
			p.note("--cpus %g is lowered to %d, which is all that %s has", asked, info.CPUs, p.engine.Name)
		}
	}
	return limits
}

// devcontainerCPUs returns the limit in the devcontainer's runArgs, or 0.
func (p *planner) devcontainerCPUs() (cpus float64) {
	if p.dev == nil {
		return 0
	}
	for _, arg := range p.dev.RunArgs {
		if value, found := strings.CutPrefix(arg, "--cpus="); found {
			cpus, _ = strconv.ParseFloat(value, 64)
		}
	}
	return cpus
}

func (p *planner) planLimits() {
	info, limits := p.engine.Info, p.wantedLimits()
	var unenforced []string
	if info.LimitsMemory {
		p.plan.Memory = limits.Memory
	} else if limits.Memory > 0 {
		unenforced = append(unenforced, "--memory")
	}
	if info.LimitsCPU {
		p.plan.CPUs = limits.CPUs
	} else if limits.CPUs > 0 {
		unenforced = append(unenforced, "--cpus")
	}
	if info.LimitsProcesses {
		p.plan.Processes = limits.Processes
	} else if limits.Processes > 0 {
		unenforced = append(unenforced, "the process limit")
	}
	if len(unenforced) > 0 {
		p.warn("%s: this %s cannot set that limit (cgroup v%s); see `agentbox doctor`",
			strings.Join(append([]string{unenforced[0] + " is not enforced"}, unenforced[1:]...), ", nor is "), p.engine.Name, info.CgroupVersion)
	}
}
