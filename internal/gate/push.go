package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"agentbox/internal/approval"
	"agentbox/internal/audit"
	"agentbox/internal/boxgit"
	"agentbox/internal/link"
	"agentbox/internal/policy"
	"agentbox/internal/ui"
)

// ServePush answers a box's `git push`. The box only names a commit. The host must have that commit on the box's branch, and pushes it
// itself.
func (b *boxGate) ServePush(ctx context.Context, client net.Conn) {
	const maxRequest = 8 << 10
	var requested link.Push
	if json.NewDecoder(io.LimitReader(client, maxRequest)).Decode(&requested) != nil {
		return
	}
	_ = client.SetReadDeadline(time.Time{})
	wanted, withdraw := context.WithCancel(ctx)
	defer withdraw()
	go func() {
		_, _ = client.Read(make([]byte, 1))
		withdraw()
	}()
	replies := json.NewEncoder(client)
	say := func(text string) { _ = replies.Encode(link.PushReply{Note: b.masker.Text(text)}) }
	last := link.PushReply{Done: true}
	if err := b.push(ctx, wanted, requested, say); err != nil {
		last.Error = b.masker.Text(err.Error())
	}
	_ = replies.Encode(last)
}

// push asks the user and then pushes. The context wanted ends when the box hangs up, which withdraws the request but does not stop a push
// that has been approved.
func (b *boxGate) push(ctx, wanted context.Context, requested link.Push, say func(string)) error {
	if !b.Push {
		return errors.New("this box cannot push")
	}
	if !b.pushing.TryLock() {
		return errors.New("another push of this box is under way")
	}
	defer b.pushing.Unlock()
	b.mu.Lock()
	err := b.countQuestion()
	b.mu.Unlock()
	if err != nil {
		return err
	}
	push, err := b.launcher.PreparePush(wanted, b.id, requested)
	if refused, ok := errors.AsType[boxgit.Forbidden](err); ok {
		command := commandLine([]string{"git", "push", requested.Remote, requested.Commit + ":" + requested.Ref})
		action := b.request(audit.Push, command, refused.Error()).Action
		action.Bucket = policy.Block
		_ = b.approvals.Record(action.Decided(false, approval.ByPolicy))
	}
	if err != nil || requested.DryRun {
		return err
	}
	request := b.request(audit.Push, commandLine(append([]string{"git"}, push.Args...)), b.masker.Text(describe(push, requested.Force)))
	if b.approvals.Ensure(wanted) == nil {
		say("waiting for the user's approval (request " + request.ID + ")")
	}
	if answer := b.asks.ask(wanted, b.approvals, request); !answer.Approved {
		return errors.New("a push needs approval, and " + answer.Why)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Hour, errors.New("the push did not finish within an hour"))
	defer cancel()
	output, err := push.Run(ctx)
	if output != "" {
		say(output)
	}
	return err
}

func describe(push boxgit.Push, force bool) string {
	const maxSubjects = 3
	verb := "pushes"
	if force {
		verb = "force-pushes, which can overwrite commits,"
	}
	text := fmt.Sprintf("it %s %s to %s", verb, ui.Count(len(push.Subjects), "new commit"), strings.Join(push.URLs, " and "))
	for _, subject := range push.Subjects[:min(len(push.Subjects), maxSubjects)] {
		text += fmt.Sprintf("; %.72q", subject)
	}
	return text
}
