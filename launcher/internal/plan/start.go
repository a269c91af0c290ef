package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/remote"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
)

// Attempt is what differs between two tries to start the same plan, and what only the running process knows.
type Attempt struct {
	RunID string
	// CanReturnEarly is true if this machine can tell when a container's processes have ended, and if the backend's client
	// would take no keys that are meant for the shell.
	CanReturnEarly bool
}

// Started is the last part of a launch.
type Started struct {
	Operations []apply.Operation
	// Call is the one that starts or joins the session.
	Call backend.Call
	// Spellings are those that the box is told to try.
	Spellings []mailbox.Spelling
}

func mainRun(o Observed, id string) mailbox.Run {
	return mailbox.Run{Folder: o.Folder, ID: id, Main: true}
}

// Start returns the operations that start or join the session.
func Start(s *spec.Spec, o Observed, plan Plan, attempt Attempt) (Started, error) {
	if o.Decision.Action == Join {
		join := session.Join{Detach: s.Command.Detach, Quiet: s.Command.Purpose == state.Idle, Prompt: s.Command.Prompt}
		return Started{Operations: []apply.Operation{join}, Call: backend.Attach{Container: o.Container.Name}}, nil
	}
	if o.Decision.Impossible {
		return Started{}, ui.Fail("the kept container was made without a terminal, so a session in it cannot be detached").
			Hint("leave out --detach, or add --rebuild to replace the container")
	}
	container := containerRecord(s, o, plan)
	connect, operations := enter(s, o, plan, attempt.RunID)
	run := connect.Run
	connect.ReturnsEarly = attempt.CanReturnEarly && run.Main && !connect.Wake && mayReturnEarly(s, o, plan, container)

	record := session.RecordSession{
		Container: container, Session: state.Session{Run: run.ID, Main: run.Main, Settings: s.Remembered.Session, Purpose: s.Command.Purpose},
	}
	record.Session.Shell = plan.Terminal && isShell(plan.Command)
	if s.Command.Task != nil {
		record.TaskID = s.Command.Task.ID
	}
	operations = append(operations, record)
	if plan.Gateway != nil {
		operations = append(operations, network.StartGateway{Settings: *plan.Gateway, ExtraCAs: s.Host.ExtraCAs, Run: run})
	} else {
		operations = append(operations, network.StartLink{Settings: *plan.link, Run: run, TerminalAttached: connect.Terminal && !connect.Detach})
	}
	if followsWork(s, o) {
		operations = append(operations, session.SaveCheckpoint{Unchanged: o.Snapshot.Untouched, Held: connect.Held})
	}
	request := sessionRequest(s, o, plan, connect)
	operations = append(operations, session.SendRequest{Run: run, Request: request})
	if plan.remote != nil {
		send := remote.Send{Places: o.Snapshot.Places, Machine: o.Capabilities.Elsewhere, Container: plan.Spec, Links: plan.remoteLinks}
		operations = append(operations, send)
	}
	return Started{Operations: append(operations, connect), Call: connect.Call, Spellings: request.Spellings}, nil
}

// enter returns the operation that carries out the decision, and those that must come before it.
func enter(s *spec.Spec, o Observed, plan Plan, runID string) (connect session.Connect, before []apply.Operation) {
	connect = session.Connect{
		Connection: session.Connection{Run: mainRun(o, runID), Container: plan.Name, Program: plan.Command[0], Terminal: o.Decision.Terminal},
		Detach:     s.Command.Detach, ShowsSetUp: o.Devcontainer != nil || plan.setUpIsDue, HasSetUp: plan.setUpIsDue,
		Held: plan.overlaps,
	}
	lifecycle := devsetup.DescribeSteps(dueSteps(o))
	if plan.setUpIsDue {
		lifecycle = append(lifecycle, "run "+config.SetUpFile+", unless its result is there")
	}
	if o.Decision.MakesContainer() {
		connect.Call = backend.Run{Spec: plan.Spec, Detach: connect.Detach}
		if o.Capabilities.HoldsVolumes { // the container is made when the branch is sent
			connect.Call = backend.Start{Container: plan.Name, Detach: true}
		}
		connect.Description = append([]string{"start the container"}, lifecycle...)
		return connect, nil
	}
	connect.Container = o.Container.Name
	connect.Description = append([]string{"start the session in the kept container"}, lifecycle...)
	if o.Decision.StopFirst {
		before = append(before, session.StopContainer{})
	}
	switch o.Decision.Action {
	case Restart:
		connect.Call = backend.Start{Container: connect.Container, Detach: connect.Detach}
	case Wake:
		connect.Call, connect.Wake = backend.Attach{Container: connect.Container}, true
	default:
		connect.Run.Main = false
		connect.Call = backend.Exec{Container: connect.Container, Terminal: connect.Terminal, Command: connect.Run.Entry()}
		if o.Decision.StopFirst || !o.Container.Running {
			before = append(before, session.StartIdle{})
		}
	}
	return connect, before
}

