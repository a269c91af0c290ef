package activity

import (
	"fmt"
	"io"
	"strings"
	"time"

	"agentbox/internal/ui"
)

// WritePassage adds what one speaker has said to a conversation's text. It cuts the middle out of a very long passage.
func WritePassage(transcript io.Writer, speaker, text string) {
	const maxPassage = 32 << 10
	text = strings.TrimSpace(text)
	if len(text) > maxPassage {
		text = text[:maxPassage/2] + "\n[…]\n" + text[len(text)-maxPassage/2:]
	}
	if text != "" {
		fmt.Fprintf(transcript, "%s %s: %s\n", time.Now().Format(time.TimeOnly), speaker, strings.ReplaceAll(ui.Escape(text), "\n", "\n    "))
	}
}
