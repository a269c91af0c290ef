package runtime

import (
	"context"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// The podman-docker package installs a `docker` script that prints this banner and then runs podman.
const shimBanner = "Emulate Docker CLI using podman."

func withoutShimBanner(text string) string {
	if !strings.HasPrefix(text, shimBanner) {
		return text
	}
	_, rest, _ := strings.Cut(text, "\n")
	return rest
}

// podmanBehindShim returns the path of the podman that gives the same answer as the shim, or "".
// Running that podman directly keeps the banner out of a session's output.
func (e *Engine) podmanBehindShim(ctx context.Context, shimReply infoReply) string {
	besideShim := filepath.Join(filepath.Dir(disk.Real(proc.Find(e.Name))), Podman)
	for _, program := range []string{proc.Find(Podman), proc.Find(besideShim)} {
		if program == "" {
			continue
		}
		direct := Engine{Name: program, runner: e.runner, flags: e.flags}
		reply, _, err := direct.askInfo(ctx)
		if err == nil && reply.Host != nil && reply.Store == shimReply.Store && reply.Version == shimReply.Version &&
			reply.Host.ServiceIsRemote == shimReply.Host.ServiceIsRemote {
			return program
		}
	}
	return ""
}
