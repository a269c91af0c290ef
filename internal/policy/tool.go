package policy

import (
	"slices"
	"strings"
	"unicode"
)

// toolPrefix starts a rule for a tool.
const toolPrefix = "mcp:"

// Tool is a call of an MCP server's tool.
type Tool struct {
	Name  string
	Hints Hints
	// Texts are the strings among its arguments, at any depth.
	Texts []Text
}

// Text is a string, with the name of the field that holds it.
type Text struct{ Field, Value string }

// Hints are what the server says of a tool.
type Hints struct {
	ReadOnly    bool  `json:"readOnlyHint"`
	Destructive *bool `json:"destructiveHint"`
	OpenWorld   *bool `json:"openWorldHint"`
}

const (
	toolReads = "get list read search find query select describe show view fetch lookup count stat status inspect browse echo ping diff " +
		"log explain resolve tree info think snapshot screenshot"
	toolDeletes = "delete remove rm drop destroy purge wipe erase truncate clear unlink move rename"
	toolWrites  = "write edit create make mkdir append save replace patch copy"
	toolActs    = `send publish push deploy pay transfer charge refund buy merge reply forward revoke grant kill terminate stop restart reboot
		reset update insert upsert alter migrate migration upload invite approve cancel set format exec execute run eval post put`
)

// nameParts splits snake_case, camelCase and the like.
func nameParts(name string) []string {
	var spaced strings.Builder
	for i, r := range name {
		if unicode.IsUpper(r) && i > 0 && unicode.IsLower(rune(name[i-1])) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// ToolCall judges by the arguments and the name first, since a server's hints may be wrong.
func ToolCall(t Tool, p Place) Decision {
	j := newJudge(p, "it only reads, or stays within the workspace")
	c := call{judge: j, words: []string{t.Name}, dir: j.Dir}
	c.applyRules([]string{toolPrefix + t.Name})
	parts := nameParts(t.Name)
	verb := firstAmong(parts, toolReads+" "+toolDeletes+" "+toolWrites+" "+toolActs)
	// After a verb that reads, words such as "run" and "post" are nouns.
	acts := anyAmong(parts, toolDeletes+" send publish") || verb != "" && !among(verb, toolReads) ||
		anyAmong(parts, "and or") && anyAmong(parts, toolWrites+" "+toolActs)
	understood := c.toolArguments(t, parts, acts)
	understood = understood && (among(verb, "exec execute run") || !among(verb, toolActs))
	switch hints := t.Hints; {
	case anyAmong(parts, "secret secrets password passwords credential credentials") || slices.Contains(parts, "key") && anyAmong(parts, "api private"):
		c.ask("%s handles credentials", t.Name)
	case understood:
	case among(verb, toolWrites) && hints.Destructive != nil && !*hints.Destructive && hints.OpenWorld != nil && !*hints.OpenWorld:
	case acts:
		c.ask("by its name, %s changes something", t.Name)
	case hints.ReadOnly:
	case hints.Destructive != nil && *hints.Destructive:
		c.ask("its server marks %s as destructive", t.Name)
	case verb == "" && (hints.Destructive == nil || hints.OpenWorld == nil || *hints.OpenWorld):
		c.askUnsure("what %s does", t.Name)
	}
	return j.Decision
}

// toolArguments judges a tool's arguments. It returns true if they say all that the tool does: they are SQL, a command, or the local
// files that it changes.
func (c call) toolArguments(t Tool, parts []string, acts bool) (understood bool) {
	elsewhere := slices.ContainsFunc(t.Texts, func(text Text) bool {
		return anyAmong(nameParts(text.Field), "owner repo bucket host server project container pod remote")
	})
	sends := acts || slices.ContainsFunc(t.Texts, func(text Text) bool { return text.Field == "method" && changes(text.Value) })
	for _, text := range t.Texts {
		field := nameParts(text.Field)
		first, _, _ := strings.Cut(strings.ToLower(strings.Join(strings.Fields(text.Value), " ")), " ")
		switch {
		case anyAmong(field, "sql statement statements") || anyAmong(field, "query queries") &&
			(anyAmong(parts, "sql query execute") || among(first, sqlWrites) && !anyAmong(parts, "search find")):
			c.sql(text.Value)
			understood = understood || !anyAmong(parts, toolDeletes)
		case anyAmong(field, "command cmd"):
			c.toolCommand(t, text.Value)
			understood = understood || !elsewhere && anyAmong(parts, "exec execute run shell bash command terminal") &&
				!anyAmong(parts, "ssh remote redis kubectl db")
		case anyAmong(field, "url urls uri endpoint") &&
			(strings.Contains(text.Value, "://") || anyAmong(field, "url urls") && strings.Index(text.Value, ".") > 0):
			c.contacts(text.Value, sends)
		case !anyAmong(field, "path paths file files filename filepath dir directory folder source destination") || slices.Contains(field, "id") ||
			elsewhere:
		case !acts:
			c.reads(text.Value)
		default:
			source := slices.Contains(field, "source")
			if source {
				c.readsTrees(text.Value)
			}
			if anyAmong(parts, toolDeletes) {
				c.deletes(text.Value)
			} else if !source {
				c.writes(text.Value)
			}
			understood = understood || anyAmong(parts, toolDeletes+" "+toolWrites) && anyAmong(parts, "file files directory dir folder")
		}
	}
	return understood
}

func (c call) toolCommand(t Tool, line string) {
	var params []string
	for _, text := range t.Texts {
		if among(text.Field, "args arguments argv") {
			params = append(params, text.Value)
		} else if among(strings.Join(nameParts(text.Field), ""), "cwd dir directory workdir workingdirectory") {
			c = c.in(text.Value)
		}
	}
	if len(params) > 0 {
		line += ` "$@"`
	}
	c.script(line, append([]string{"sh"}, params...))
}
