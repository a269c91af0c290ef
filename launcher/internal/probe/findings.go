package probe

import (
	"context"
	"path/filepath"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
)

// Findings are the remembered results of probes of a backend that is not native. A nil field has not been probed.
type Findings struct {
	Format int `json:"format"`
	// SharesLoopback is true if a box on the host's network reaches this machine's 127.0.0.1.
	SharesLoopback *bool `json:"shares_loopback,omitempty"`
	// OwnNetworks is true if a box can have a network of its own that leads outside.
	OwnNetworks *bool `json:"own_networks,omitempty"`
	// FileEvents is true if a box is told when this machine changes a mounted file.
	FileEvents *bool           `json:"file_events,omitempty"`
	Socket     *backend.Socket `json:"socket,omitempty"`
}

const findingsFormat = 1

func findingsFile(of backend.Backend) string { return filepath.Join(of.FindingsDir(), "probes.json") }

// Known runs nothing. A file that it cannot use only makes the probes run again.
func Known(of backend.Backend) Findings {
	if of.Capabilities().Native {
		return Findings{}
	}
	found, err := disk.ReadJSON[Findings](findingsFile(of))
	if err != nil || found.Format != findingsFormat {
		return Findings{Format: findingsFormat}
	}
	return found
}

// KnowsNetwork reports whether the probes of the network have run.
func (f Findings) KnowsNetwork() bool {
	return f.SharesLoopback != nil && (*f.SharesLoopback || f.OwnNetworks != nil)
}

// Run is the operation that runs the chosen probes, and remembers their results.
type Run struct {
	Loopback, FileEvents, Socket bool
	// NeedsSocket makes it an error if no socket is found.
	NeedsSocket bool
	Backend     string
}

func (r Run) Describe() (lines []string) {
	if r.Loopback {
		lines = append(lines, "find out whether a box reaches this machine's localhost")
	}
	if r.FileEvents {
		lines = append(lines, "find out whether a box is told when you save a file")
	}
	if r.Socket {
		lines = append(lines, "find the socket of "+r.Backend+" on its own machine")
	}
	return lines
}

func (r Run) Apply(ctx context.Context, t *apply.Target) error {
	prober, probed := Prober{t.Helper()}, t.Box.Backend
	found := Known(probed)
	if r.Loopback {
		found.SharesLoopback = prober.SharesLoopback(ctx)
	}
	if r.Loopback && found.SharesLoopback != nil && !*found.SharesLoopback {
		found.OwnNetworks = new(prober.HasOwnNetworks(ctx))
		r.explainLocalhost(t.Box.Host, *found.OwnNetworks)
	}
	if r.FileEvents {
		found.FileEvents = prober.HasFileEvents(ctx, t.Box.Host.Dirs.State)
	}
	if r.Socket {
		var err error
		if found.Socket, err = prober.FindSocket(ctx); err != nil && r.NeedsSocket {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return disk.WriteJSON(findingsFile(probed), found)
}

// explainLocalhost tells the user once, because no setting shows that a box will call a database of theirs.
func (r Run) explainLocalhost(host *box.Host, hasOwnNetworks bool) {
	switch {
	case hasOwnNetworks && host.Dirs.FirstTime("own-localhost", r.Backend):
		host.Streams.Say("with this %s, each box has its own localhost, whose ports are forwarded to yours", r.Backend)
	case !hasOwnNetworks && host.Dirs.FirstTime("shared-localhost", r.Backend):
		host.Streams.Say("with this %s, %s; its ports are forwarded to yours", r.Backend, SharedLocalhost)
	default:
		return
	}
	host.Streams.Detail("to let a box reach a port of yours, or of another container:  --net host --allow-local localhost:PORT")
}

// CheckHardening is the operation that refuses a backend that cannot harden a container.
type CheckHardening struct{}

func (CheckHardening) Describe() []string { return nil }

func (CheckHardening) Apply(ctx context.Context, t *apply.Target) error {
	return box.Refuse(t.Box.Backend.CheckHardening(ctx, t.Image.Tag))
}
