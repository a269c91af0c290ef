package link

// PushMark is the first byte from a client of ProxyPort that wants a push. It is that of the Push itself, in JSON.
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

// PushReply is a line from the host. The last one is Done.
type PushReply struct {
	Note  string
	Done  bool
	Error string
}
