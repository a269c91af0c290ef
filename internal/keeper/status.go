package keeper

import (
	"cmp"
	"time"
	"unicode"
	"unicode/utf8"

	"agentbox/internal/activity"
	"agentbox/internal/ui"
)

// changed asks for an update. It never waits.
func (k *keeper) changed() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// keepUpdated updates at most twenty times a second, and not at all while nothing happens.
func (k *keeper) keepUpdated() {
	for range k.wake {
		k.mu.Lock()
		again := k.update()
		k.mu.Unlock()
		if again > 0 {
			k.recheck.Reset(again)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// update reads the agent's activity, and wakes all who wait for a change. The caller must hold the lock.
func (k *keeper) update() (again time.Duration) {
	now := time.Now()
	if k.unseen && k.showsAgent {
		k.tracker.See(k.screen.shown(), now)
	}
	k.unseen = false
	k.reading, again = k.tracker.Read(now)
	current := k.withPrompts(activity.Activity{State: k.reading.State, Message: k.reading.Message}, now).Checked()
	k.status.State, k.status.Message, k.status.Turns = current.State, current.Message, k.reading.Turns
	k.status.Prompt = activity.Activity{Message: cmp.Or(k.reading.Prompt, k.lastTyped)}.Checked().Message
	for _, v := range k.viewers {
		v.catchUp(k.screen)
	}
	k.setTitle()
	close(k.updated)
	k.updated = make(chan struct{})
	return again
}

// withPrompts corrects an agent's activity for the prompts that it has not taken, so that an earlier turn's end is not taken for theirs.
func (k *keeper) withPrompts(own activity.Activity, now time.Time) activity.Activity {
	switch {
	case k.forcing > 0:
		return activity.Activity{State: activity.Working}
	case own.State == activity.Waiting || own.State == activity.Working:
		return own
	case len(k.prompts) > 0 && k.promptIsStuck(now):
		return activity.Activity{State: activity.Unknown, Message: "a prompt is queued, because the agent's screen shows no input field"}
	case len(k.prompts) > 0:
		return activity.Activity{State: activity.Working, Message: k.prompts[0].Text}
	case k.untakenAt != nil && *k.untakenAt == k.reading.Turns:
		return activity.Activity{State: activity.Unknown, Message: "the agent has not accepted the last prompt"}
	}
	return own
}

// setTitle names the box and its activity. It keeps a symbol at the start of the agent's own title, by which other tools know its state.
func (k *keeper) setTitle() {
	if k.Agent == nil || k.ended || k.screen.modes.InSequence() {
		return
	}
	title := ui.EscapeLine(k.Box) + ": " + string(k.status.State)
	if first, _ := utf8.DecodeRuneInString(k.screen.title); unicode.IsSymbol(first) && first != utf8.RuneError {
		title = string(first) + " " + title
	}
	if title != k.title {
		k.title = title
		k.broadcast(k.titleSequence())
	}
}

func (k *keeper) titleSequence() []byte {
	if k.title == "" {
		return nil
	}
	return []byte("\x1b]0;" + k.title + "\a")
}

// await returns true once done is true, which it checks under the lock at each update. It returns false if the limit passes first.
func (k *keeper) await(limit time.Duration, done func() bool) bool {
	timeout := time.After(limit)
	for {
		k.mu.Lock()
		isDone, updated := done(), k.updated
		k.mu.Unlock()
		if isDone {
			return true
		}
		select {
		case <-updated:
		case <-timeout:
			return false
		}
	}
}
