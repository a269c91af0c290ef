package policy

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// shell follows a script without running it. Where the script branches, it keeps every folder that the script may be in, and forgets the
// variables that differ.
type shell struct {
	call
	dirs []string
	// dirsOnFailure are the folders that the script is in if a command of the current && list has failed.
	dirsOnFailure []string
	// staleOnFailure are the variables that keep an earlier value in that case.
	staleOnFailure []string
	params         []string
	functions      map[string]*syntax.Stmt
	// blank are the variables that give way to their default in the word being expanded.
	blank []string
}

// parseScript returns nil for what it cannot read.
func (c call) parseScript(text string) *syntax.File {
	if strings.TrimSpace(text) == unknown || len(text) > maxScript || !c.spend(8*len(text)) || nestsTooDeep(text) {
		c.askUnsure("what the shell is given to run")
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		c.askUnsure("what this shell line does: %v", err)
		return nil
	}
	return file
}

// script judges shell code. Params start with $0.
func (c call) script(text string, params []string) {
	file := c.parseScript(text)
	if file == nil {
		return
	}
	s := &shell{call: c, dirs: []string{c.dir}, params: params, functions: map[string]*syntax.Stmt{}}
	s = s.fork()
	s.list(file.Stmts)
	if s.scriptDepth > 0 {
		return
	}
	// A function may be called in ways that cannot be followed, so each is judged. That is skipped for the project's scripts, which have many
	// functions and call few.
	for _, name := range slices.Sorted(maps.Keys(s.functions)) {
		s.asProjectScript(func() { s.fork().callFunction(s.functions[name], []string{unknown, unknown}) })
	}
}

// scriptFile judges what a script plainly does. If needsShebang is true, only a script whose #! line names a shell is read.
func (c call) scriptFile(word string, args []string, needsShebang bool) {
	name := c.realPath(word)
	if needsShebang && !within(c.Workspace, name) && c.temporary(name) == "" {
		return
	}
	text, known := c.readFile(name)
	texts := []string{text}
	for _, written := range c.written[name] {
		if written != nil {
			texts = append(texts, written.text)
		}
	}
	for _, text := range texts {
		if !c.spend(len(text) + wordCost) {
			continue
		}
		first, _, _ := strings.Cut(text, "\n")
		if needsShebang && (!strings.HasPrefix(first, "#!") || !strings.Contains(first, "sh")) {
			continue
		}
		if text == unknown || !known && (!isKnown(name) || within("/dev", name)) {
			c.askUnsure("what the shell is given to run")
		}
		c.asProjectScript(func() { c.script(text, append([]string{word}, args...)) })
	}
}

func (s *shell) fork() *shell {
	child := *s
	s.spend(wordCost * len(s.vars))
	child.vars = map[string]string{}
	child.dirsOnFailure, child.staleOnFailure = nil, nil
	maps.Copy(child.vars, s.vars)
	return &child
}

func (s *shell) mayBeIn(dirs []string) {
	const maxDirs = 6
	s.dirs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.dirs, dirs))))
	if len(s.dirs) > maxDirs {
		s.dirs = []string{unknown}
	}
}

// maybe follows a branch that need not be taken.
func (s *shell) maybe(branch func(*shell)) {
	child := s.fork()
	branch(child)
	s.mayBeIn(slices.Concat(child.dirs, child.dirsOnFailure))
	for name, value := range child.vars {
		if s.vars[name] != value {
			s.vars[name] = unknown
		}
	}
}

func (s *shell) list(statements []*syntax.Stmt) (output *stream) {
	for _, statement := range statements {
		s.mayBeIn(s.dirsOnFailure)
		for _, name := range s.staleOnFailure {
			s.vars[name] = unknown
		}
		s.dirsOnFailure, s.staleOnFailure = nil, nil
		output = s.statement(statement)
	}
	if len(statements) != 1 {
		return nil
	}
	return output
}

// redirect returns the file that standard output goes to, or "".
func (s *shell) redirect(r *syntax.Redirect) (output string) {
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		if r.Hdoc != nil && r.Hdoc.Lit() != "" && r.Word.Lit() == "" { // its end mark is quoted
			s.input = &stream{text: r.Hdoc.Lit()}
		} else {
			s.input = &stream{text: s.literal(r.Hdoc, expand.Document)}
		}
		return ""
	case syntax.WordHdoc:
		s.input = &stream{text: s.literal(r.Word, expand.Literal)}
		return ""
	}
	target := last(s.fields(r.Word))
	if _, err := strconv.Atoi(target); (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && (err == nil || target == "-") {
		return ""
	}
	if r.Op != syntax.RdrIn || strings.HasPrefix(target, "/dev/tcp/") {
		s.writes(target)
	}
	if r.Op == syntax.RdrIn || r.Op == syntax.RdrInOut {
		s.reads(target)
		s.input = &stream{files: []string{s.absolute(target)}}
	} else if r.N == nil {
		return s.absolute(target)
	}
	return ""
}

