package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	masked      = "***"
	secretValue = "[^\\s'\"$`;&|<>()\\\\/~.-][^\\s'\"$`;&|<>()\\\\]*"
)

// In each pattern the groups stay.
var secretPatterns = sync.OnceValue(func() (patterns []*regexp.Regexp) {
	const name = `(?:password|passwd|passphrase|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|credentials?|_auth|_pwd|_pass|_key|signature)`
	for _, pattern := range []string{
		`(://[^/\s:@'"]*:)[^\s/'"$` + "`" + `;|]+(@)`,
		`(https?://)[\w.-]{20,}(@)`,
		`([?&](?:key|sig)=)` + secretValue,
		`(?i)((?:authorization|x-auth)\\?["']?: *\\?["']?)[\w+/=.-]{8,}`,
		`(?i)(` + name + `" *: *")(?:[^"'/~.$;&|<>\\\n` + "`" + `]|\$\w)(?:[^"'$;&|<>\\\n` + "`" + `]|\$\w)*(")`,
		`(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\n|\\n))(?:[\w+/=\n]|\\n)+`,
		`(?i)((?:bearer|authorization: *(?:basic|token)|cookie:) +)` + secretValue,
		`(?i)(` + name + `\w*\\?["']?(?: += *|=| *: *)\\?["']?)` + secretValue,
		`(?i)((?:^|\s)--?[\w-]*(?:` + name + `|-pass|-otp) +["']?)` + secretValue,
		`(?i)((?:password|identified by) +')[^'$;&|\n` + "`" + `]+(')`,
		`((?:^|\s)(?:-u *|--user[ =])["']?[^\s:]+:)` + secretValue,
		`((?:mysql|mariadb)\w* (?:[^;|&\n]* )?-p|sshpass -p *|redis-cli (?:[^;|&\n]* )?-a +)` + secretValue,
		`(hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot)[\w/:-]+`,
		`(\b(?:sk-|sk_live_|sk_test_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|pypi-|tk_|hf_|AKIA|ASIA|AIza|eyJ))[\w.-]{16,}`,
	} {
		patterns = append(patterns, regexp.MustCompile(pattern))
	}
	return patterns
})

// cookieLists finds those of a header or of curl. Only in quotes does a list go on after a semicolon, which else ends the command.
var cookieLists = sync.OnceValue(func() *regexp.Regexp {
	const cookie, flag = `[\w.-]+=` + secretValue, `\s(?:-[fiksSLv]*b *|--cookie[ =]+)`
	return regexp.MustCompile(`(?:` + flag + `["']|(?:^|["'])(?i:cookie): *)(` + cookie + `(?:; *` + cookie + `)+);?(?:["']|$)|` + flag + `["']?(` + cookie + `)`)
})

// cookieValues returns where they are in text.
func cookieValues(text string) (places [][2]int) {
	for _, match := range cookieLists().FindAllStringSubmatchIndex(text, -1) {
		at, end := max(match[2], match[4]), max(match[3], match[5])
		for cookie := range strings.SplitSeq(text[at:end], ";") {
			places = append(places, [2]int{at + strings.Index(cookie, "=") + 1, at + len(cookie)})
			at += len(cookie) + 1
		}
	}
	return places
}

// secretMarks spare most text the time that it takes to compile those.
const secretMarks = `:// bearer auth cookie pass secret token key credential pwd signature otp identified mysql mariadb redis-cli hooks telegram
	sk- sk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat glpat- xox npm_ pypi- tk_ hf_ akia asia aiza eyj -u`

// Masker hides secrets in what is shown and logged.
type Masker struct{ values []string }

// NewMasker also hides the values of the variables whose names look secret.
func NewMasker(env []string) (m Masker) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if len(value) >= 8 && !strings.ContainsAny(value, " \t\n") && !strings.ContainsAny(value[:1], "/~.-") && isSecretVariable(name) {
			m.values = append(m.values, value)
		}
	}
	return m
}

func isSecretVariable(name string) bool {
	return anyAmong(nameParts(name), "token secret password passwd pass key apikey credentials pgpassword") || strings.HasSuffix(name, "_PWD")
}

