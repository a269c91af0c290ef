package policy

import (
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || err == nil && (address.IsLoopback() || address.IsUnspecified())
}

// contacts judges a connection to a URL or a host. sends is true if the request may change something there.
func (c call) contacts(address string, sends bool) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	scheme, rest, _ := strings.Cut(address, "://")
	scheme = strings.ToLower(scheme)
	if scheme == "file" {
		c.reads(rest)
		return
	}
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	if host, port, _ := strings.Cut(authority, ":"); isLoopback(host) && port == unknown {
		return
	}
	parsed, err := url.Parse("//" + authority)
	if err != nil || !isKnown(authority) || parsed.Hostname() == "" {
		c.askUnsure("which host %s is", brief(address))
		return
	}
	host := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	listing := Unlisted
	if port, _ := strconv.Atoi(parsed.Port()); c.Hosts != nil && !isLoopback(host) {
		listing = c.Hosts(host, port)
	}
	switch {
	case strings.HasPrefix(scheme, "smtp"):
		c.ask("it sends mail through %s", host)
	case among(scheme, "scp sftp"):
		c.ask("it logs in to %s", host)
	case isLoopback(host):
	case listing == Unlisted:
		c.ask("it contacts %s, which is not on the allowlist", host)
	case listing == Public && sends:
		c.ask("it sends data to %s, which is listed only for downloads", host)
	}
}

// connects judges bash's /dev/tcp/HOST/PORT.
func (c call) connects(device string) {
	c.contacts(strings.Replace(device[min(len(device), len("/dev/tcp/")):], "/", ":", 1), true)
}

func changes(method string) bool {
	return method != "" && !among(strings.ToUpper(method), "GET HEAD OPTIONS")
}

func (c call) curl() {
	const data = "-d --data --data-raw --data-binary --data-ascii --data-urlencode --json -F --form --form-string"
	const outputs = "-o --output -D --dump-header -c --cookie-jar --output-dir --trace --trace-ascii --stderr"
	const proxyOptions = "-x --proxy --socks5 --socks5-hostname --preproxy"
	a := parse(c.args(), data+" "+outputs+" "+proxyOptions+` -T --upload-file -X --request -H --header -u --user -A --user-agent -e
		--referer -b --cookie -w --write-out
		-m --max-time --connect-timeout --retry --retry-delay --retry-max-time --max-redirs --max-filesize -r --range -K --config --url
		--cacert --capath -E --cert --key
		--resolve --connect-to --unix-socket --proto --proto-redir --noproxy --limit-rate -C --continue-at -z -U -y -Y --oauth2-bearer
		--mail-from --mail-rcpt --url-query --netrc-file --interface`)
	if a.has("-K --config --resolve --connect-to --unix-socket") {
		c.askUnsure("where curl connects with these options")
	}
	for _, value := range a.values(data + " -H --header") {
		if at := strings.IndexAny(value, "@<"); at == 0 || at > 0 && value[at-1] == '=' {
			file, _, _ := strings.Cut(value[at+1:], ";")
			c.reads(file)
		}
	}
	for _, value := range a.values("--data-urlencode --url-query") {
		if name, file, found := strings.Cut(value, "@"); found && !strings.Contains(name, "=") {
			c.reads(file)
		}
	}
	c.reads(a.values("-T --upload-file --netrc-file")...)
	c.proxies()
	c.writes(slices.DeleteFunc(a.values(outputs), func(name string) bool { return name == "-" })...)
	if a.has("-O --remote-name") && !a.has("--output-dir") {
		c.downloads(a.operands)
	}
	c.recordContent(a.value("-o --output"), &stream{text: unknown})
	sends := a.has(data+" -T --upload-file") && !a.has("-G --get") || slices.ContainsFunc(a.values("-X --request"), changes)
	for _, address := range slices.Concat(a.operands, a.values("--url "+proxyOptions)) {
		if address != "" {
			c.contacts(address, sends)
		}
	}
}

func (c call) wget() {
	const outputs = "-O --output-document -o --output-file -P --directory-prefix"
	a := parse(c.args(), outputs+" -i --input-file -e --execute -t --tries -T --timeout -U --user-agent --header --post-data --post-file "+
		"--body-data --body-file --method --user --password -l -w")
	if a.has("-i --input-file -e --execute") {
		c.askUnsure("where wget connects with these options")
	}
	c.reads(a.values("--post-file --body-file")...)
	c.writes(slices.DeleteFunc(a.values(outputs), func(name string) bool { return name == "-" })...)
	if !a.has("-O --output-document -P --directory-prefix --spider") {
		c.downloads(a.operands)
	}
	c.recordContent(a.value("-O --output-document"), &stream{text: unknown})
	c.proxies()
	for _, address := range a.operands {
		c.contacts(address, a.has("--post-data --post-file --body-data --body-file") || changes(a.value("--method")))
	}
}

