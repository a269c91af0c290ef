package plan

import (
	"strconv"
	"strings"
)

// The limits of a safe box, unless the user gives others or the backend has less.
const (
	SafeMemory    = 4 << 30
	safeCPUs      = 4
	SafeProcesses = 2048
	// These lower defaults are for a backend that reserves a container's limits, as a cluster does.
	reservedMemory = 2 << 30
	reservedCPUs   = 1
)

// limits has 0 for no limit.
type limits struct {
	memory    int64
	cpus      float64
	processes int
}

// safeMemoryOf leaves a quarter of a small VM's memory to the engine itself.
func safeMemoryOf(available int64) int64 {
	const mebibyte = 1 << 20
	if available == 0 {
		return SafeMemory
	}
	return min(SafeMemory, available*3/4/mebibyte*mebibyte)
}

// wantedLimits returns the limits for a backend that can enforce them all.
func (p *planner) wantedLimits() limits {
	has, asked, name := p.observed.Capabilities, p.spec.Container, p.observed.BackendName
	wanted := limits{memory: max(asked.Memory, 0), cpus: max(asked.CPUs, 0)}
	if p.spec.Policy.Limited {
		wanted.processes = SafeProcesses
		usual := limits{memory: safeMemoryOf(has.Memory), cpus: safeCPUs}
		if has.ReservesLimits {
			usual = limits{memory: reservedMemory, cpus: reservedCPUs}
		}
		if asked.Memory == 0 {
			wanted.memory = usual.memory
		}
		if asked.CPUs == 0 {
			wanted.cpus = usual.cpus
		}
	}
	if has.Memory > 0 && asked.Memory > has.Memory {
		p.messages.Warn("--memory limits nothing: %s has only %d MiB", name, has.Memory>>20)
	}
	// Docker refuses a limit above its number of CPUs, also one that comes from a devcontainer.
	askedCPUs := max(asked.CPUs, 0)
	if wanted.cpus == 0 {
		askedCPUs = p.devcontainerCPUs()
	}
	if available := float64(has.CPUs); available > 0 && max(wanted.cpus, askedCPUs) > available {
		wanted.cpus = available
		if askedCPUs > 0 {
			p.messages.Note("--cpus %g is lowered to %d, which is all that %s has", askedCPUs, has.CPUs, name)
		}
	}
	return wanted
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
	has, wanted := p.observed.Capabilities, p.wantedLimits()
	var unenforced []string
	if has.LimitsMemory {
		p.plan.Memory = wanted.memory
	} else if wanted.memory > 0 {
		unenforced = append(unenforced, "--memory")
	}
	if has.LimitsCPU {
		p.plan.CPUs = wanted.cpus
	} else if wanted.cpus > 0 {
		unenforced = append(unenforced, "--cpus")
	}
	if has.LimitsProcesses {
		p.plan.Processes = wanted.processes
	} else if wanted.processes > 0 {
		unenforced = append(unenforced, "the process limit")
	}
	if len(unenforced) > 0 {
		unenforced[0] += " is not enforced"
		cause := ""
		if has.CgroupVersion != "" {
			cause = " (cgroup v" + has.CgroupVersion + ")"
		}
		p.messages.Warn("%s: this %s cannot set that limit%s; see `agentbox doctor`", strings.Join(unenforced, ", nor is "), p.observed.BackendName, cause)
	}
}
