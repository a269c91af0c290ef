package agent

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
)

// HasConversation reports whether a box's history folder holds a conversation for ResumeArgs to continue.
// Some agents end with an error if there is none.
func (a Agent) HasConversation(historyDir string) (found bool) {
	if a.Conversation == "" {
		return false
	}
	pattern := regexp.MustCompile(a.Conversation)
	_ = fs.WalkDir(os.DirFS(historyDir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && pattern.MatchString(name) {
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// AnswersOnce reports whether the user's arguments make the agent answer one prompt and end.
func (a Agent) AnswersOnce(userArgs []string) bool {
	words := []string{a.PromptFlag}
	if len(a.PromptArgs) > 0 {
		words = []string{a.PromptArgs[0]}
	}
	if strings.HasPrefix(words[0], "--p") {
		words = append(words, "-p")
	}
	return slices.ContainsFunc(userArgs, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name != "" && slices.Contains(words, name)
	})
}
