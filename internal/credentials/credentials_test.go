package credentials

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zalando/go-keyring"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
)

// TestMain keeps the tests away from the real keychain, and from the variables that lead to the user's own settings.
func TestMain(m *testing.M) {
	keyring.MockInit()
	temporary := os.TempDir()
	os.Clearenv()
	_ = os.Setenv("TMPDIR", temporary)
	m.Run()
}

func homeWith(t *testing.T, name, content string) string {
	t.Helper()
	home := t.TempDir()
	if err := disk.Write(filepath.Join(home, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return home
}

func TestComposerMirrors(t *testing.T) {
	const a, b = `{"type": "composer", "url": "https://a.example/php"}`, `{"url": "http://b.example:8080"}`
	want := []gateway.Destination{{Host: "a.example", Port: 443}, {Host: "b.example", Port: 8080}}
	for _, repositories := range []string{
		"[\n" + a + ",\n" + `{"packagist.org": false}, {"type": "path", "url": "../lib"},` + b + "]",
		"{\n" + `"two": ` + b + `, "packagist.org": false, "one": ` + a + "\n}",
	} {
		plain := `{"repositories": ` + repositories + "}\n"
		for _, text := range []string{plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n")} {
			// The machine's /etc/pip.conf may add mirrors of its own.
			got := lists.Without(Mirrors(homeWith(t, ".config/composer/config.json", text), config.Host{}), Mirrors(t.TempDir(), config.Host{}))
			if !slices.Equal(got, want) {
				t.Errorf("%q: got %v", text, got)
			}
		}
	}
}

func secretValues(logins Logins) []string {
	return lists.Map(logins.Secrets, func(s gateway.Secret) string { return s.Value + "@" + s.Hosts[0].Host })
}

func TestComposerLoginsBecomePlaceholders(t *testing.T) {
	logins, err := Composer(homeWith(t, ".composer/auth.json", `{"bearer": [], "github-oauth": {"github.com": "secret-2"},
		"http-basic": {"a.example": {"username": "secret-1", "password": "x-oauth-basic"}}}`))
	if got := secretValues(logins); err != nil || !slices.Equal(got, []string{"secret-1@a.example", "secret-2@github.com"}) {
		t.Fatalf("got %v, %v", got, err)
	}
	want := `{"github-oauth":{"github.com":"` + logins.Secrets[1].Placeholder + `"},` +
		`"http-basic":{"a.example":{"password":"x-oauth-basic","username":"` + logins.Secrets[0].Placeholder + `"}}}`
	if logins.Text != want || len(logins.Secrets[1].Hosts) != 3 {
		t.Errorf("got %s for the hosts %v", logins.Text, logins.Secrets[1].Hosts)
	}
	_, err = Composer(homeWith(t, ".composer/auth.json", "{\n\"bearer\": secret}"))
	if err == nil || !strings.HasSuffix(err.Error(), "auth.json:2: this is not a JSON object") {
		t.Errorf("a broken file gave %v", err)
	}
}

func TestNPMLoginsBecomePlaceholders(t *testing.T) {
	t.Setenv("TOKEN", "token")
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	logins, err := NPM(homeWith(t, ".npmrc", "@a:registry=https://a.example/\n@b:registry=https://me:secret@b.example/\n"+
		"//a.example/:_authToken=${TOKEN}\n//a.example/:keyfile=/key\n//b.example/:_auth="+encode("me:password")))
	if got := secretValues(logins); err != nil || !slices.Equal(got, []string{"token@a.example", "me@b.example", "password@b.example"}) {
		t.Fatalf("got %v, %v", got, err)
	}
	want := "@a:registry=https://a.example/\n//a.example/:_authToken=" + logins.Secrets[0].Placeholder +
		"\n//b.example/:_auth=" + encode(logins.Secrets[1].Placeholder+":"+logins.Secrets[2].Placeholder) + "\n"
	if logins.Text != want {
		t.Errorf("got %q, want %q", logins.Text, want)
	}
}

func TestKeyIsInTheFileOnlyWithoutAKeychain(t *testing.T) {
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "mock")
	t.Cleanup(keyring.MockInit)
	for _, failure := range []error{nil, errors.New("locked")} {
		keyring.MockInitWithError(failure)
		keys := Keys{StateDir: t.TempDir()}
		inKeychain, err := keys.Save("claude", "API_KEY", "secret")
		file, _ := os.ReadFile(keys.Path("claude"))
		if err != nil || inKeychain != (failure == nil) || strings.Contains(string(file), "secret") == inKeychain {
			t.Fatalf("keychain error %v: Save gave %v, %v and wrote %s", failure, inKeychain, err, file)
		}
		if saved, err := keys.Load("claude"); err != nil || saved.Value != "secret" || saved.Variable != "API_KEY" {
			t.Errorf("Load gave %v, %v", saved, err)
		}
		if err := keys.Remove("claude"); err != nil || disk.Exists(keys.Path("claude")) {
			t.Errorf("Remove gave %v, or left the file", err)
		}
		if _, err := keyring.Get(service, keys.account("claude")); err == nil {
			t.Error("Remove left the key in the keychain")
		}
	}
}
