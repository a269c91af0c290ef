package policy

import (
	"io"
	"path"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Get makes a shell an expand.Environ.
func (s *shell) Get(name string) expand.Variable {
	value, set := s.variable(name)
	_, own := s.vars[name]
	switch number, err := strconv.Atoi(name); {
	case name == "@" || name == "*":
		return expand.Variable{Set: true, Kind: expand.Indexed, List: s.params[min(1, len(s.params)):]}
	case err == nil && number < len(s.params):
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
	case strings.HasPrefix(name, "HOME "): // another user's
		value = path.Join(path.Dir(s.Home), name[len("HOME "):])
	case !set && name == "TMPDIR":
		value = "/tmp"
	case !set:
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
			_, err := io.WriteString(out, s.fork().list(inner.Stmts).words())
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

// isOpen is true for a word whose value could lose the mark of what is unknown in it, or have a default in its place.
func (s *shell) isOpen(word *syntax.Word) (open bool) {
	syntax.Walk(word, func(node syntax.Node) bool {
		if p, ok := node.(*syntax.ParamExp); ok && p.Param != nil && (p.Exp != nil || p.Repl != nil || p.Slice != nil || p.Index != nil || p.Excl) {
			open = open || !isKnown(s.Get(p.Param.Value).Str)
		}
		return true
	})
	return open
}

func (s *shell) fields(words ...*syntax.Word) (fields []string) {
	for _, word := range words {
		more, err := expand.Fields(s.expansion(), word)
		if err != nil || s.isOpen(word) {
			s.substitutions(word)
			more = []string{unknown}
		}
		fields = append(fields, more...)
	}
	return fields
}

func (s *shell) literal(word *syntax.Word, as func(*expand.Config, *syntax.Word) (string, error)) string {
	if word == nil {
		return ""
	}
	text, err := as(s.expansion(), word)
	if err != nil || s.isOpen(word) || len(text) > maxText {
		s.substitutions(word)
		return unknown
	}
	return text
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
