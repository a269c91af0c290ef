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

// ServePush answers a box's git. The box only names a commit: the host has to have that on the box's branch, and sends it itself.
func (b *boxGate) ServePush(ctx context.Context, client net.Conn) {
	const maxRequest = 8 << 10
	var wish link.Push
	if json.NewDecoder(io.LimitReader(client, maxRequest)).Decode(&wish) != nil {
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
	if err := b.push(ctx, wanted, wish, say); err != nil {
		last.Error = b.masker.Text(err.Error())
	}
	_ = replies.Encode(last)
}

// push goes on once it is approved, even if it is no longer wanted.
func (b *boxGate) push(ctx, wanted context.Context, wish link.Push, say func(string)) error {
	if !b.Push {
		return errors.New("this box cannot push")
	} else if !b.pushing.TryLock() {
		return errors.New("another push of this box is under way")
	}
	defer b.pushing.Unlock()
	b.mu.Lock()
	err := b.count()
	b.mu.Unlock()
	if err != nil {
		return err
	}
	push, err := b.launcher.PreparePush(wanted, b.id, wish)
	if refused, ok := errors.AsType[boxgit.Forbidden](err); ok {
		action := b.request(audit.Push, commandLine([]string{"git", "push", wish.Remote, wish.Commit + ":" + wish.Ref}), refused.Error()).Action
		action.Bucket = policy.Block
		_ = b.desk.Record(action.Decided(false, approval.ByPolicy))
	}
	if err != nil || wish.DryRun {
		return err
	}
	request := b.request(audit.Push, commandLine(append([]string{"git"}, push.Args...)), b.masker.Text(describe(push, wish.Force)))
	if b.desk.Ensure(wanted) == nil {
		say("waiting for the user's approval (request " + request.ID + ")")
	}
	if answer := b.desk.Ask(wanted, request); !answer.Approved {
		return errors.New("a push needs approval, and " + answer.Why)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Hour, errors.New("the push has taken an hour"))
	defer cancel()
	said, err := push.Run(ctx)
	if said != "" {
		say(said)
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
