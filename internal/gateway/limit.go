package gateway

import (
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"agentbox/internal/disk"
)

// Limit is an unbroken run of 429 answers from the model API. Each agent reports those in its own way, if at all.
type Limit struct {
	Since time.Time `json:"since"`
	Count int       `json:"count"`
	// Reset is zero if the API has named no time.
	Reset time.Time `json:"reset,omitzero"`
}

// LimitFile writes the current Limit to a file, and removes the file when a request succeeds again.
type LimitFile struct {
	Path string

	mu    sync.Mutex
	limit Limit
}

func (n *LimitFile) observe(response *http.Response) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case response.StatusCode == http.StatusTooManyRequests:
		n.limit.Count++
		if n.limit.Count == 1 {
			n.limit.Since = time.Now()
		}
		n.limit.Reset = resetTime(response.Header)
		_ = disk.WriteJSON(n.Path, n.limit)
	case response.StatusCode < http.StatusMultipleChoices && n.limit.Count > 0:
		n.limit = Limit{}
		_ = os.Remove(n.Path)
	}
}

func resetTime(header http.Header) time.Time {
	const aYear = 365 * 24 * 3600
	after := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(after, 64); err == nil && seconds >= 0 {
		return time.Now().Add(time.Duration(min(seconds, aYear) * float64(time.Second)))
	}
	if epoch, err := strconv.ParseUint(header.Get("Anthropic-Ratelimit-Unified-Reset"), 10, 34); err == nil {
		return time.Unix(int64(epoch), 0)
	}
	date, _ := http.ParseTime(after)
	return date
}
