package cli

import (
	"context"
	"slices"

	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// usualGuesses are the words that people try as commands, with what they probably want.
var usualGuesses = map[string]string{
	"status": "ls", "list": "ls", "ps": "ls", "watch": "ls --watch", "top": "ls --watch",
	"log": "logs BOX", "kill": "stop BOX", "remove": "rm BOX", "delete": "rm BOX", "resume": "attach BOX",
	"run": "BRANCH", "new": "BRANCH", "init": "config init --project", "login": "auth login", "logout": "auth logout",
	"prune": "self prune", "clean": "self prune", "install": "self install",
}

// probableCommand returns the command that a word was probably meant as, or "".
func probableCommand(word string) string {
	if guess := usualGuesses[word]; guess != "" {
		return guess
	}
	isNear := func(command string) bool { return isTypoOf(word, command) }
	if at := slices.IndexFunc(laterVerbs, func(verb string) bool { return word == verb || isNear(verb) }); at >= 0 {
		return laterVerbs[at] + " BOX"
	}
	if at := slices.IndexFunc(firstWords, isNear); at >= 0 {
		return firstWords[at]
	}
	return ""
}

// isTypoOf is true if word differs from command by one added, missing or changed letter, or by two swapped letters. It is false
// for words of under four letters, which are often that close by chance.
func isTypoOf(word, command string) bool {
	if len(word) < 4 || len(command) < 4 {
		return false
	}
	for word != "" && command != "" && word[0] == command[0] {
		word, command = word[1:], command[1:]
	}
	rest := func(text string) string { return text[min(1, len(text)):] }
	isSwap := len(word) > 1 && len(command) > 1 && word[0] == command[1] && word[1] == command[0] && word[2:] == command[2:]
	return isSwap || rest(word) == command || word == rest(command) || rest(word) == rest(command)
}

// confirmBranch asks the user before a new branch is named after a word that looks like a command. The caller uses it only for a
// word without flags at a terminal, so a script is never asked.
func (a *app) confirmBranch(ctx context.Context, word string) error {
	meant := probableCommand(word)
	if meant == "" || a.firstWord == "start" {
		return nil
	}
	if known, _ := git.In(a.runner(), "").Output(ctx, "for-each-ref", "--count=1", git.Heads+word, "refs/remotes/*/"+word); known != "" {
		return nil
	}
	a.Say("%s alone is not a command; you may mean `agentbox %s`", word, meant)
	answer, err := a.Choose(ctx, "make a new branch named "+word+", and start an agent on it?", "no", "yes")
	if err == nil && answer == "no" {
		return ui.Usage("no branch was made").Hint("to make it without this question, run `agentbox start %s`", ui.Quote(word))
	}
	return err
}
