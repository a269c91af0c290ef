package policy

import "strings"

// An action that exceeds one of these limits is not analysed further, and needs approval.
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

// spent returns the effort so far. The project's scripts are counted apart, so that a long ./configure does not make the next command
// need approval.
func (j *judge) spent() *effort { return &j.efforts[min(j.scriptDepth, 1)] }

// asProjectScript calls read, which judges one of the project's scripts. The script gets limits of its own. A quarter of its effort is
// charged to the command, so that a few scripts that reach their limits use up the command's.
func (j *judge) asProjectScript(read func()) {
	if !j.spend(0) {
		return
	}
	j.scriptDepth++
	defer func() {
		j.scriptDepth--
		if j.scriptDepth == 0 {
			j.spend((j.efforts[1].work + j.efforts[1].commands*pathCost) / 4)
			j.efforts[1] = effort{}
		}
	}()
	read()
}

// spend counts work, and returns false once the limit is reached.
func (j *judge) spend(work int) bool {
	spent := j.spent()
	spent.work = min(spent.work+work, maxWork)
	if spent.work < maxWork {
		return true
	}
	if j.Bucket == Allow {
		j.askUnsure("what this command does, because it expands to too much text")
	}
	return false
}

func size(words []string) (total int) {
	for _, word := range words {
		total += len(word) + wordCost
	}
	return total
}

// enter counts a nested command. It returns false once a limit is reached. Otherwise the caller must call leave.
func (j *judge) enter() (leave func(), ok bool) {
	spent := j.spent()
	spent.commands++
	if j.depth >= maxDepth || spent.commands > maxCommands || !j.spend(0) {
		j.askUnsure("what this command does, because it is too long or nested more than %d deep", maxDepth)
		return nil, false
	}
	depth, excused := j.depth, j.excused
	j.depth++
	return func() { j.depth, j.excused = depth, excused }, true
}

// replace is strings.ReplaceAll within the limit on work, since the result's length can be the square of the input's.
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
