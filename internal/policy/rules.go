package policy

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Rule is one of the user's own rules.
type Rule struct {
	Bucket Bucket
	// Words are patterns, the first for the program or for mcp:TOOL.
	Words []string
	// Origin says where the rule is written.
	Origin string
}

// ParseRule reads BUCKET PROGRAM [WORD…], quoted as in a shell.
func ParseRule(line, origin string) (Rule, error) {
	var words []string
	refuse := func(*syntax.ProcSubst) (string, error) { return "", errors.ErrUnsupported }
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(line)) {
		if err != nil {
			return Rule{}, errors.New("it has an open quote, or an operator outside quotes")
		}
		text, err := expand.Literal(&expand.Config{NoUnset: true, Env: expand.ListEnviron(), ProcSubst: refuse}, word)
		if err != nil {
			return Rule{}, errors.New("it has a $ or a command outside single quotes")
		}
		words = append(words, text)
	}
	if len(words) < 2 || words[1] == "" || !slices.Contains(bucketNames, words[0]) {
		return Rule{}, errors.New("a rule must start with allow, approve or block, followed by a program")
	}
	if !strings.HasPrefix(words[1], toolPrefix) {
		words[1] = strings.ToLower(path.Base(words[1]))
	}
	return Rule{Bucket: Bucket(slices.Index(bucketNames, words[0])), Words: words[1:], Origin: origin}, nil
}

// matches reports whether word matches a pattern in which * stands for any text.
func matches(pattern, word string) bool {
	parts := strings.Split(pattern, "*")
	rest, found := strings.CutPrefix(word, parts[0])
	for i := 1; found && i < len(parts)-1; i++ {
		_, rest, found = strings.Cut(rest, parts[i])
	}
	return found && (len(parts) == 1 && rest == "" || len(parts) > 1 && strings.HasSuffix(rest, last(parts)))
}

// covers reports whether the rule applies to a command, and errs on the strict side. A rule that allows must match word for word, or end
// in *. Any other rule matches with any words between and after its own.
func (r Rule) covers(words []string) bool {
	patterns := r.Words
	if r.Bucket == Allow {
		if open := len(patterns) - 1; open > 0 && patterns[open] == "*" && len(words) >= open {
			patterns, words = patterns[:open], words[:open]
		}
		return slices.EqualFunc(patterns, words, func(pattern, word string) bool { return isKnown(word) && matches(pattern, word) })
	}
	for i, word := range words {
		if len(patterns) > 0 && matches(patterns[0], word) {
			patterns = patterns[1:]
		} else if i == 0 {
			return false
		}
	}
	return len(patterns) == 0
}

func (j *judge) applyRules(words []string) {
	for _, bucket := range []Bucket{Block, Approve, Allow} {
		at := slices.IndexFunc(j.Rules, func(r Rule) bool { return r.Bucket == bucket && r.covers(words) })
		if at >= 0 {
			j.excused = false
			j.find(bucket, "your rule at %s", j.Rules[at].Origin)
			j.excused = bucket == Allow
			return
		}
	}
}
