package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/mailbox"
)

// InstallGuest is the operation that puts the guest where the box mounts it. With Bundle it also writes the certificates
// that the box is to trust: the gateway's own, the public ones, and ExtraCAs.
type InstallGuest struct {
	apply.HostOnly
	Guest    guestfiles.Files
	Bundle   bool
	ExtraCAs []byte
}

func (InstallGuest) Describe() []string { return nil }

func (i InstallGuest) Apply(_ context.Context, t *apply.Target) error {
	if i.Bundle {
		authority, err := gateway.OpenAuthority(t.Box.Supervisor().Authority())
		if err != nil {
			return err
		}
		bundle := slices.Concat(authority.Certificate(), config.PublicCAs(), []byte("\n"), i.ExtraCAs)
		if err := disk.WriteIfChanged(filepath.Join(t.Box.Folder.Inbox(), mailbox.CABundleFile), bundle); err != nil {
			return err
		}
	}
	return i.Guest.Install()
}

// beginSession ends the last session's supervisor, and completes the settings of the next one.
func beginSession(files supervisor.Files, settings supervisor.Config, run mailbox.Run) (supervisor.Config, error) {
	files.Stop()
	settings.Bridges.MCP = withChecks(settings.Bridges.MCP)
	if settings.Keeper != nil {
		settings.Keeper = new(*settings.Keeper)
		settings.Keeper.StatusFile = filepath.Base(run.StatusFile())
	}
	return settings, files.ResetActivity(settings.Keeper)
}

// StartGateway is the operation that gives a session that is about to begin a supervisor of its own.
type StartGateway struct {
	apply.HostOnly
	Settings supervisor.Config
	ExtraCAs []byte
	Run      mailbox.Run
}

func (s StartGateway) Describe() []string {
	return []string{"start the gateway, with --net " + s.Settings.Policy.Mode}
}

func (s StartGateway) Apply(ctx context.Context, t *apply.Target) error {
	b, files := t.Box, t.Box.Supervisor()
	settings, err := beginSession(files, s.Settings, s.Run)
	if err != nil {
		return err
	}
	_ = os.Remove(filepath.Join(b.Folder.Inbox(), supervisor.NoticesFile))
	_ = os.Remove(files.Limit())
	_ = os.Remove(files.EndedElsewhere())
	settings.Secrets, settings.Began = slices.Clone(settings.Secrets), time.Now()
	for i, secret := range settings.Secrets {
		settings.Secrets[i].Check = checksum(b, secret.Name, secret.Value)
	}
	if log, err := os.Stat(files.Log()); err == nil {
		settings.LogOffset = log.Size()
	}
	request := startRequest(b, settings)
	request.ExtraCAs, request.Begun, request.Ended = s.ExtraCAs, s.Run.PIDFile(), s.Run.StatusFile()
	if err := files.Save(settings); err != nil { // the user's terminal is connected by these settings
		return err
	}
	return t.WhileStarting(ctx, func(ctx context.Context) error { return supervise(ctx, b, settings, request) })
}

// StartLink is the operation that gives a session without a gateway its supervisor, if anything needs one. That happens only after
// the session has begun, so that the supervisor takes nothing from its start. The session goes on even if it fails.
type StartLink struct {
	apply.HostOnly
	Settings         supervisor.Config
	Run              mailbox.Run
	TerminalAttached bool
}

func (s StartLink) Describe() []string {
	if !s.Settings.NeedsLink(s.TerminalAttached) {
		return nil
	}
	return []string{"link the box to this machine, once its command has started"}
}

func (s StartLink) Apply(ctx context.Context, t *apply.Target) error {
	files, runner := t.Box.Supervisor(), t.Box.Host.Runner
	settings, err := beginSession(files, s.Settings, s.Run)
	if err == nil {
		err = files.Save(settings)
	}
	if err != nil || !settings.NeedsLink(s.TerminalAttached) {
		return err
	}
	request := startRequest(t.Box, settings)
	start := sync.OnceValue(func() (err error) {
		if !s.Run.Ended() && !files.Running() && disk.IsDir(files.Dir) {
			_, err = files.Start(context.WithoutCancel(ctx), runner, request)
		}
		return err
	})
	delay := 100 * time.Millisecond // a short command is over by then
	if s.Settings.MustListenFirst() {
		delay = 0
	}
	t.OnBegin(func(context.Context) {
		timer := time.AfterFunc(delay, func() { _ = start() })
		t.OnEnd(func() { // a detached session gets its link here
			timer.Stop()
			if err := start(); err != nil && !files.Running() {
				warnOfMissingLink(t.Box.Streams, err)
			}
		})
	})
	return nil
}

func warnOfMissingLink(streams ui.Streams, err error) {
	streams.WarnError(fmt.Errorf("the box goes without ports, browser, ssh-agent and MCP servers: %w", err))
}

// CheckPorts is the operation that fails if a port is taken, for a box whose ports must not move to free ones.
type CheckPorts struct {
	apply.HostOnly
	Ports []supervisor.Port
}

func (CheckPorts) Describe() []string { return nil }

func (c CheckPorts) Apply(_ context.Context, t *apply.Target) error {
	var running supervisor.Config // the ports of a session that is about to be replaced are as good as free
	if t.Box.Live() && t.Box.Supervisor().Running() {
		running, _ = t.Box.Supervisor().Load()
	}
	for _, port := range c.Ports {
		if slices.ContainsFunc(running.Ports, func(held supervisor.Port) bool { return held.Host == port.Host }) {
			continue
		}
		listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port.Host))
		if err != nil {
			return ui.Fail("cannot publish port %d: %w", port.Host, errors.Unwrap(err)).
				Hint("end what uses it, or choose another with `agentbox %s -p OTHER:%d`", t.Box.Record.Name, port.Box)
		}
		_ = listener.Close()
	}
	return nil
}
