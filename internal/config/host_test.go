package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHostSecretsStayOut(t *testing.T) {
	home := t.TempDir()
	const certificate = "-----BEGIN CERTIFICATE-----\nQ0VSVA==\n-----END CERTIFICATE-----\n"
	const key = "-----BEGIN PRIVATE KEY-----\nS0VZ\n-----END PRIVATE KEY-----\n"
	for name, content := range map[string]string{
		"both.pem": strings.ReplaceAll(key+certificate+"-----BEGIN CERTIFICATE-----\n"+key+certificate, "\n", "\r\n"),
		".npmrc":   "registry = https://user:hunter2@npm.example/path/\r\ncafile=" + filepath.Join(home, "both.pem"),
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"registry", "cafile", "userconfig"} {
		t.Setenv("npm_config_"+name, "")
		t.Setenv("NPM_CONFIG_"+strings.ToUpper(name), "")
	}
	host := ReadHost(home)
	if cas := string(host.ExtraCAs); strings.Count(cas, certificate) != 1 || strings.Contains(cas, "S0VZ") {
		t.Errorf("want the certificate once and no key, got %.200q", cas)
	}
	if host.NPMRegistry != "https://npm.example/path/" {
		t.Errorf("got the registry %q", host.NPMRegistry)
	}
}

func TestExpandBraced(t *testing.T) {
	t.Setenv("A", "x")
	const many = 400_000
	for text, want := range map[string]string{
		"pa$A${A}${A?}${A":           "pa$Axx${A",
		strings.Repeat("${", many):   strings.Repeat("${", many),
		strings.Repeat("${A}", many): strings.Repeat("x", many),
	} {
		if got := ExpandBraced(text); got != want {
			t.Errorf("%.20q: got %.20q", text, got)
		}
	}
}
