package policy

import "strings"

// The limits past which an action asks rather than being read.
const (
	maxDepth    = 24
	maxCommands = 5000
	maxText     = 1 << 20
	// The shell's parser has no limit of its own on how deep it goes.
	maxScript, maxBrackets = 1 << 18, 500
	// maxWork is counted in bytes handled. A word and a path cost something on top of their length.
	maxWork, wordCost, pathCost = 32 << 20, 64, 1024
)

type effort struct{ commands, work int }

// spent keeps the project's scripts apart, so that a long ./configure does not make the next command ask.
func (j *judge) spent() *effort { return &j.efforts[min(j.trusting, 1)] }

// trust reads one of the project's scripts. It gets limits of its own, and a few that reach them use up the command's.
func (j *judge) trust(read func()) {
	if !j.spend(0) {
		return
	}
	j.trusting++
	defer func() {
		j.trusting--
		if j.trusting == 0 {
			j.spend((j.efforts[1].work + j.efforts[1].commands*pathCost) / 4)
			j.efforts[1] = effort{}
		}
	}()
	read()
}

// spend is false once the work is too much.
func (j *judge) spend(work int) bool {
	spent := j.spent()
	spent.work = min(spent.work+work, maxWork)
	if spent.work < maxWork {
		return true
	}
	if j.Bucket == Allow {
		j.doubt("what a command does that expands to so much")
	}
	return false
}

func size(words []string) (total int) {
	for _, word := range words {
		total += len(word) + wordCost
	}
	return total
}

// enter is false once the limits are reached. Otherwise leave has to be called.
func (j *judge) enter() (leave func(), ok bool) {
	spent := j.spent()
	spent.commands++
	if j.depth >= maxDepth || spent.commands > maxCommands || !j.spend(0) {
		j.doubt("what a command does that is nested more than %d deep, or is so long", maxDepth)
		return nil, false
	}
	depth, excused := j.depth, j.excused
	j.depth++
	return func() { j.depth, j.excused = depth, excused }, true
}

// replace is strings.ReplaceAll, whose result can be the square of what it is given.
func (j *judge) replace(text, old, replacement string) string {
	if !j.spend(len(text) + wordCost + strings.Count(text, old)*len(replacement)) {
		return unknown
	}
	return strings.ReplaceAll(text, old, replacement)
}

func nestsTooDeep(text string) bool {
	open := 0
	for _, r := range text {
		if strings.ContainsRune(")}]", r) {
			open = max(open-1, 0)
		} else if strings.ContainsRune("({[", r) {
			open++
			if open > maxBrackets {
				return true
			}
		}
	}
	return false
}
