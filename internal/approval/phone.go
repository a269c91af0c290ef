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

// Phone is an ntfy topic that the user's phone subscribes to. A notification's buttons publish to a second topic.
type Phone struct {
	ntfy.Server
	Topic string `json:"topic"`
}

// NewTopic returns a topic name that cannot be guessed.
func NewTopic() string { return "agentbox-" + strings.ToLower(rand.Text()) }

// ReplyTopic is where answers arrive.
func (p Phone) ReplyTopic() string { return p.Topic + "-reply" }

// Test checks that the reply topic can be read, and then sends a test message.
func (p Phone) Test(ctx context.Context) error {
	if err := p.Subscribe(ctx, p.ReplyTopic(), func(ntfy.Event) bool { return false }); err != nil {
		return err
	}
	_, err := p.Publish(ctx, ntfy.Message{
		Topic: p.Topic, Title: "agentbox is set up",
		Text: "This is a test. Requests for approval and the results of tasks will arrive here.",
	})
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

// rateLimit allows ten notifications in a minute.
type rateLimit struct {
	mu   sync.Mutex
	sent [10]time.Time
}

func (p *rateLimit) take() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.sent[0]) < time.Minute {
		return false
	}
	copy(p.sent[:], p.sent[1:])
	p.sent[len(p.sent)-1] = time.Now()
	return true
}

// prompt is one request as it is shown on the phone.
type prompt struct {
	Phone
	message     ntfy.Message
	choices     []choice
	limit       *rateLimit
	reportError func(string)
	// hasSlot is true while the prompt holds an unused slot of the rate limit.
	hasSlot bool
	// published holds the ids of the messages that have been sent.
	published []string
}

// choice is one button. Each has its own secret, so that someone who reads a denial cannot forge an approval from it.
type choice struct {
	reply
	secret string
}

// maxShown keeps a message within what a push service passes on whole.
const maxShown = 2000

func (p Phone) newPrompt(r Request, limit *rateLimit, reportError func(string)) *prompt {
	c := &prompt{Phone: p, limit: limit, reportError: reportError}
	c.message = ntfy.Message{Topic: p.Topic, Title: "agentbox: approve this " + r.Kind + "?", Priority: ntfy.High}
	offer := func(label string, approved, always bool) {
		secret := r.ID + "." + rand.Text()
		c.choices = append(c.choices, choice{reply{r.ID, approved, always}, secret})
		c.message.Buttons = append(c.message.Buttons, p.Button(label, p.ReplyTopic(), secret))
	}
	who := "By: " + r.Process
	if r.Box != "" {
		who = "Box: " + r.Box
	}
	c.message.Text = fmt.Sprintf("%s\n\nWhy: %s\nIn: %s\n%s\nRequest %s, until %s",
		r.Command, r.Reason, r.Folder, who, r.ID, r.Expires.Format(time.TimeOnly))
	switch {
	case len(c.message.Text) > maxShown:
		c.message.Text = fmt.Sprintf("Request %s is too long to show whole, so it can be approved only at a terminal: "+
			"see `agentbox gate pending`. It starts:\n\n%.200s…", r.ID, r.Command)
	case r.OffersAlways:
		offer("Approve once", true, false)
		offer("Always", true, true)
	default:
		offer("Approve", true, false)
	}
	offer("Deny", false, false)
	return c
}

// await sends the prompt and waits for a button. It reconnects whenever the connection fails, and then gets the answers that it missed.
func (c *prompt) await(ctx context.Context) (chosen reply, answered bool) {
	for wait := 250 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
		var sendErr error
		err := c.Subscribe(ctx, c.ReplyTopic(), func(e ntfy.Event) bool {
			if e.Kind == ntfy.Opened {
				c.reportError("")
				sendErr = c.send(ctx)
			}
			for _, choice := range c.choices {
				if subtle.ConstantTimeCompare([]byte(strings.TrimSpace(e.Text)), []byte(choice.secret)) == 1 {
					chosen, answered = choice.reply, true
				}
			}
			return sendErr == nil && !answered
		})
		if err == nil {
			err = sendErr
		}
		if answered || ctx.Err() != nil {
			return chosen, answered
		}
		c.reportError(err.Error())
		proc.Sleep(ctx, wait)
	}
}

// send publishes the message, unless the server already has it. A server may forget its messages when it restarts.
func (c *prompt) send(ctx context.Context) error {
	const maxTimes = 3
	if times := len(c.published); times == maxTimes || times > 0 && !c.Lacks(ctx, c.Topic, c.published[times-1]) {
		return nil
	}
	for !c.hasSlot && ctx.Err() == nil {
		c.hasSlot = c.limit.take()
		if !c.hasSlot {
			c.reportError("agentbox sends it at most ten requests a minute")
			proc.Sleep(ctx, time.Second)
		}
	}
	id, err := c.Publish(ctx, c.message)
	if err == nil {
		c.hasSlot = false
		c.published = append(c.published, id)
		c.reportError("")
	}
	return err
}
