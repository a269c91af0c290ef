package plan

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/spec"
)

// miss names a part of the user's set-up that does not work in the box.
func (p *planner) miss(format string, args ...any) {
	const maxMissing, maxLength = 30, 1000 // a box can write the settings from which these come
	text := ui.EscapeLine(fmt.Sprintf(format, args...))
	switch count := len(p.plan.Missing); {
	case count < maxMissing:
		p.plan.Missing = append(p.plan.Missing, strings.ToValidUTF8(text[:min(len(text), maxLength)], ""))
	case count == maxMissing:
		p.plan.Missing = append(p.plan.Missing, "more of your set-up cannot work in the box than can be named here")
	}
}

// ProgramsToFind lists the programs that the user's hooks and MCP servers need of the image.
func ProgramsToFind(s *spec.Spec) (names []string) {
	const maxPrograms = 200
	for _, need := range s.Agent.Needs {
		names = lists.Union(names, need.Programs...)
	}
	names = lists.Filter(names, func(name string) bool { return !strings.HasPrefix(name, "~/") && !disk.IsWithin(s.Dirs.Home, name) })
	return names[:min(len(names), maxPrograms)]
}

// unknownPrograms lists those for which the image has yet to be asked.
func unknownPrograms(s *spec.Spec, o Observed) []string {
	if o.Decision.Reuses() {
		return nil
	}
	return lists.Filter(ProgramsToFind(s), func(name string) bool {
		_, known := o.Programs[name]
		return !known || s.Image.Rebuild
	})
}

// checkNeeds names the user's hooks and MCP servers that cannot work in the box. It comes after the mounts.
func (p *planner) checkNeeds() {
	for _, need := range p.spec.Agent.Needs {
		lacking := slices.Concat(lists.Filter(need.Programs, p.lacksProgram), lists.Filter(need.Files, p.lacksUsersFile))
		switch {
		case len(lacking) == 0:
		case need.Server != "":
			p.missServer(need.Server, "the box has no "+strings.Join(lacking, " or "))
		default:
			p.miss("%s cannot run, as the box has no %s; add what it needs with --apt or --mount", need.Setting, strings.Join(lacking, " or "))
		}
	}
	for _, server := range p.spec.Agent.UsersServers {
		if port := loopbackPort(server.URL); port != 0 && !p.reachesHostsPort(port) {
			p.missServer(server.Name, "the box cannot reach this machine's localhost:"+strconv.Itoa(port))
		}
		for _, name := range server.Variables() {
			if !slices.ContainsFunc(p.plan.Env, func(v config.Variable) bool { return v.Name == name }) && p.spec.Command.PreStart == "" {
				p.missServer(server.Name, "the box gets "+name+" only with --env "+name)
			}
		}
	}
	p.messages.Warnings = append(p.messages.Warnings, p.plan.Missing...)
}

func (p *planner) missServer(name, cause string) {
	of := p.spec.Agent
	switch {
	case slices.ContainsFunc(of.AddedServers, func(added agent.MCPServer) bool { return added.Name == name }):
	case of.MCP.TakesServers():
		p.miss("the MCP server %s cannot work, as %s; --mcp %s runs it on this machine", name, cause, ui.Quote(name))
	default:
		p.miss("the MCP server %s cannot work, as %s", name, cause)
	}
}

func (p *planner) reachesHostsPort(port int) bool {
	return !p.plan.link.Bridges.OwnLoopback || slices.Contains(p.plan.link.Loopback, port)
}

func (p *planner) lacksProgram(name string) bool {
	if strings.HasPrefix(name, "~/") || disk.IsWithin(p.spec.Dirs.Home, name) {
		return p.lacksUsersFile(name)
	}
	if !p.observed.Programs.Lacks(name) {
		return false
	}
	if path.IsAbs(name) {
		return p.lacksUsersFile(name)
	}
	// A session may have installed it beside the agent.
	isInstalled := func(part agent.Part) bool {
		return p.layout.Files.Exists(filepath.Join(p.observed.Install.Dir, part.Name, "bin", name))
	}
	return p.observed.Install.Dir == "" || !slices.ContainsFunc(agent.Parts, isInstalled)
}

// lacksUsersFile reports whether no mount gives the box a path, which may begin with ~/.
func (p *planner) lacksUsersFile(name string) bool {
	l := p.layout
	if relative, inHome := strings.CutPrefix(name, "~/"); inHome {
		name = path.Join(l.Home, relative)
	}
	parent, relative, found := layout.Enclosing(l.Mounts, name)
	if !found {
		return true
	}
	// The box's own folders may not have been written yet.
	isOwn := parent.Type != "" || disk.IsWithin(l.Folder.Dir, parent.Source) || parent.Source == l.Box.Workspace
	return !isOwn && !l.Files.Exists(filepath.Join(parent.Source, relative))
}

// findPrograms returns the operation that asks the image what the plan needs to know, if there is anything to ask.
func findPrograms(s *spec.Spec, o Observed) []apply.Operation {
	if names := unknownPrograms(s, o); len(names) > 0 {
		return []apply.Operation{agents.RememberPrograms{Names: names}}
	}
	return nil
}
