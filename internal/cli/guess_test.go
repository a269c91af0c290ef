package cli

import "testing"

func TestWhichWordsLookLikeCommands(t *testing.T) {
	for word, want := range map[string]string{
		"status": "ls", "logs": "logs BOX", "snd": "", "sned": "send BOX", "atach": "attach", "mergee": "merge", "reveiw": "review",
		"fix-login": "", "main": "", "dev": "", "docs": "", "feature": "",
	} {
		if got := probableCommand(word); got != want {
			t.Errorf("%s: got %q", word, got)
		}
	}
}
