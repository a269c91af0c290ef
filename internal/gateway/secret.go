package gateway

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"agentbox/internal/disk"
)

// Secret is a value that the box knows only by a placeholder. The value is never encoded.
type Secret struct {
	Name        string `json:"name"`
	Placeholder string `json:"placeholder"`
	Value       string `json:"-"`
	// Check is enough of a hash to tell the value from another, and too little to recover it.
	Check string `json:"check,omitempty"`
	// Hosts are exact. A port of 0 is any port.
	Hosts []Destination `json:"hosts"`
	// Plain is a destination that the user has configured to get the value without TLS.
	Plain *Destination `json:"plain,omitempty"`
	// Model is true for an agent's key.
	Model bool `json:"model,omitempty"`
}

// NewSecret makes the same placeholder for a name each time, as agents remember which keys the user has approved.
// It has only the characters that every client takes in a token.
func NewSecret(name, value string, hosts ...Destination) Secret {
	return Secret{Name: name, Value: value, Hosts: hosts, Placeholder: "agentbox_placeholder_" + disk.Digest(name)[:24]}
}

// ParseSecretHost reads HOST[:PORT].
func ParseSecretHost(text string) (d Destination, err error) {
	d.Host, d.Port, err = splitHost(strings.TrimPrefix(strings.TrimSpace(text), "="))
	return d, err
}

func (s Secret) isFor(d Destination, scheme string) bool {
	matches := func(host Destination) bool {
		return sameHost(host.Host, d.Host) && (host.Port == 0 || host.Port == d.Port)
	}
	if scheme != "https" {
		return s.Plain != nil && matches(*s.Plain)
	}
	return slices.ContainsFunc(s.Hosts, matches)
}

// misplacedPlaceholder is the error for a request that has a placeholder where the gateway will not replace it.
type misplacedPlaceholder string

func (s misplacedPlaceholder) Error() string { return string(s) }

func (s Secret) misplaced() misplacedPlaceholder {
	var hosts []string
	for _, host := range s.Hosts {
		hosts = append(hosts, strings.TrimSuffix(host.String(), ":0"))
	}
	return misplacedPlaceholder("it carries the placeholder of " + s.Name + ", which works only in a header, over https to " +
		strings.Join(hosts, " or "))
}

// isCredentialHeader reports whether a header is one that servers take a key from, and so do not send back.
func isCredentialHeader(header string) bool {
	words := []string{"auth", "key", "token", "secret", "cookie"}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(header), word) })
}

// isTransportHeader reports whether a header says how a request travels. Servers quote those, and route by them.
func isTransportHeader(header string) bool {
	return slices.Contains([]string{"host", "upgrade", "connection", "trailer", "te", "keep-alive"}, strings.ToLower(header))
}

// checkPlaceholders refuses a request that has a placeholder anywhere but in a header where it will be replaced.
func checkPlaceholders(secrets []Secret, request *request, d Destination, scheme string) error {
	target, _ := url.QueryUnescape(request.RequestURI)
	for _, secret := range secrets {
		if strings.Contains(request.RequestURI+" "+target, secret.Placeholder) {
			return secret.misplaced()
		}
		// The lines are what will be sent. The parsed header lacks some of them, such as Host.
		for _, line := range request.head.fields() {
			name, value := splitField(line)
			_, found := secret.swap(value)
			switch {
			case !found:
			case !secret.isFor(d, scheme) || request.Method == http.MethodTrace: // TRACE would echo the value to the box.
				return secret.misplaced()
			case isTransportHeader(name) || secret.Model && !isCredentialHeader(name):
				return misplacedPlaceholder("the placeholder of " + secret.Name + " does not work in that header")
			case secret.Value == "":
				return misplacedPlaceholder("the gateway was restarted, and no longer has the value of " + secret.Name)
			}
		}
	}
	return nil
}

// basicLogin returns the base64 of a Basic header without its padding, which a server may escape.
func basicLogin(header string) string {
	if scheme, encoded, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "basic") {
		return strings.Trim(encoded, " =")
	}
	return ""
}

func withoutValues(secrets []Secret, text string) string {
	for _, secret := range secrets {
		text = secret.Hide(text)
	}
	return text
}

// Hide puts the placeholder in the place of the value.
func (s Secret) Hide(text string) string {
	if len(s.Value) < minHiddenLength {
		return text
	}
	return strings.ReplaceAll(text, s.Value, s.Placeholder)
}

func (s Secret) swap(header string) (swapped string, found bool) {
	if scheme, encoded, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "basic") {
		if login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil && bytes.Contains(login, []byte(s.Placeholder)) {
			return scheme + " " + base64.StdEncoding.EncodeToString(bytes.ReplaceAll(login, []byte(s.Placeholder), []byte(s.Value))), true
		}
	}
	return strings.ReplaceAll(header, s.Placeholder, s.Value), strings.Contains(header, s.Placeholder)
}

// foreignSecrets returns the secrets whose placeholders a request body must not carry to d. The model API may get any placeholder,
// because whatever the agent has seen stays in its conversation.
func foreignSecrets(secrets []Secret, d Destination, scheme string) (foreign []Secret) {
	for _, secret := range secrets {
		if !secret.isFor(d, scheme) {
			foreign = append(foreign, secret)
		} else if secret.Model {
			return nil
		}
	}
	return foreign
}

// placeholderScanner is a writer for a request's body. It fails on the write that completes a placeholder of one of its secrets.
type placeholderScanner struct {
	secrets []Secret
	tail    []byte
}

func (w *placeholderScanner) Write(p []byte) (int, error) {
	if len(w.secrets) == 0 {
		return len(p), nil
	}
	w.tail = append(w.tail, p...)
	for _, secret := range w.secrets {
		if bytes.Contains(w.tail, []byte(secret.Placeholder)) {
			return 0, secret.misplaced()
		}
	}
	w.tail = append(w.tail[:0], w.tail[max(0, len(w.tail)-len(w.secrets[0].Placeholder)):]...)
	return len(p), nil
}
