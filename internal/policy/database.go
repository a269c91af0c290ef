package policy

import (
	"slices"
	"strings"
)

// clientScript judges a database client's input. Lines that start with mark are the client's own commands, and go to own. The rest is
// SQL.
func (c call) clientScript(text, mark string, own func(name string, args []string)) {
	leave, ok := c.enter()
	if !ok {
		return
	}
	defer leave()
	var sql strings.Builder
	quotes := 0
	for line := range strings.Lines(text) {
		command, isOwn := strings.CutPrefix(strings.TrimSpace(line), mark)
		switch words := strings.Fields(command); {
		// After an open quote the line may be part of a string, and skipping it could hide the end of that string.
		case !isOwn || len(words) == 0 || quotes%2 == 1:
			quotes += strings.Count(line, "'")
			sql.WriteString(line)
		case strings.ContainsAny(command, "\\`|") || !isKnown(command):
			c.askUnsure("what %s does", brief(line))
		default:
			own(words[0], words[1:])
		}
	}
	c.sql(sql.String())
}

// eachScript calls judge with each script and with the text of each file or, if there are neither, with standard input.
func (c call) eachScript(scripts, files []string, judge func(text string)) {
	if len(scripts)+len(files) == 0 {
		files = []string{"-"}
	}
	for _, file := range files {
		var text string
		var known bool
		if file == "-" {
			text, known = c.inputText()
			file = "its input"
		} else {
			text, known = c.fileText(file)
		}
		scripts = append(scripts, text)
		if !known || strings.ContainsRune(text, 0) {
			c.ask("cannot tell which commands %s reads from %s", c.name(), file)
		}
	}
	for _, script := range scripts {
		judge(script)
	}
}

// contactsDatabase judges the connections to these hosts, and to the hosts in these connection strings.
func (c call) contactsDatabase(hosts []string, addresses ...string) {
	for _, address := range addresses {
		if _, host, found := strings.Cut(address, "host="); found {
			hosts = append(hosts, strings.Trim(host[:strings.IndexAny(host+" ", " &")], "'"))
		} else if _, rest, isURL := strings.Cut(address, "://"); isURL && !strings.HasPrefix(rest, "/") {
			hosts = append(hosts, address)
		}
	}
	for _, host := range hosts {
		if host != "" && host[0] != '/' {
			c.contacts(host, false)
		}
	}
}

