package policy

import (
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// sourcedMark is among the variables once a file may have set any of them.
const sourcedMark = "."

// Get makes a shell an expand.Environ.
func (s *shell) Get(name string) expand.Variable {
	value, set := s.variable(name)
	_, own := s.vars[name]
	switch number, err := strconv.Atoi(name); {
	case slices.Contains(s.blank, name):
		return expand.Variable{}
	case name == "@" || name == "*":
		if !s.spend(size(s.params)) {
			return expand.Variable{}
		}
		return expand.Variable{Set: true, Kind: expand.Indexed, List: s.params[min(1, len(s.params)):]}
	case err == nil && number >= 0 && number < len(s.params):
		value = s.params[number]
	case own:
	case name == "HOME":
		value = s.Home
	case name == "PWD":
		value = s.dir
	case name == "IFS":
		return expand.Variable{}
	case among(name, "$ RANDOM"):
		value = "12345"
	case strings.HasPrefix(name, "HOME "): // another user's home folder
		value = path.Join(path.Dir(s.Home), name[len("HOME "):])
	case !set && name == "TMPDIR":
		value = "/tmp"
	case !set:
		value = unknown
	}
	// It may be split into a word for every other byte.
	if !s.spend(8 * len(value)) {
		value = unknown
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

// Each is not needed, as nothing here goes through all variables.
func (s *shell) Each(func(string, expand.Variable) bool) {}

func (s *shell) expansion() *expand.Config {
	return &expand.Config{
		Env: s,
		CmdSubst: func(out io.Writer, inner *syntax.CmdSubst) error {
			text := s.fork().list(inner.Stmts).words()
			if !s.spend(8 * len(text)) {
				text = unknown
			}
			_, err := io.WriteString(out, text)
			return err
		},
		ProcSubst: func(inner *syntax.ProcSubst) (string, error) {
			s.fork().list(inner.Stmts)
			return "/dev/fd/63", nil
		},
	}
}

// substitutions judges the commands within something that is not expanded.
func (s *shell) substitutions(node syntax.Node) {
	syntax.Walk(node, func(node syntax.Node) bool {
		statement, found := node.(*syntax.Stmt)
		if found {
			s.fork().statement(statement)
		}
		return !found
	})
}

func length(node syntax.Node) int { return max(int(node.End().Offset())-int(node.Pos().Offset()), 0) }

// isUnset is true only if the variable is certain to be unset.
func (s *shell) isUnset(name string) bool {
	_, set := s.variable(name)
	_, sourced := s.vars[sourcedMark]
	return !set && !sourced && s.Env != nil && s.scriptDepth == 0 && syntax.ValidName(name) && !isKnown(s.Get(name).Str) &&
		!strings.HasPrefix(name, "BASH") && !among(name, "_ REPLY OPTARG OLDPWD")
}

// prepare readies the shell to expand a word. It returns false if the expansion could drop the mark of an unknown part, or be far longer
// than its parts.
func (s *shell) prepare(word *syntax.Word) bool {
	const maxEdited = 4096
	var blank []string
	s.blank = nil
	ok := s.spend(length(word))
	syntax.Walk(word, func(node syntax.Node) bool {
		p, isParam := node.(*syntax.ParamExp)
		switch _, isCommand := node.(*syntax.Stmt); {
		case isCommand || !ok:
			return false
		case !isParam || p.Param == nil || p.Exp == nil && p.Repl == nil && p.Slice == nil && p.Index == nil && !p.Excl:
		case p.Exp != nil && !p.Excl && (p.Exp.Op == syntax.DefaultUnset || p.Exp.Op == syntax.DefaultUnsetOrNull) && s.isUnset(p.Param.Value):
			blank = append(blank, p.Param.Value)
		default:
			value := s.Get(p.Param.Value)
			text := value.Str + strings.Join(value.List, " ")
			grows := p.Repl != nil && p.Repl.All && p.Repl.With != nil && p.Repl.With.Lit() == "" && len(p.Repl.With.Parts) > 0
			ok = isKnown(text) && !p.Excl && !grows && len(text) <= maxEdited && s.spend(len(text)*length(p))
		}
		return ok
	})
	s.blank = blank
	return ok
}

// bracesFit reports whether a word's brace expansion stays within the limit on work, without making the expansion.
func (s *shell) bracesFit(word *syntax.Word) bool {
	const maxBraces = 16
	braces := 0
	for _, part := range word.Parts {
		if text, ok := part.(*syntax.Lit); ok {
			braces += strings.Count(text.Value, "{")
		}
	}
	if braces > maxBraces {
		return s.spend(maxWork)
	}
	if braces == 0 {
		return true
	}
	split := *word
	if syntax.SplitBraces(&split) {
		for _, err := range expand.BracesSeq(nil, &split) {
			if err != nil || !s.spend(length(word)+wordCost*(braces+len(word.Parts))) {
				return s.spend(maxWork)
			}
		}
	}
	return true
}

// expanded runs an expansion. The library panics on some odd patterns, which counts as a failure here.
func expanded[T any](s *shell, with func(*expand.Config) (T, error)) (result T, ok bool) {
	defer func() {
		if recover() != nil {
			s.askUnsure("what a word of this shell line stands for")
		}
	}()
	result, err := with(s.expansion())
	return result, err == nil
}

func (s *shell) fields(words ...*syntax.Word) (fields []string) {
	for _, word := range words {
		var more []string
		ok := s.prepare(word) && s.bracesFit(word)
		if ok {
			more, ok = expanded(s, func(config *expand.Config) ([]string, error) { return expand.Fields(config, word) })
		}
		if !ok || !s.spend(size(more)) {
			s.substitutions(word)
			more = []string{unknown}
		} else if len(more) == 1 && (more[0] == unknown+"/" || more[0] == unknown+"/*") && s.startsUnset(word.Parts) {
			more[0] = more[0][len(unknown):]
		}
		fields = append(fields, more...)
	}
	return fields
}

// startsUnset reports whether a word starts with an unset variable, the mistake that turns $DIR/* into /*.
func (s *shell) startsUnset(parts []syntax.WordPart) bool {
	switch first := parts[0].(type) {
	case *syntax.DblQuoted:
		return len(first.Parts) > 0 && s.startsUnset(first.Parts)
	case *syntax.ParamExp:
		return first.Param != nil && s.isUnset(first.Param.Value)
	}
	return false
}

func (s *shell) literal(word *syntax.Word, as func(*expand.Config, *syntax.Word) (string, error)) string {
	if word == nil {
		return ""
	}
	if s.prepare(word) {
		if text, ok := expanded(s, func(config *expand.Config) (string, error) { return as(config, word) }); ok && len(text) <= maxText {
			return text
		}
	}
	s.substitutions(word)
	return unknown
}

func (s *shell) assign(assignments []*syntax.Assign) {
	for _, a := range assignments {
		switch {
		case a.Name == nil || a.Naked:
			s.substitutions(a)
		case a.Array != nil || a.Index != nil || a.Append:
			s.substitutions(a)
			s.vars[a.Name.Value] = unknown
		default:
			s.vars[a.Name.Value] = s.literal(a.Value, expand.Literal)
		}
	}
}
