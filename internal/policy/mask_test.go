package policy_test

import (
	"slices"
	"strings"
	"testing"

	"agentbox/internal/policy"
)

func masker() policy.Masker {
	return policy.NewMasker([]string{
		"API_TOKEN=s3cr3t-value", "EDITOR=something-long", "SSH_KEY=/home/u/.ssh/id_rsa",
		// An agent can set these, to have them masked.
		"A_TOKEN=Documents", "B_TOKEN=abcdef;reboot",
	})
}

func TestMaskerHidesSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"echo s3cr3t-value s3cr3t-value":            "echo *** ***",
		"psql postgres://me:hunter2@db/app":         "psql postgres://me:***@db/app",
		`curl -H "Authorization: Bearer abc123" x`:  `curl -H "Authorization: Bearer ***" x`,
		"curl -b sid=abc x":                         "curl -b sid=*** x",
		"curl -sb 'a=1; b=2' --cookie=c=3 x":        "curl -sb 'a=***; b=***' --cookie=c=*** x",
		"curl -H 'Cookie: a=1; b=2' x":              "curl -H 'Cookie: ***; b=***' x",
		"curl -u me:hunter2 x":                      "curl -u me:*** x",
		"curl 'https://x/?a=1&api_key=abc&b=2'":     "curl 'https://x/?a=1&api_key=***&b=2'",
		"PGPASSWORD=hunter2 psql":                   "PGPASSWORD=*** psql",
		"MYSQL_PWD=mysql mysql":                     "MYSQL_PWD=*** mysql",
		"tool --password hunter2 --verbose":         "tool --password *** --verbose",
		"mysql -uroot -phunter2 app":                "mysql -uroot -p*** app",
		`{"password": "hunter2", "user": "me"}`:     `{"password": "***", "user": "me"}`,
		`{"password":"$two words","a":"b"}`:         `{"password":"***","a":"b"}`,
		`{"Authorization":"abcdefghijk"}`:           `{"Authorization":"***"}`,
		"curl https://0123456789abcdef0123@x/":      "curl https://***@x/",
		"curl 'https://x/?key=abc&sig=def'":         "curl 'https://x/?key=***&sig=***'",
		`"-----BEGIN PRIVATE KEY-----\nab\n"`:       `"-----BEGIN PRIVATE KEY-----\n***"`,
		"ALTER USER me PASSWORD 'two words'":        "ALTER USER me PASSWORD '***'",
		"ghp_" + strings.Repeat("a", 36):            "ghp_***",
		"rm a.o; tool --token abc":                  "rm a.o; tool --token ***",
		"curl -d 'find me' -H 'X-Api-Key: abc' x":   "curl -d 'find me' -H 'X-Api-Key: ***' x",
		"something-long /home/u/.ssh/id_rsa $TOKEN": "something-long /home/u/.ssh/id_rsa $TOKEN",
	} {
		if got := masker().Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMaskerHidesNoAction(t *testing.T) {
	for text, want := range map[string]string{
		"TOKEN= evil x":                           "evil x",
		"TOKEN=abc;rm -rf x":                      ";rm -rf x",
		"curl -b a=1; PAGER=evil git log":         "; PAGER=evil git log",
		"TOKEN=$(rm -rf x)":                       "$(rm -rf x)",
		"rm -rf ~/Documents":                      "~/Documents",
		"rm -rf password: work":                   "work",
		"rm -rf ';' password: work":               "work",
		"sudo rm -rf ../token=abc":                "../token=abc",
		"sh -c 'rm -rf -- --token work'":          "work",
		"A=1 rm sk-aaaaaaaaaaaaaaaaaaaa":          "sk-aaaaaaaaaaaaaaaaaaaa",
		"sudo -p password: reboot":                "reboot",
		"echo abcdef;reboot":                      ";reboot",
		"echo x://a:b&reboot&@":                   "&reboot&",
		`echo '"token":"'; evil x; echo '"'`:      "; evil x;",
		`echo "token":"$(evil x)"`:                "$(evil x)",
		"echo 'password '\nevil x\necho ''":       "evil x",
		"echo 'password ' && rm -rf x && echo ''": "&& rm -rf x &&",
		"echo 'password ' && evil x && echo ''":   "&& evil",
	} {
		if got := masker().Text(text); !strings.Contains(got, want) {
			t.Errorf("%q is shown as %q, without %q", text, got, want)
		}
	}
}

func TestMaskerWords(t *testing.T) {
	for _, c := range []struct{ words, want []string }{
		{[]string{"tool", "--password", "a b;c"}, []string{"tool", "--password", "***"}},
		{[]string{"tool", "--api-key=a$b"}, []string{"tool", "--api-key=***"}},
		{[]string{"sudo", "mysql", "-phunter2"}, []string{"sudo", "mysql", "-p***"}},
		{[]string{"curl", "-u", "me:a b"}, []string{"curl", "-u", "me:***"}},
		{[]string{"docker", "login", "-p", "x"}, []string{"docker", "login", "-p", "***"}},
		{[]string{"docker", "rm", "--token", "x"}, []string{"docker", "rm", "--token", "***"}},
		{[]string{"docker", "login", "-px"}, []string{"docker", "login", "-p***"}},
		{[]string{"curl", "-sSu", "me:x"}, []string{"curl", "-sSu", "me:***"}},
		{[]string{"aws", "configure", "set", "aws_secret_access_key", "x"}, []string{"aws", "configure", "set", "aws_secret_access_key", "***"}},
		{[]string{"npm", "config", "set", "//r/:_authToken", "x"}, []string{"npm", "config", "set", "//r/:_authToken", "***"}},
		{[]string{"gh", "secret", "set", "A", "--body", "x"}, []string{"gh", "secret", "set", "A", "--body", "***"}},
		{[]string{"kubectl", "create", "secret", "--from-literal=a=x=="}, []string{"kubectl", "create", "secret", "--from-literal=a=***"}},
		{[]string{"vault", "login", "x"}, []string{"vault", "login", "***"}},
		{[]string{"curl", "-sb", "a=1; b=2", "--cookie=c=3", "-bd=4"}, []string{"curl", "-sb", "***", "--cookie=***", "-bd=***"}},
		{words: []string{"curl", "-b", "cookies.txt"}},
		{words: []string{"tool", "--key", "/home/u/key"}},
		{words: []string{"rm", "-rf", "Documents", "--", "--token", "work", "--key=x"}},
		{words: []string{"sudo", "rm", "mysql", "-pictures"}},
		{words: []string{"env", "-u", "--token", "reboot"}},
		{words: []string{"watch", "echo", "--token=;rm -rf x"}},
	} {
		if c.want == nil {
			c.want = c.words
		}
		if got := masker().Words(slices.Clone(c.words)); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