func (c call) psql() {
	a := parse(c.args(), "-c --command -f --file -h --host -p --port -U --username -d --dbname -v --set --variable -P --pset -o --output -F -R -L")
	hosts := a.values("-h --host")
	if host, _ := c.variable("PGHOST"); len(hosts) == 0 {
		hosts = []string{host}
	}
	c.contactsDatabase(hosts, slices.Concat(a.operands, a.values("-d --dbname"))...)
	c.writes(a.values("-o --output -L")...)
	var judge func(string)
	judge = func(text string) {
		for _, setting := range a.values("-v --set --variable") {
			name, value, _ := strings.Cut(setting, "=")
			text = c.replace(text, ":"+name, value)
		}
		c.clientScript(text, `\`, func(name string, args []string) {
			switch {
			case among(name, "i include") && len(args) == 1:
				c.eachScript(nil, args, judge)
			case name == "set" && len(args) == 2 && args[0] == strings.ToUpper(args[0]) && among(strings.ToLower(args[1]), "on off 0 1"):
			case name[0] != 'd' && !among(name, "l l+ list x timing echo pset conninfo q t a z sf sv encoding ? h c connect"):
				c.ask(`cannot tell what \%s does`, name)
			}
		})
	}
	if !a.has("-l --list -V") {
		c.eachScript(a.values("-c --command"), a.values("-f --file"), judge)
	}
}

func (c call) mysql() {
	// The password is joined to its flag, and would read as a bundle.
	args := slices.DeleteFunc(slices.Clone(c.args()), func(word string) bool { return strings.HasPrefix(word, "-p") })
	a := parse(args, "-e --execute --init-command -h --host -u --user -P --port -D --database -S --socket")
	c.contactsDatabase(a.values("-h --host"))
	for _, script := range a.values("--init-command") {
		c.sql(script)
	}
	if !a.has("-V") {
		c.eachScript(a.values("-e --execute"), nil, c.sql)
	}
}

func (c call) sqlite() {
	args := slices.Clone(c.args())
	var scripts, files, operands []string
	for i := 0; i < len(args); i++ {
		switch flag := strings.TrimLeft(args[i], "-"); {
		case flag == args[i] || strings.ContainsAny(flag, " \n"):
			operands = append(operands, args[i])
		case flag == "version":
			return
		case among(flag, "cmd c s init f separator newline nullvalue") && i+1 < len(args):
			i++
			if among(flag, "cmd c s") {
				scripts = append(scripts, args[i])
			} else if among(flag, "init f") {
				files = append(files, args[i])
			}
		}
	}
	if len(operands) < 2 && !anyAmong(args, "-c -s") {
		files = append(files, "-")
	}
	var judge func(string)
	judge = func(text string) {
		c.clientScript(text, ".", func(name string, args []string) {
			if name == "read" && len(args) == 1 {
				c.eachScript(nil, args, judge)
			} else if !among(name, "tables table schema fullschema dump indexes indices databases headers header mode width timer show dbinfo "+
				"help quit exit print separator nullvalue") {
				c.ask("cannot tell what .%s does", name)
			}
		})
	}
	c.reads(operands[:min(1, len(operands))]...)
	c.eachScript(append(scripts, operands[min(1, len(operands)):]...), files, judge)
}

func (c call) redis() {
	const reads = `get mget getrange strlen exists type ttl pttl keys scan dbsize info ping echo time hget hmget hgetall hkeys hvals hlen
		hexists hscan lrange llen lindex smembers scard sismember sscan zrange zrevrange zrangebyscore zcard zscore zrank zcount xlen xrange
		xrevrange xinfo monitor subscribe psubscribe select object`
	a := parseLeading(c.args(), "-h -p -a -n -u -s -r -i --user --pass --pattern --eval")
	c.contactsDatabase(a.values("-h"), a.values("-u")...)
	judge := func(text string) {
		for line := range strings.Lines(strings.ToLower(text)) {
			if words := strings.Fields(line); len(words) > 0 && !among(words[0], reads) &&
				(len(words) < 2 || !among(words[0]+"-"+words[1], "config-get client-list slowlog-get memory-usage")) {
				c.ask("it writes to a database: %s", brief(line))
			}
		}
	}
	switch {
	case a.has("--eval --pipe --cluster"):
		c.ask("cannot tell which commands are sent to redis")
	case len(a.operands) > 0:
		judge(strings.Join(strings.Fields(strings.Join(a.operands, " ")), " "))
	case !a.has("--scan --stat --bigkeys --latency"):
		c.eachScript(nil, nil, judge)
	}
}

func (c call) mongo() {
	const reads = `find findOne count countDocuments estimatedDocumentCount distinct aggregate limit skip sort pretty toArray stats explain
		getIndexes getCollection getCollectionNames getSiblingDB getName version serverStatus print printjson stringify forEach map ObjectId
		ISODate Date`
	a := parse(c.args(), "--eval -f --file --host --port -u --username -p --password --authenticationDatabase")
	c.contactsDatabase(a.values("--host"), a.first(1)...)
	files := slices.Concat(a.values("-f --file"), slices.DeleteFunc(a.operands, func(word string) bool { return !strings.HasSuffix(word, ".js") }))
	c.eachScript(a.values("--eval"), files, func(text string) {
		calls := strings.Split(text, "(")
		unsure := slices.ContainsFunc(calls[:len(calls)-1], func(before string) bool {
			before = strings.TrimSpace(before)
			return !among(before[strings.LastIndexAny(before, " \n.,;:{[>")+1:], reads)
		})
		if unsure || containsAny(text, "$out $merge ` "+unknown) != "" {
			c.ask("it may write to a database: %s", brief(text))
		}
	})
}

func (c call) databaseTool() {
	a := parse(c.args(), "-h --host -f --file")
	c.contactsDatabase(a.values("-h --host"), a.operands...)
	switch {
	case strings.Contains(c.name(), "dump"):
		c.writes(a.values("-f --file")...)
	case c.name() == "pg_restore" && a.has("-l --list"):
	case c.name() == "mysqladmin" && among(last(a.operands), "ping status version processlist") &&
		!anyAmong(a.operands, "drop create shutdown password kill"):
	default:
		c.ask("%s changes a database", c.name())
	}
}

func (c call) migrate() {
	const writes = `migrate upgrade downgrade up down push reset drop rollback clean seed flush wipe fresh refresh purge truncate truncate_all
		setup load loaddata deploy execute update run revert latest dropall dbshell`
	a := parse(c.args(), "")
	parts := strings.FieldsFunc(strings.ToLower(strings.Join(a.first(2), " ")), func(r rune) bool { return r == ' ' || r == ':' })
	if anyAmong(parts, writes) && !anyAmong(parts, "status diff make generate create test assets cache") && !a.has("--check --plan --create-only") {
		c.ask("it writes to a database: %s", brief(c.name()+" "+strings.Join(a.first(2), " ")))
	} else if slices.Contains(parts, "release") {
		c.ask("it publishes a package")
	}
}