// Text masks prose, JSON or a shell line.
func (m Masker) Text(text string) string {
	var secrets [][2]int
	for _, value := range m.values {
		for at := 0; ; at += len(value) {
			next := strings.Index(text[at:], value)
			if next < 0 {
				break
			}
			at += next
			secrets = append(secrets, [2]int{at, at + len(value)})
		}
	}
	if containsAny(strings.ToLower(text), secretMarks) != "" {
		for _, pattern := range secretPatterns() {
			for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
				if len(match) > 4 {
					match[1] = match[4]
				}
				secrets = append(secrets, [2]int{match[3], match[1]})
			}
		}
	}
	if containsAny(strings.ToLower(text), "curl cookie") != "" {
		secrets = append(secrets, cookieValues(text)...)
	}
	if len(secrets) == 0 {
		return text
	}
	hidden, kept := make([]bool, len(text)), essential(text)
	for _, secret := range secrets {
		for i := secret[0]; i < secret[1]; i++ {
			hidden[i] = !kept[i]
		}
	}
	var shown strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			shown.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			shown.WriteString(masked)
		}
	}
	return shown.String()
}

// Words masks a command. There an argument is known to be a password as a whole, whatever is in it.
func (m Masker) Words(words []string) []string {
	shown := slices.Clone(words)
	names := map[string]bool{}
	for _, word := range words {
		names[path.Base(word)] = true
	}
	uses := func(programs string) bool {
		return slices.ContainsFunc(strings.Fields(programs), func(name string) bool { return names[name] })
	}
	wrapped := len(words) > 0 && among(path.Base(words[0]), starters)
	for i, word := range words {
		flag, _, joined := strings.Cut(word, "=")
		before := ""
		if i > 0 {
			before = words[i-1]
		}
		if (i == 0 || wrapped) && among(path.Base(word), deleters) {
			break
		}
		switch user, _, paired := strings.Cut(word, ":"); {
		case wrapped && (isProgram(word) || uses(rereaders) && strings.ContainsAny(word, operators+" $")):
			shown[i] = m.Text(word)
		case joined && strings.HasPrefix(flag, "--") && isSecretFlag(flag):
			shown[i] = flag + "=" + masked
		case len(word) > 2 && strings.HasPrefix(word, "-p") && (uses("mysql mariadb mysqldump mysqladmin sshpass") || uses("docker podman") && uses("login")):
			shown[i] = "-p" + masked
		case paired && (among(before, "--user -a --auth") || strings.HasPrefix(before, "-") && strings.Trim(before, "-fiksSLv") == "u") && uses("curl http https xh"):
			shown[i] = user + ":" + masked
		case joined && uses("curl") && (before == "--cookie" || strings.HasPrefix(before, "-") && strings.Trim(before, "-fiksSLv") == "b"): // without = it names a file
			shown[i] = masked
		case joined && uses("curl") && (flag == "--cookie" || strings.HasPrefix(word, "-b")):
			shown[i] = flag + "=" + masked
		case uses("secret") && (before == "--from-literal" || flag == "--from-literal") && joined:
			_, value, _ := strings.Cut(strings.TrimPrefix(word, "--from-literal="), "=")
			shown[i] = strings.TrimSuffix(word, value) + masked
		case word == "" || strings.ContainsAny(word[:1], "/~.-"):
			shown[i] = m.Text(word)
		case strings.HasPrefix(before, "--") && isSecretFlag(before), before == "-a" && uses("redis-cli valkey-cli"),
			before == "-p" && (uses("sshpass mongosh mongo") || uses("login")),
			i > 1 && words[i-2] == "set" && uses("config configure") && isSecretFlag(before),
			among(before, "-b --body") && uses("gh") && uses("secret"), before == "login" && uses("vault"):
			shown[i] = masked
		default:
			shown[i] = m.Text(word)
		}
	}
	return shown
}

func isSecretFlag(flag string) bool {
	return !strings.Contains(flag, "=") && among(last(nameParts(flag)), "password passwd passphrase pass token secret key otp bearer")
}