// statement judges a statement, and returns what it prints, or nil if that is not known.
func (s *shell) statement(statement *syntax.Stmt) (output *stream) {
	leave, ok := s.enter()
	if !ok {
		return nil
	}
	defer leave()
	if _, chained := statement.Cmd.(*syntax.BinaryCmd); chained {
		s.depth-- // a long chain is nested only for the parser
	} else if !s.spend(length(statement)) {
		return nil
	}
	defer func(input *stream) { s.input = input }(s.input)
	var outputs []string
	for _, s.dir = range s.dirs {
		for _, r := range statement.Redirs {
			if file := s.redirect(r); file != "" {
				outputs = append(outputs, file)
			}
		}
	}
	if statement.Background {
		return s.fork().command(statement.Cmd)
	}
	output = s.command(statement.Cmd)
	for _, file := range outputs {
		s.recordContent(file, output)
	}
	return output
}

func (s *shell) command(command syntax.Command) *stream {
	switch command := command.(type) {
	case nil:
	case *syntax.CallExpr:
		return s.simple(command)
	case *syntax.BinaryCmd:
		return s.binary(command)
	case *syntax.Block:
		return s.list(command.Stmts)
	case *syntax.Subshell:
		return s.fork().list(command.Stmts)
	case *syntax.IfClause:
		s.list(command.Cond)
		s.maybe(func(s *shell) { s.list(command.Then) })
		if command.Else != nil {
			s.maybe(func(s *shell) { s.command(command.Else) })
		}
	case *syntax.WhileClause:
		s.loop(func(s *shell) { s.list(slices.Concat(command.Cond, command.Do)) })
	case *syntax.ForClause:
		s.forEach(command)
	case *syntax.CaseClause:
		s.caseClause(command)
	case *syntax.FuncDecl:
		if command.Name != nil {
			s.declare(command.Name.Value, command.Body)
		}
	case *syntax.DeclClause:
		s.assign(command.Args)
	case *syntax.TimeClause:
		if command.Stmt != nil {
			return s.statement(command.Stmt)
		}
	default:
		s.substitutions(command)
	}
	return nil
}

// caseClause judges a case statement. In the project's scripts it skips the branches that cannot be taken, so that a script is not judged
// by its other subcommands.
func (s *shell) caseClause(clause *syntax.CaseClause) {
	word := s.literal(clause.Word, expand.Literal)
	sure := s.scriptDepth > 0 && isKnown(word) && containsAny(word, "* ? "+someFile) == "" && len(s.dirs) == 1 &&
		!slices.ContainsFunc(clause.Items, func(item *syntax.CaseItem) bool { return item.Op != syntax.Break })
	for _, item := range clause.Items {
		fits, open := false, !sure
		for _, pattern := range item.Patterns {
			text := pattern.Lit()
			s.substitutions(pattern)
			open = open || text == "" || strings.ContainsAny(text, `?[\~`) || !s.spend(len(word))
			fits = fits || !open && matches(text, word)
		}
		if fits || open {
			s.maybe(func(s *shell) { s.list(item.Stmts) })
		}
		if fits {
			return
		}
	}
}

func (s *shell) declare(name string, body *syntax.Stmt) {
	s.functions[name] = body
	if !s.spend(length(body)) {
		return
	}
	syntax.Walk(body, func(node syntax.Node) bool {
		if pipe, ok := node.(*syntax.BinaryCmd); ok && pipe.Op == syntax.Pipe && calls(pipe.X, name) && calls(pipe.Y, name) {
			s.block("it is a fork bomb")
		}
		return true
	})
}

func calls(statement *syntax.Stmt, name string) bool {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && call.Args[0].Lit() == name
}

// loop judges a loop's body, and once more if the first round has changed a folder or a variable.
func (s *shell) loop(body func(*shell)) {
	before := s.fork()
	s.maybe(body)
	if !slices.Equal(before.dirs, s.dirs) || !maps.Equal(before.vars, s.vars) {
		s.maybe(body)
	}
}

func (s *shell) forEach(clause *syntax.ForClause) {
	const maxItems = 50
	over, listed := clause.Loop.(*syntax.WordIter)
	if !listed {
		s.substitutions(clause.Loop)
		s.loop(func(s *shell) { s.list(clause.Do) })
		return
	}
	items := s.fields(over.Items...)
	if len(items) == 0 || len(items) > maxItems {
		items = []string{unknown}
	}
	for _, item := range items {
		s.maybe(func(s *shell) {
			s.vars[over.Name.Value] = item
			s.list(clause.Do)
		})
	}
}

