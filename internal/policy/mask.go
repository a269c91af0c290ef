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

// secretPatterns match a secret with the text around it. The text in their groups stays visible.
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

// cookieLists matches the cookies in a header or in curl's arguments. A list goes on after a semicolon only within quotes, because
// elsewhere a semicolon ends the command.
var cookieLists = sync.OnceValue(func() *regexp.Regexp {
	const cookie, flag = `[\w.-]+=` + secretValue, `\s(?:-[fiksSLv]*b *|--cookie[ =]+)`
	const quotedList = `(?:` + flag + `["']|(?:^|["'])(?i:cookie): *)(` + cookie + `(?:; *` + cookie + `)+);?(?:["']|$)`
	return regexp.MustCompile(quotedList + `|` + flag + `["']?(` + cookie + `)`)
})

// cookieValues returns the start and end of each cookie's value in text.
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

// secretMarks are the fragments without which no secretPatterns can match. Most text has none, which saves the time to compile the
// patterns.
const secretMarks = `:// bearer auth cookie pass secret token key credential pwd signature otp identified mysql mariadb redis-cli hooks telegram
	sk- sk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat glpat- xox npm_ pypi- tk_ hf_ akia asia aiza eyj -u`

// Masker hides secrets in what is shown and logged.
type Masker struct{ values []string }

// NewMasker returns a Masker that also hides the values of the variables in env whose names look secret.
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
	secrets := m.findSecrets(text)
	if len(secrets) == 0 {
		return text
	}
	hidden := make([]bool, len(text))
	kept := unmaskable(text)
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

// findSecrets returns the start and end of each secret in text. They may overlap.
func (m Masker) findSecrets(text string) (secrets [][2]int) {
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
	return secrets
}

// Words masks a command's arguments. Unlike Text, it can hide a whole argument that is a password, whatever characters are in it.
func (m Masker) Words(words []string) []string {
	shown := slices.Clone(words)
	names := map[string]bool{}
	for _, word := range words {
		names[path.Base(word)] = true
	}
	uses := func(programs string) bool {
		return slices.ContainsFunc(strings.Fields(programs), func(name string) bool { return names[name] })
	}
	wrapped := len(words) > 0 && among(path.Base(words[0]), commandRunners)
	for i, word := range words {
		if (i == 0 || wrapped) && among(path.Base(word), deleters) {
			break
		}
		if wrapped && (isProgram(word) || uses(shellRunners) && strings.ContainsAny(word, operators+" $")) {
			shown[i] = m.Text(word)
		} else {
			shown[i] = m.argument(words[:i], word, uses)
		}
	}
	return shown
}

// argument masks the word that follows earlier. uses reports whether the command has any of the words in a list.
func (m Masker) argument(earlier []string, word string, uses func(string) bool) string {
	before := last(earlier)
	flag, _, joined := strings.Cut(word, "=")
	user, _, paired := strings.Cut(word, ":")
	switch {
	case joined && strings.HasPrefix(flag, "--") && isSecretFlag(flag):
		return flag + "=" + masked
	case len(word) > 2 && strings.HasPrefix(word, "-p") &&
		(uses("mysql mariadb mysqldump mysqladmin sshpass") || uses("docker podman") && uses("login")):
		return "-p" + masked
	case paired && (among(before, "--user -a --auth") || isCurlOption(before, "u")) && uses("curl http https xh"):
		return user + ":" + masked
	case joined && uses("curl") && (before == "--cookie" || isCurlOption(before, "b")): // without = the word names a file
		return masked
	case joined && uses("curl") && (flag == "--cookie" || strings.HasPrefix(word, "-b")):
		return flag + "=" + masked
	case uses("secret") && (before == "--from-literal" || flag == "--from-literal") && joined:
		_, value, _ := strings.Cut(strings.TrimPrefix(word, "--from-literal="), "=")
		return strings.TrimSuffix(word, value) + masked
	case word != "" && !strings.ContainsAny(word[:1], "/~.-") && secretFollows(earlier, uses):
		return masked
	}
	return m.Text(word)
}

// isCurlOption reports whether word is this short option, alone or bundled with curl's common switches.
func isCurlOption(word, letter string) bool {
	return strings.HasPrefix(word, "-") && strings.Trim(word, "-fiksSLv") == letter
}

// secretFollows reports whether the word after these words is a secret.
func secretFollows(earlier []string, uses func(string) bool) bool {
	before := last(earlier)
	return strings.HasPrefix(before, "--") && isSecretFlag(before) ||
		before == "-a" && uses("redis-cli valkey-cli") ||
		before == "-p" && uses("sshpass mongosh mongo login") ||
		len(earlier) > 1 && earlier[len(earlier)-2] == "set" && uses("config configure") && isSecretFlag(before) ||
		among(before, "-b --body") && uses("gh") && uses("secret") ||
		before == "login" && uses("vault")
}

func isSecretFlag(flag string) bool {
	return !strings.Contains(flag, "=") && among(last(nameParts(flag)), "password passwd passphrase pass token secret key otp bearer")
}
