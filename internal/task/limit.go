package task

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/driver"
	"agentbox/internal/gateway"
)

// isLasting reports whether a rate limit is long enough that the task should stop and free its slot. The agent's own retries
// outlast a shorter limit.
func isLasting(limit gateway.Limit) bool {
	return limit.Count > 1 && time.Since(limit.Since) > 5*time.Second || limit.Count > 0 && time.Until(limit.Reset) > time.Minute
}

// mentionsLimit reports whether a text is about a rate or usage limit. That is the only sign of a limit for an agent with a login,
// whose traffic the gateway cannot read.
func mentionsLimit(failure string) bool {
	failure = strings.ReplaceAll(strings.ToLower(failure), "disk quota", "")
	return regexp.MustCompile(`\b429\b|rate.?limit|usage.?limit|hit your \w* ?limit|too many requests|resource.?exhausted|quota`).MatchString(failure)
}

// failureText returns the text to search for a limit. The screen may repeat the prompt, so it is not used if the prompt itself
// mentions limits.
func failureText(result driver.Result, prompt string) string {
	if result.Shown != "" && mentionsLimit(prompt) {
		return ""
	}
	return cmp.Or(result.Shown, result.Detail)
}

// resetIn reads "limit reached|EPOCH" and "try again in 20s", or returns zero.
func resetIn(failure string) time.Time {
	if match := regexp.MustCompile(`\|(\d{10})\b`).FindStringSubmatch(failure); match != nil {
		epoch, _ := strconv.ParseInt(match[1], 10, 64)
		return time.Unix(epoch, 0)
	}
	if match := regexp.MustCompile(`(?i)(?:again|retry|resets?) (?:in|after) ([\d.]{1,9}) ?(ms|s|m|h)`).FindStringSubmatch(failure); match != nil {
		if pause, err := time.ParseDuration(match[1] + match[2]); err == nil {
			return time.Now().Add(pause)
		}
	}
	return time.Time{}
}

// limited makes the task wait until the limit resets, or back off if reset is zero. The shortest wait doubles with each limit, in
// case the reset times keep proving wrong.
func (t Task) limited(reset time.Time) Task {
	const longest = 15 * time.Minute
	backOff := min(time.Second<<min(t.Spent.Limits, 20), longest)
	if reset.IsZero() {
		backOff = min(10*backOff, longest)
	}
	t.Spent.Limits++
	if time.Until(reset) < backOff {
		reset = time.Now().Add(backOff)
	}
	if reset.After(t.GiveUpAt) {
		return t.ended(Limited, "a rate or usage limit, until at least "+reset.Local().Format(time.DateTime))
	}
	t.State = Waiting
	t.ResumeAt = reset.Local() // a box can name a time zone that the journal cannot write
	t.Detail = "a rate or usage limit, until " + reset.Local().Format(time.DateTime)
	return t
}
