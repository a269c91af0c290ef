package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const masked = "***"

// In each pattern the first group stays. What is masked holds no space, $, ` or operator, so it cannot hide a command.
var secretPatterns = sync.OnceValue(func() (patterns []*regexp.Regexp) {
	const value = "[^\\s'\"$`;&|<>()\\\\/~.-][^\\s'\"$`;&|<>()\\\\]*"
	const name = `(?:password|passwd|passphrase|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|credentials?|_auth|_pwd|_pass|_key|signature)`
	for _, pattern := range []string{
		`(://[^/\s:@'"]*:)[^\s/'"$` + "`" + `;|]+(@)`,
		`(?i)((?:bearer|authorization: *(?:basic|token)|cookie:) +)` + value,
		`(?i)(` + name + `\w*\\?["']? *[=:] *\\?["']?)` + value,
		`(?i)((?:^|\s)--?[\w-]*(?:` + name + `|-pass|-otp) +["']?)` + value,
		`(?i)((?:password|identified by) +')[^'$` + "`" + `;]+`,
		`((?:^|\s)(?:-u *|--user[ =])["']?[^\s:]+:)` + value,
		`((?:mysql|mariadb)\w* (?:[^;|&\n]* )?-p|sshpass -p *|redis-cli (?:[^;|&\n]* )?-a +)` + value,
		`(hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot)[\w/:-]+`,
		`(\b(?:sk-|sk_live_|sk_test_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|pypi-|tk_|hf_|AKIA|ASIA|AIza|eyJ))[\w.-]{16,}`,
	} {
		patterns = append(patterns, regexp.MustCompile(pattern))
	}
	return patterns
})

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
	for _, value := range m.values {
		text = strings.ReplaceAll(text, value, masked)
	}
	if containsAny(strings.ToLower(text), secretMarks) == "" {
		return text
	}
	for _, pattern := range secretPatterns() {
		text = pattern.ReplaceAllString(text, "${1}"+masked+"${2}")
	}
	return text
}

// Words masks a command. There an argument is known to be a password as a whole, whatever is in it.
func (m Masker) Words(words []string) []string {
	shown := slices.Clone(words)
	uses := func(programs string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return among(path.Base(word), programs) })
	}
	for i, word := range words {
		flag, _, joined := strings.Cut(word, "=")
		before := ""
		if i > 0 {
			before = words[i-1]
		}
		switch user, _, paired := strings.Cut(word, ":"); {
		case joined && strings.HasPrefix(flag, "--") && isSecretFlag(flag):
			shown[i] = flag + "=" + masked
		case len(word) > 2 && strings.HasPrefix(word, "-p") && uses("mysql mariadb mysqldump mysqladmin sshpass"):
			shown[i] = "-p" + masked
		case paired && among(before, "-u --user -a --auth") && uses("curl http https xh"):
			shown[i] = user + ":" + masked
		case word == "" || strings.ContainsAny(word[:1], "/~.-") || uses("rm mv"):
			shown[i] = m.Text(word)
		case strings.HasPrefix(before, "--") && isSecretFlag(before), before == "-a" && uses("redis-cli valkey-cli"),
			before == "-p" && (uses("sshpass mongosh mongo") || slices.Contains(words[:i], "login")):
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
