package config

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/textfile"
)

// ProxyVariables reach builds and boxes. Their values may hold a password.
var ProxyVariables = []string{
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
}

// Host is what builds and boxes take over from the machine.
type Host struct {
	UID, GID int
	// ExtraCAs are PEM certificates that the host trusts beyond the public ones.
	ExtraCAs []byte
	// NPMRegistry is an address without credentials, or "" for npm's default.
	NPMRegistry string
	// TimeZone is a value for TZ, and ZoneFile the file behind it, if there is one.
	TimeZone, ZoneFile string
	SELinux            bool
}

// ReadHost looks at the machine. What it cannot read counts as not set.
func ReadHost(home string) Host {
	enforce, _ := os.ReadFile("/sys/fs/selinux/enforce")
	host := Host{
		UID: os.Getuid(), GID: os.Getgid(),
		ExtraCAs:    extraCAs(npmSetting(home, "cafile")),
		NPMRegistry: withoutCredentials(npmSetting(home, "registry")),
		SELinux:     bytes.HasPrefix(enforce, []byte("1")),
	}
	host.TimeZone, host.ZoneFile = timeZone()
	return host
}

// PublicCAs returns the host's whole trust store.
func PublicCAs() []byte {
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if data, err := os.ReadFile(path); err == nil {
			return data
		}
	}
	return nil
}

// TrustedCAs returns the system's authorities, and the extra ones in PEM.
func TrustedCAs(extra []byte) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(extra)
	return pool
}

func extraCAs(npmFile string) []byte {
	files := []string{os.Getenv("NODE_EXTRA_CA_CERTS"), os.Getenv("SSL_CERT_FILE"), npmFile}
	for _, pattern := range []string{
		"/usr/local/share/ca-certificates/*.crt", "/usr/local/share/ca-certificates/*/*.crt",
		"/etc/pki/ca-trust/source/anchors/*", "/etc/ca-certificates/trust-source/anchors/*",
	} {
		matches, _ := filepath.Glob(pattern)
		files = append(files, matches...)
	}
	var certificates []byte
	seenFile, seenCertificate := map[string]bool{"": true}, map[string]bool{}
	for _, file := range files {
		if seenFile[file] {
			continue
		}
		seenFile[file] = true
		// Certificates only, since such files sometimes hold a private key too. They are not decoded:
		// a variable often names the whole system bundle, and this runs at every launch.
		const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
		text, _ := textfile.Read(file)
		certificates = slices.Grow(certificates, len(text))
		for _, rest := range strings.Split(text, begin)[1:] {
			if body, _, closed := strings.Cut(rest, end); closed && !strings.Contains(body, "-----") && !seenCertificate[body] {
				seenCertificate[body] = true
				certificates = append(append(append(certificates, begin...), body...), end+"\n"...)
			}
		}
	}
	return certificates
}

func npmVariable(key string) string {
	return cmp.Or(os.Getenv("npm_config_"+key), os.Getenv("NPM_CONFIG_"+strings.ToUpper(key)))
}

// UserNPMRC returns the path of the user's own .npmrc.
func UserNPMRC(home string) string {
	return cmp.Or(npmVariable("userconfig"), filepath.Join(home, ".npmrc"))
}

// npmSetting looks up a setting in the places and order that npm uses. Starting npm would take longer than a launch.
func npmSetting(home, key string) string {
	value := npmVariable(key)
	for _, file := range []string{UserNPMRC(home), npmVariable("globalconfig"), "/usr/local/etc/npmrc", "/usr/etc/npmrc", "/etc/npmrc"} {
		if value != "" {
			break
		}
		settings, _ := textfile.Settings(file)
		for _, setting := range settings {
			if setting.Key == key {
				value = ExpandBraced(setting.Value)
			}
		}
	}
	return value
}

// ExpandBraced replaces ${NAME} as npm does. A bare $ may be part of a password.
func ExpandBraced(text string) string {
	var expanded strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "${")
		name, after, found := strings.Cut(rest, "}")
		if !found {
			return expanded.String() + text
		}
		expanded.WriteString(before + os.Getenv(strings.TrimSuffix(name, "?")))
		text = after
	}
}

func withoutCredentials(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return ""
	}
	parsed.User = nil
	return parsed.String()
}

func timeZone() (name, file string) {
	name = strings.TrimPrefix(os.Getenv("TZ"), ":")
	file = "/etc/localtime"
	if filepath.IsAbs(name) {
		file = name
		name = ""
	}
	if name != "" {
		file = filepath.Join("/usr/share/zoneinfo", name)
		if info, err := os.Stat(file); err != nil || info.IsDir() || !filepath.IsLocal(name) {
			return name, "" // a POSIX rule such as CET-1
		}
		return name, file
	}
	target, _ := os.Readlink(file)
	if _, name, found := strings.Cut(cmp.Or(target, file), "zoneinfo/"); found && filepath.IsLocal(name) {
		return name, file
	}
	if _, err := os.Stat(file); err != nil {
		return "UTC", ""
	}
	return "Host", file // a copied zone file has no name
}
