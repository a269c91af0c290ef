package plan

// Action is how a session gets into a container.
type Action string

// The actions.
const (
	// Create makes a container for a box that has none.
	Create Action = "create"
	// Replace removes the box's container, and makes a new one.
	Replace Action = "replace"
	// Restart starts the stopped, kept container, with the session as its main process.
	Restart Action = "restart"
	// Wake hands the session to the idle main process of the kept container.
	Wake Action = "wake"
	// ExecBeside runs the session beside the idle main process of the kept container.
	ExecBeside Action = "exec beside"
	// Join attaches to the session that runs already.
	Join Action = "join"
)

// Situation is all that Decide goes by.
type Situation struct {
	// HasContainer is true if the box has one, and Running if that runs. Live is true if a session runs in it.
	HasContainer, Running, Live bool
	// Kept is true if the container outlasts its sessions. With StaysStopped, that is only for its create-time commands.
	Kept, StaysStopped bool
	// HasTerminal is true if it was made with one. That cannot change later.
	HasTerminal bool

	// Interactive is true if the user has a terminal, and Detach if the session is to run in the background.
	Interactive, Detach bool
	// EndSession gives up a live session, and ReplaceContainer a kept container.
	EndSession, ReplaceContainer bool
	// StaleMounts is true if a running container would not see the present files. Only a start renews mounts.
	StaleMounts bool
}

// Decision is the result of Decide.
type Decision struct {
	Action Action
	// Terminal is true if the session has one.
	Terminal bool
	// StopFirst is true if the running container has to be stopped before the action.
	StopFirst bool
	// Impossible is true for a session that cannot be detached, as its kept container has no terminal.
	Impossible bool
	// Warning tells the user what a kept container without a terminal costs.
	Warning string
}

// Reuses reports whether a new session runs in the box's kept container.
func (d Decision) Reuses() bool {
	return d.Action == Restart || d.Action == Wake || d.Action == ExecBeside
}

// MakesContainer reports whether the session gets a new container.
func (d Decision) MakesContainer() bool { return d.Action == Create || d.Action == Replace }

// Decide chooses how a session gets into a container.
func Decide(s Situation) Decision {
	terminal := s.Interactive || s.Detach // a detached session has a terminal for whoever joins it
	switch {
	case s.Live && !s.EndSession:
		return Decision{Action: Join, Terminal: terminal}
	case !s.HasContainer:
		return Decision{Action: Create, Terminal: terminal}
	case s.Live || !s.Kept || s.ReplaceContainer:
		return Decision{Action: Replace, Terminal: terminal, StopFirst: s.Live}
	}
	d := Decision{Terminal: terminal, StopFirst: s.Running && (s.StaleMounts || s.Detach)}
	if s.Detach && !s.HasTerminal && s.StaysStopped { // the user never asked to keep this container
		d.Terminal, d.Warning = false, "the kept container was made without a terminal, so this session cannot be joined"
	}
	switch running := s.Running && !d.StopFirst; {
	case d.Terminal == s.HasTerminal && !running:
		d.Action = Restart
	case d.Terminal && s.HasTerminal:
		d.Action = Wake
	default:
		d.Action, d.Impossible = ExecBeside, s.Detach
		if d.Terminal {
			d.Warning = "the kept container was made without a terminal, so closing this one ends the session"
		}
	}
	return d
}
