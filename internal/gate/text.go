package gate

import (
	"strings"

	"agentbox/internal/ui"
)

// commandLine is one line that bash would read back as these words.
func commandLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = ui.QuotePOSIX(word)
		if ui.EscapeInvisible(word) != word {
			quoted[i] = "$'" + ui.EscapeInvisible(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(word)) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
