package approval

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"strings"
	"sync"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/ntfy"
	"agentbox/internal/proc"
)

// Phone is a topic that the user's phone subscribes to. Its buttons publish to a second one.
type Phone struct {
	ntfy.Server
	Topic string `json:"topic"`
}

// NewTopic returns one that cannot be guessed.
func NewTopic() string { return "agentbox-" + strings.ToLower(rand.Text()) }

// ReplyTopic is where answers arrive.
func (p Phone) ReplyTopic() string { return p.Topic + "-reply" }

// Test sends a message, if answers could be read.
func (p Phone) Test(ctx context.Context) error {
	if err := p.Subscribe(ctx, p.ReplyTopic(), func(ntfy.Event) bool { return false }); err != nil {
		return err
	}
	_, err := p.Publish(ctx, ntfy.Message{Topic: p.Topic, Title: "agentbox is set up", Text: "This is a test. Requests for approval and the verdicts of tasks will arrive here."})
	return err
}

// Notify sends a message that needs no answer, if a phone is set up.
func Notify(ctx context.Context, dirs config.Dirs, title, text string) error {
	settings, err := Load(dirs)
	if settings.Phone != nil {
		_, err = settings.Phone.Publish(ctx, ntfy.Message{Topic: settings.Phone.Topic, Title: title, Text: text})
	}
	return err
}

// pace lets ten notifications out in a minute.
type pace struct {
	mu   sync.Mutex
	sent [10]time.Time
}

func (p *pace) take() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.sent[0]) < time.Minute {
		return false
	}
	copy(p.sent[:], p.sent[1:])
	p.sent[len(p.sent)-1] = time.Now()
	return true
}

// call is one request on the phone.
type call struct {
	Phone
	message ntfy.Message
	choices []choice
	pace    *pace
	trouble func(string)
	// paced is true while the call has a turn that it has not used. Published are the ids of its messages.
	paced     bool
	published []string
}

// choice has a secret of its own, so that one who reads a denial cannot make an approval of it.
type choice struct {
	reply
	secret string
}

// maxShown keeps a message within what a push service passes on whole.
const maxShown = 2000

func (p Phone) newCall(r Request, pace *pace, trouble func(string)) *call {
	c := &call{Phone: p, pace: pace, trouble: trouble, message: ntfy.Message{Topic: p.Topic, Title: "agentbox: approve this " + r.Kind + "?", Priority: ntfy.High}}
	offer := func(label string, approved, always bool) {
		secret := r.ID + "." + rand.Text()
		c.choices = append(c.choices, choice{reply{r.ID, approved, always}, secret})
		c.message.Buttons = append(c.message.Buttons, p.Button(label, p.ReplyTopic(), secret))
	}
	who := "By: " + r.Process
	if r.Box != "" {
		who = "Box: " + r.Box
	}
	c.message.Text = fmt.Sprintf("%s\n\nWhy: %s\nIn: %s\n%s\nRequest %s, until %s", r.Command, r.Reason, r.Folder, who, r.ID, r.Expires.Format(time.TimeOnly))
	switch {
	case len(c.message.Text) > maxShown:
		c.message.Text = fmt.Sprintf("Request %s is too long to show whole, so it can be approved only at a terminal: see `agentbox gate pending`. It starts:\n\n%.200s…", r.ID, r.Command)
	case r.OffersAlways:
		offer("Approve once", true, false)
		offer("Always", true, true)
	default:
		offer("Approve", true, false)
	}
	offer("Deny", false, false)
	return c
}

// await connects again whenever the server goes, and then gets the answers that it has missed.
func (c *call) await(ctx context.Context) (chosen reply, answered bool) {
	for wait := 250 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
		var unsent error
		err := c.Subscribe(ctx, c.ReplyTopic(), func(e ntfy.Event) bool {
			if e.Kind == ntfy.Opened {
				c.trouble("")
				unsent = c.send(ctx)
			}
			for _, choice := range c.choices {
				if subtle.ConstantTimeCompare([]byte(strings.TrimSpace(e.Text)), []byte(choice.secret)) == 1 {
					chosen, answered = choice.reply, true
				}
			}
			return unsent == nil && !answered
		})
		if err == nil {
			err = unsent
		}
		if answered || ctx.Err() != nil {
			return chosen, answered
		}
		c.trouble(err.Error())
		proc.Sleep(ctx, wait)
	}
}

// send publishes the message, and again if a restart has made the server forget it.
func (c *call) send(ctx context.Context) error {
	const maxTimes = 3
	if times := len(c.published); times == maxTimes || times > 0 && !c.Lacks(ctx, c.Topic, c.published[times-1]) {
		return nil
	}
	for !c.paced && ctx.Err() == nil {
		c.paced = c.pace.take()
		if !c.paced {
			c.trouble("it has had ten requests within a minute")
			proc.Sleep(ctx, time.Second)
		}
	}
	id, err := c.Publish(ctx, c.message)
	if err == nil {
		c.paced, c.published = false, append(c.published, id)
		c.trouble("")
	}
	return err
}
