// Package policy sorts commands and tool calls into three buckets. It runs nothing, and sees the machine only through a Place.
package policy

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"agentbox/internal/ui"
)

// Bucket is what becomes of an action. The zero value blocks.
type Bucket int

// The buckets, strictest first.
const (
	Block Bucket = iota
	Approve
	Allow
)

var bucketNames = []string{"block", "approve", "allow"}

func (b Bucket) String() string { return bucketNames[b] }

// MarshalText returns the bucket's name.
func (b Bucket) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads a bucket's name.
func (b *Bucket) UnmarshalText(text []byte) error {
	at := slices.Index(bucketNames, string(text))
	if at < 0 {
		return fmt.Errorf("%q is not allow, approve or block", text)
	}
	*b = Bucket(at)
	return nil
}

// Decision is a bucket with its reason.
type Decision struct {
	Bucket Bucket `json:"bucket"`
	Reason string `json:"reason"`
	// Read is the text of the files that the decision rests on, and Targets the real paths that are written or deleted.
	Read, Targets []string `json:"-"`
}

// Equal reports whether an approval of one decision also holds for the other.
func (d Decision) Equal(other Decision) bool {
	return d.Bucket == other.Bucket && d.Reason == other.Reason && slices.Equal(d.Read, other.Read) && slices.Equal(d.Targets, other.Targets)
}

// Listing is what the allowlists say of a host.
type Listing int

// A Public host is on the built-in list, which is there for downloads.
const (
	Unlisted Listing = iota
	Public
	Listed
)

// Place is where an action would happen. Its paths are absolute, and only Files, Dir and Home are needed.
type Place struct {
	// Files is the root folder.
	Files fs.FS
	Dir   string
	// Workspace is ignored if it is or holds the home folder.
	Workspace, Home string
	// Own are agentbox's folders.
	Own   []string
	Rules []Rule
	Env   func(name string) (value string, set bool)
	Hosts func(host string, port int) Listing
	// Fresh reports whether something in a temporary folder has been made by the agent's session.
	Fresh func(path string) bool
	// GitAlias returns the definition of a git alias, or "" if there is no such alias.
	GitAlias func(dir, name string) string
	// Input returns standard input, if that can be read without taking it away.
	Input func() (text string, known bool)
}

// unknown stands for a part of a word that cannot be known without running the command.
const unknown = "\uE000"

func isKnown(word string) bool { return !strings.Contains(word, unknown) }

// judge collects the findings about one action.
type judge struct {
	Place
	Decision
	reasons []string
	depth   int
	efforts [2]effort
	// scriptDepth counts the project's own scripts that are being read. Within them, what cannot be determined needs no approval.
	scriptDepth int
	// excused is true within a command that the user's rule allows.
	excused bool
	// linkTargets caches the target of each path that has been resolved. It is "" for a path that is not a link.
	linkTargets map[string]string
	// written holds, for each file, what the command itself writes there. A write of unknown content is nil.
	written map[string][]*stream
}

func newJudge(p Place, reason string) *judge {
	j := &judge{Place: p, Decision: Decision{Bucket: Allow, Reason: reason}, linkTargets: map[string]string{}, written: map[string][]*stream{}}
	j.resolvePlaces()
	return j
}

// Command judges a program with its arguments. A single word with a space or an operator in it is read as a shell line.
func Command(words []string, p Place) Decision {
	j := newJudge(p, "nothing in it is dangerous")
	c := call{judge: j, words: words, dir: j.Dir, input: &stream{inherited: true}}
	if len(words) == 1 && strings.ContainsAny(words[0], " \t\n;|&<>") {
		c.script(words[0], nil)
	} else {
		c.run()
	}
	return j.Decision
}

// find records a finding. The strictest bucket wins, and only the reasons for that bucket are kept.
func (j *judge) find(bucket Bucket, format string, args ...any) {
	const maxReasons = 4
	if bucket > j.Bucket || bucket == Approve && j.excused {
		return
	}
	if bucket < j.Bucket {
		j.reasons = nil
	}
	if reason := strings.ReplaceAll(fmt.Sprintf(format, args...), unknown, "…"); !slices.Contains(j.reasons, reason) && len(j.reasons) <= maxReasons {
		if len(j.reasons) == maxReasons {
			reason = "and more"
		}
		j.reasons = append(j.reasons, reason)
	}
	j.Bucket = bucket
	j.Reason = strings.Join(j.reasons, "; ")
}

func (j *judge) ask(format string, args ...any) { j.find(Approve, format, args...) }

func (j *judge) block(format string, args ...any) { j.find(Block, format, args...) }

// askUnsure requires approval because something cannot be determined, except within the project's own scripts.
func (j *judge) askUnsure(format string, args ...any) {
	if j.scriptDepth == 0 {
		j.ask("cannot tell "+format, args...)
	}
}

// call is one program with its arguments.
type call struct {
	*judge
	words []string
	dir   string
	input *stream
	// vars are the variables that the command line has set before this call.
	vars map[string]string
}

// name returns the program's name in lower case, because some file systems ignore case.
func (c call) name() string { return strings.ToLower(path.Base(c.words[0])) }

func (c call) args() []string { return c.words[1:] }

func (c call) variable(name string) (string, bool) {
	if value, set := c.vars[name]; set || c.Env == nil {
		return value, set
	}
	return c.Env(name)
}

// runs judges a command that this call starts.
func (c call) runs(words ...string) {
	c.words = words
	c.run()
}

func (c call) run() {
	if len(c.words) == 0 {
		return
	}
	leave, ok := c.enter()
	if !ok {
		return
	}
	defer leave()
	if !c.spend(size(c.words)) {
		return
	}
	if !isKnown(c.name()) || strings.ContainsAny(c.name(), "*?") {
		c.askUnsure("which program %s is", c.words[0])
		return
	}
	c.applyRules(append([]string{c.name()}, c.args()...))
	if strings.Contains(c.words[0], "/") {
		c.scriptFile(c.words[0], c.args(), true)
	}
	if judge := programOf(c.name()); judge == nil {
		c.mentions(c.args()...)
	} else if len(c.words) != 2 || !among(c.words[1], "--help --version") {
		judge(c)
	}
}

// among reports whether word is in a list with spaces between its entries.
func among(word, list string) bool {
	for entry := range strings.FieldsSeq(list) {
		if entry == word {
			return true
		}
	}
	return false
}

// firstAmong returns the first of the words that is in the list, or "".
func firstAmong(words []string, list string) string {
	if at := slices.IndexFunc(words, func(word string) bool { return among(word, list) }); at >= 0 {
		return words[at]
	}
	return ""
}

func anyAmong(words []string, list string) bool { return firstAmong(words, list) != "" }

// containsAny returns the first entry of the list that is part of text, or "".
func containsAny(text, list string) string {
	for entry := range strings.FieldsSeq(list) {
		if strings.Contains(text, entry) {
			return entry
		}
	}
	return ""
}

// brief shortens text for a reason.
func brief(text string) string {
	const most = 160
	return ui.Cut(strings.Join(strings.Fields(text), " "), most)
}
