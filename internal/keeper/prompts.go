package keeper

import (
	"math"
	"regexp"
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
	forever   = time.Duration(math.MaxInt64)
	// notDelivered is the speaker, in the transcript, of a prompt that the agent has not taken.
	notDelivered = "not delivered"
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
		if state == activity.Unknown { // this prompt takes the place of those that are stuck
			k.dropPrompts()
		}
		k.forcing++
		go k.force(prompt.Text, k.reading.Turns)
	} else {
		k.prompts = append(k.prompts, prompt)
	}
	k.update()
	return Receipt{Queued: state == activity.Working && !prompt.Force, Number: k.status.Sent}
}

// force types a prompt at once. The agent counts as working until it has had the time to react.
func (k *keeper) force(text string, turns int) {
	k.paste(text)
	time.Sleep(300 * time.Millisecond)
	k.keys <- []byte("\r")
	reacted := k.await(5*time.Second, func() bool { return k.reading.Turns > turns || k.reading.State == activity.Working })
	k.mu.Lock()
	defer k.mu.Unlock()
	k.forcing--
	if !reacted && k.reading.Last.EndsTurn() && !agentCommand.MatchString(text) {
		k.noteUntaken(text)
	}
	k.update()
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
		k.await(forever, func() bool { return len(k.prompts) > 0 })
		var text string
		var turns int
		isReady := func() bool {
			k.typing = len(k.prompts) > 0 && k.reading.TakesPrompt && time.Since(k.status.Typed) > typingPause
			if k.typing {
				text, turns = k.prompts[0].Text, k.reading.Turns
			}
			return k.typing
		}
		if !k.await(time.Second, isReady) {
			k.changed() // time alone can make a difference
			continue
		}
		k.paste(text)
		taken := k.submit(text, turns)
		k.mu.Lock()
		k.prompts, k.typing = k.prompts[1:], false
		if !taken {
			k.noteUntaken(text)
		}
		k.update()
		k.mu.Unlock()
	}
}

// noteUntaken makes the activity unknown until the agent's next turn. The caller must hold the lock.
func (k *keeper) noteUntaken(text string) {
	k.untakenAt = new(k.reading.Turns)
	k.transcript.add(notDelivered, text)
}

// dropPrompts leaves the waiting prompts in the transcript, from where the user can send them again. The caller must hold the lock.
func (k *keeper) dropPrompts() {
	kept := 0
	if k.typing {
		kept = 1
	}
	for _, prompt := range k.prompts[kept:] {
		k.transcript.add(notDelivered, prompt.Text)
	}
	k.prompts = k.prompts[:kept]
}

func (k *keeper) paste(text string) {
	k.mu.Lock()
	k.lastTyped = text
	keys := k.screen.modes.Paste(text)
	if k.Agent != nil && k.Agent.Hooks == "" { // no hook will tell of the prompt
		k.transcribe(activity.Event{Kind: activity.Prompted, Text: text})
	}
	k.mu.Unlock()
	k.keys <- keys
}

// agentCommand matches the agents' own commands, such as /clear, and no path.
var agentCommand = regexp.MustCompile(`^/[\w:-]+(\s|$)`)

// submit presses Enter until the agent has taken the prompt, and only while its screen shows the place for one. An Enter that comes
// too soon counts as part of the paste, and on a slow machine "too soon" can last many seconds.
func (k *keeper) submit(text string, turns int) (taken bool) {
	pressed := false
	isTaken := func() bool { return k.reading.Turns > turns || pressed && k.reading.State == activity.Waiting }
	for pause := 150 * time.Millisecond; pause < 30*time.Second; pause *= 2 {
		if k.await(pause, isTaken) {
			return true
		}
		k.await(forever, func() bool { return k.reading.State != activity.Waiting }) // a dialog has come before the first Enter
		k.mu.Lock()
		k.update()
		mayPress := k.reading.TakesPrompt && !isTaken() && time.Since(k.status.Typed) > typingPause
		k.mu.Unlock()
		if !mayPress {
			continue
		}
		k.keys <- []byte("\r")
		pressed = true
		// Such a command begins no turn, and may open a menu in which a second Enter would choose.
		if agentCommand.MatchString(text) {
			k.await(time.Second, isTaken)
			return true
		}
	}
	return k.await(time.Second, isTaken)
}