// containerRecord is what the box's record is to say of the session's container.
func containerRecord(s *spec.Spec, o Observed, plan Plan) state.Container {
	if o.Decision.Reuses() {
		kept := *o.Record.Container
		kept.StaysStopped = kept.StaysStopped && !s.Container.Keep
		kept.Writable = lists.Union(kept.Writable, plan.writableFolders()...)
		return kept
	}
	container := state.Container{
		Name: plan.Name, Image: plan.Image, Keep: plan.Keep, Terminal: plan.Terminal, Install: o.Install.Dir,
		Settings: s.Remembered.Container(o.Source.Name()), Targets: plan.targets(), Covered: plan.Layout.MountedInProject(),
		Sudo: s.Container.Sudo, Gateway: plan.Gateway != nil, Services: plan.serviceContainers(), Remote: plan.remote,
		Link: linkVersion(o), OwnNetwork: plan.ownNetwork,
		Extras: plan.extras, Writable: plan.writableFolders(),
	}
	if folders := s.Policy.Folders; folders != nil && folders.Logins != "" && plan.remote == nil {
		container.SafeAgent = folders.Agent
	}
	if d := o.Devcontainer; d != nil {
		container.Devcontainer, container.Fingerprint = d.Path(), d.Fingerprint(o.WantedTag)
		container.StaysStopped = d.HasCreateCommands() && plan.remote == nil && !s.Container.Keep
		container.Granted, container.Direct = d.LastingGrants(), plan.direct
		container.Facts, _ = json.Marshal(o.Image.Facts)
	}
	return container
}

// mayReturnEarly is false where the backend has more to do than end the container, or where not all of the box's
// processes may be below its first one.
func mayReturnEarly(s *spec.Spec, o Observed, plan Plan, container state.Container) bool {
	endsContainer := !plan.Keep || container.StaysStopped && !o.Outdated
	isAlone := plan.Gateway == nil && !s.Command.Detach && (o.Record == nil || len(o.Record.Owned) == 0)
	sharesProcesses := slices.ContainsFunc(plan.Extra, func(arg string) bool { return arg == "--pid" || strings.HasPrefix(arg, "--pid=") })
	return endsContainer && isAlone && !sharesProcesses && !plan.Privileged && plan.OCIRuntime == ""
}

func sessionRequest(s *spec.Spec, o Observed, plan Plan, connect session.Connect) mailbox.Request {
	request := mailbox.Request{
		Command: plan.FullCommand, Interpreter: plan.interpreter, Keeper: plan.keeperCommand(), SetUp: s.Command.SetUp,
		ProjectSetUp: plan.setUpKey, ProjectDir: plan.Workdir, SetUpAnew: o.Snapshot.New && o.Decision.Reuses(),
		Session: true, Held: connect.Held, Env: plan.Env, PreStart: s.Command.PreStart,
		StartGuest: plan.link.HoldCommand(), Spellings: plan.Layout.Spellings(), MarkEnd: connect.ReturnsEarly,
		LogLifecycle: connect.Detach, OfferShell: !connect.Detach && connect.Terminal,
	}
	if plan.devScript != nil {
		request.Secrets, request.SkipLifecycle = plan.devScript.Secrets, o.Devcontainer.Options.SkipLifecycle
	}
	if s.Command.ListsWrites && connect.Run.Main {
		request.ListWrites = slices.Concat(plan.Gateway.Guest, []string{"writes", connect.Run.PathInBox(mailbox.WritesSuffix), preset.Scratch})
	}
	return request
}
