package link

// PushMark is the first byte from a client of ProxyPort that wants a push. It is the opening brace of the Push, which is sent as
// JSON.
const PushMark = '{'

// PushScheme names the program that git starts for a box's remotes.
const PushScheme = "agentbox"

// Push is what a box's git has been told to do.
type Push struct {
	Remote, Ref string
	// Commit is empty for a deletion.
	Commit        string
	Force, DryRun bool
}

// PushReply is a line from the host. The last line has Done set.
type PushReply struct {
	Note  string
	Done  bool
	Error string
}