// downloads judges the writing of files that are named after their addresses.
func (c call) downloads(addresses []string) {
	for _, address := range addresses {
		name := "./" + strings.ReplaceAll(path.Base(address), unknown, someFile)
		c.writes(name)
		c.recordContent(name, &stream{text: unknown})
	}
}

// proxies judges the proxies that the command line sets. A proxy in the environment is ignored, because it may be the user's own.
func (c call) proxies() {
	for name := range strings.FieldsSeq("http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY") {
		if proxy := c.vars[name]; proxy != "" {
			c.contacts(proxy, false)
		}
	}
}

func (c call) httpie() {
	a := parse(c.args(), "-a --auth -o --output -A --timeout -p")
	method := ""
	if first := a.operand(0); first == strings.ToUpper(first) && !strings.ContainsAny(first, ".:") {
		method, a.operands = first, a.after(1)
	}
	if address := a.operand(0); address != "" && address[0] != ':' {
		c.contacts(address, changes(method) || len(a.operands) > 1)
	}
	c.mentions(a.after(1)...)
}

func (c call) rawConnection() {
	a := parse(c.args(), "-w -p -s -i -q -x -X -e -c --exec --sh-exec -connect")
	switch {
	case c.name() == "openssl":
		c.mentions(parse(c.args(), "-in -out -keyout").values("-in")...)
		if a.has("-connect") {
			c.contacts(a.value("-connect"), false)
		}
	case c.name() == "socat" || a.has("-e -c --exec --sh-exec -U -x"):
		c.askUnsure("what %s connects to what", c.name())
	case a.has("-l --listen") || len(a.operands) == 0:
	case strings.Contains(a.operand(0), ":"):
		c.contacts("["+a.operand(0)+"]", true)
	default:
		c.contacts(strings.Join(a.first(2), ":"), !a.has("-z"))
	}
}

func (c call) lookUp() {
	for _, word := range parse(c.args(), "-c -i -w -W -t -p").operands {
		if strings.ContainsAny(word, "."+unknown) {
			c.contacts(strings.TrimPrefix(word, "@"), false)
		}
	}
}

func (c call) ssh() {
	a := parseLeading(c.args(), "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w")
	command := strings.Join(a.after(1), " ")
	plain := !strings.ContainsAny(command, ";&|$`<>()\n") && !a.has("-L -R -D -W -J -F") &&
		!strings.Contains(strings.ToLower(strings.Join(a.values("-o"), "")), "command")
	// This is how git fetches.
	fetches := strings.HasPrefix(command, "git-upload-pack ") || strings.HasPrefix(command, "git-lfs-") && strings.HasSuffix(command, " download")
	if len(a.operands) > 0 && !a.has("-G") && (!fetches || !plain) {
		c.ask("it logs in to %s", a.operand(0))
	}
}

func (c call) copyRemotely() {
	valued := "-P -i -o -F -J"
	if c.name() == "rsync" {
		valued = "-e --rsh --exclude --include --filter -f --exclude-from --files-from"
	}
	a := parse(c.args(), valued)
	for _, word := range a.operands {
		if host, _, remote := strings.Cut(word, ":"); remote && !strings.Contains(host, "/") || c.name() == "sftp" {
			c.ask("it copies files to or from another machine: %s", word)
		}
	}
	if len(a.operands) < 2 {
		return
	}
	sources, target := a.operands[:len(a.operands)-1], last(a.operands)
	c.readsTrees(sources...)
	c.writes(c.destinations(target, sources, false)...)
	if a.has("--remove-source-files") {
		c.deletes(sources...)
	}
	if slices.ContainsFunc(a.options, func(o option) bool { return strings.HasPrefix(o.name, "--del") }) {
		c.affects(emptying, target)
		if strings.HasSuffix(sources[0], "/") && !within(c.Workspace, c.realPath(target)) {
			c.deletes(target + "/*")
		}
	}
}

func (c call) remote() { c.ask("%s works on another machine, or opens a connection to one", c.name()) }

func (c call) mail() { c.ask("it sends mail") }
