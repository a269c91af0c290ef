package keeper

import (
	"strings"
	"time"

	"agentbox/internal/activity"
)

const (
	maxQueuedPrompts = 20
	// typingPause is how long after a person's last key the keeper leaves the prompt to that person.
	typingPause = 3 * time.Second
	// stuckTime is how long a screen may stand still, with no place for a prompt, before the user is told.
	stuckTime = 10 * time.Second
	blankTime = 2 * time.Minute
)

// accept queues a prompt, unless the agent is in a dialog or nothing is known of it.
func (k *keeper) accept(prompt Prompt) Receipt {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.update()
	state := k.status.State
	isStarting := k.reading.Turns == 0 && k.isStarting(time.Now()) && k.Agent != nil && k.Agent.Screen.Input != ""
	willTake := k.reading.TakesPrompt || state != activity.Waiting && (state != activity.Unknown || isStarting)
	if !willTake && !prompt.Force || len(k.prompts) >= maxQueuedPrompts {
		return Receipt{Refusal: &activity.Activity{State: state, Message: k.status.Message}}
	}
	k.status.Sent++
	if prompt.Force {
		go k.force(prompt.Text)
	} else {
		k.prompts = append(k.prompts, prompt)
	}
	k.update()
	return Receipt{Queued: state == activity.Working && !prompt.Force, Number: k.status.Sent}
}

func (k *keeper) force(text string) {
	k.paste(text)
	time.Sleep(300 * time.Millisecond)
	k.keys <- []byte("\r")
}

// isStarting allows an agent more time while it has drawn nothing.
func (k *keeper) isStarting(now time.Time) bool {
	age := now.Sub(k.began)
	return age < stuckTime || age < blankTime && strings.TrimSpace(k.screen.shown().Text) == ""
}

func (k *keeper) promptIsStuck(now time.Time) bool {
	return !k.reading.TakesPrompt && now.Sub(k.printed) > stuckTime && !k.isStarting(now)
}

// typePrompts types each prompt when the agent is ready for it.
func (k *keeper) typePrompts() {
	for {
		k.await(time.Duration(1<<63-1), func() bool { return len(k.prompts) > 0 })
		var text string
		var turns int
		isReady := func() bool {
			text, turns = k.prompts[0].Text, k.reading.Turns
			return k.reading.TakesPrompt && time.Since(k.status.Typed) > typingPause
		}
		for !k.await(time.Second, isReady) {
			k.changed() // time alone can make a difference
		}
		k.paste(text)
		k.submit(text, turns)
		k.mu.Lock()
		k.prompts = k.prompts[1:]
		k.update()
		k.mu.Unlock()
	}
}

func (k *keeper) paste(text string) {
	k.mu.Lock()
	keys := k.screen.modes.Paste(text)
	if k.Agent != nil && k.Agent.Hooks == "" { // no hook will tell of the prompt
		k.transcribe(activity.Event{Kind: activity.Prompted, Text: text})
	}
	k.mu.Unlock()
	k.keys <- keys
}

// submit presses Enter until the agent has taken the prompt, and only while its screen shows the place for one. An Enter that comes
// too soon counts as part of the paste, and on a slow machine "too soon" can last many seconds.
func (k *keeper) submit(text string, turns int) {
	isTaken := func() bool { return k.reading.Turns > turns || k.reading.State == activity.Waiting }
	for pause := 150 * time.Millisecond; pause < 30*time.Second; pause *= 2 {
		if k.await(pause, isTaken) {
			return
		}
		k.mu.Lock()
		k.update()
		mayPress := k.reading.TakesPrompt && !isTaken() && time.Since(k.status.Typed) > typingPause
		k.mu.Unlock()
		if !mayPress {
			continue
		}
		k.keys <- []byte("\r")
		// The agent's own commands begin no turn, and may open a menu in which a second Enter would choose.
		if strings.HasPrefix(text, "/") {
			k.await(time.Second, isTaken)
			return
		}
	}
}