func (s *shell) binary(pair *syntax.BinaryCmd) *stream {
	switch pair.Op {
	case syntax.AndStmt:
		s.statement(pair.X)
		before := s.fork()
		output := s.statement(pair.Y)
		for name, value := range s.vars {
			if before.vars[name] != value && !before.isUnset(name) && before.Get(name).Str != value {
				s.staleOnFailure = append(s.staleOnFailure, name)
			}
		}
		s.dirsOnFailure = append(s.dirsOnFailure, before.dirs...)
		if calls(pair.X, "cd") {
			return output
		}
	case syntax.OrStmt:
		s.statement(pair.X)
		failed := s.dirsOnFailure
		s.dirsOnFailure = nil
		if calls(pair.Y, "exit") || calls(pair.Y, "return") {
			s.fork().statement(pair.Y)
		} else {
			s.maybe(func(s *shell) {
				s.mayBeIn(failed)
				s.statement(pair.Y)
			})
		}
	default:
		reader := s.fork()
		reader.input = s.fork().statement(pair.X)
		return reader.statement(pair.Y)
	}
	return nil
}

func (s *shell) callFunction(body *syntax.Stmt, params []string) {
	defer func(outer []string) { s.params = outer }(s.params)
	s.params = params
	s.statement(body)
}

func (s *shell) simple(command *syntax.CallExpr) (output *stream) {
	if len(command.Args) == 0 {
		s.assign(command.Assigns)
		return nil
	}
	dirs := s.dirs
	var next []string
	for _, s.dir = range dirs {
		own := s.fork()
		own.words = s.fields(command.Args...)
		own.dirs = []string{s.dir}
		for len(own.words) > 1 && among(own.words[0], "builtin command") && among(own.words[1], "cd pushd") {
			own.words = own.args()
		}
		own.assign(command.Assigns)
		if len(own.words) > 0 && !s.builtin(own) {
			own.run()
			output = own.output()
		}
		next = append(next, own.dirs...)
	}
	s.dirs = nil
	if len(dirs) > 1 {
		output = nil
	}
	s.mayBeIn(next)
	return output
}

// builtin handles the commands that change the shell itself, and returns false if the command still has to be judged as a program. own is
// the command's copy of the shell, and receives the folders that the command ends in.
func (s *shell) builtin(own *shell) bool {
	a := parseLeading(own.args(), "")
	switch name := own.words[0]; {
	case s.functions[name] != nil:
		own.callFunction(s.functions[name], own.words)
		maps.Copy(s.vars, own.vars)
		// The function may have been declared in a branch that was not taken, and then the program of that name runs.
		return s.scriptDepth > 0 || programOf(name) == nil
	case name == "trap" && s.functions[a.operand(0)] != nil:
		own.fork().callFunction(s.functions[a.operand(0)], own.args())
	case name == "eval":
		if file := own.parseScript(strings.Join(a.operands, " ")); file != nil {
			own.list(file.Stmts)
			s.dirsOnFailure = append(s.dirsOnFailure, own.dirsOnFailure...)
			maps.Copy(s.vars, own.vars)
		}
	case name == "cd" || name == "pushd":
		target := own.Home
		if a.operand(0) == "-" {
			target = s.vars["OLDPWD"]
		} else if len(a.operands) > 0 {
			target = own.realPath(a.operand(0))
		}
		target = cmp.Or(target, unknown)
		own.dirs = []string{target}
		s.vars["OLDPWD"] = own.dir
		if !s.isDir(target) {
			s.dirsOnFailure = append(s.dirsOnFailure, own.dir)
		}
	case name == "popd":
		own.dirs = []string{cmp.Or(s.vars["OLDPWD"], unknown)}
		s.vars["OLDPWD"] = unknown
	case among(name, "read readarray mapfile unset getopts"):
		for _, variable := range parse(own.args(), "-d -n -p -t -u").operands {
			s.vars[variable] = unknown
			if name == "read" && s.input != nil && len(s.input.names) == 1 {
				s.vars[variable] = s.input.names[0]
			}
		}
	case name == "printf" && len(own.words) > 2 && own.words[1] == "-v":
		s.vars[own.words[2]] = unknown
	case name == "source" || name == ".":
		s.vars[sourcedMark] = unknown
		return false
	case name == "shift":
		s.params = slices.Concat(s.params[:min(1, len(s.params))], s.params[min(2, len(s.params)):])
	case name == "set" && len(a.operands) > 0 && slices.Contains(own.args(), "--"):
		s.params = append([]string{"sh"}, a.operands...)
	default:
		return false
	}
	return true
}
