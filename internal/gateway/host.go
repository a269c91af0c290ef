// Package gateway is a box's only way out. It decides on each contact, records it, and swaps secrets in.
package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Destination is a host, in the one spelling that rules are compared with, and a port.
type Destination struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

func (d Destination) String() string { return net.JoinHostPort(d.Host, strconv.Itoa(d.Port)) }

// IsLoopback reports whether the host is localhost or a loopback address. It resolves nothing.
func (d Destination) IsLoopback() bool {
	address, err := netip.ParseAddr(d.Host)
	return d.Host == "localhost" || err == nil && address.IsLoopback()
}

// sameHost compares two hosts, and counts localhost, 127.0.0.1 and ::1 as the same.
func sameHost(a, b string) bool {
	names := []string{"localhost", "127.0.0.1", "::1"}
	return a == b || slices.Contains(names, a) && slices.Contains(names, b)
}

// ParseDestination reads HOST:PORT. If defaultPort is not 0, the port may be left out.
func ParseDestination(text string, defaultPort int) (Destination, error) {
	host, port, err := splitHost(text)
	if port == 0 {
		port = defaultPort
	}
	if err == nil && port == 0 {
		err = errors.New("it has no port")
	}
	return Destination{host, port}, err
}

// DestinationOf reads an http or https URL.
func DestinationOf(address string) (Destination, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return Destination{}, errors.New("it is not an http or https URL")
	}
	return ParseDestination(parsed.Host, schemePort(parsed.Scheme))
}

func schemePort(scheme string) int {
	if scheme == "https" {
		return 443
	}
	return 80
}

// splitHost reads HOST[:PORT] and normalises the host. The port is 0 if the text has none.
func splitHost(text string) (host string, port int, err error) {
	host = text
	if name, digits, splitErr := net.SplitHostPort(text); splitErr == nil {
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || number == 0 {
			return "", 0, errors.New("its port is not a number from 1 to 65535")
		}
		host, port = name, int(number)
	} else if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		host = strings.TrimSuffix(inner, "]")
	}
	host, err = normalise(host)
	return host, port, err
}

func normalise(host string) (string, error) {
	const maxName = 253
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().WithZone("").String(), nil
	}
	if len(host) > 4*maxName {
		return "", errors.New("it is too long for a host name")
	}
	name := strings.ToLower(host)
	if strings.ContainsFunc(host, func(r rune) bool { return r > 127 }) {
		var err error
		if name, err = idna.Lookup.ToASCII(host); err != nil {
			return "", errors.New("it is not a host name")
		}
	}
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || len(name) > maxName || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errors.New("it is not a host name")
		}
	}
	// A resolver or a proxy would read 0x7f.1 or 2130706433 as an address.
	if last := labels[len(labels)-1]; strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		if address, err := netip.ParseAddr(strings.Join(labels, ".")); err == nil {
			return address.String(), nil
		}
		return "", errors.New("it is an IP address in a non-standard notation")
	}
	return strings.Join(labels, "."), nil
}

// Rule is an entry of an allowlist.
type Rule struct {
	Host string
	// Exact leaves the subdomains out.
	Exact bool
	// Port is 0 for 80 and 443.
	Port int
}

// RuleForm is the hint for a rule that cannot be read.
const RuleForm = "write example.com (with its subdomains), =api.example.com (alone), and :PORT for a port other than 80 and 443"

// ParseRule reads [=]HOST[:PORT]. It also takes what people write by habit: *.HOST, and a URL without a path.
func ParseRule(text string) (rule Rule, err error) {
	rest, exact := strings.CutPrefix(strings.TrimSpace(text), "=")
	for _, scheme := range []string{"https://", "http://"} {
		if len(rest) > len(scheme) && strings.EqualFold(rest[:len(scheme)], scheme) {
			rest = strings.TrimSuffix(rest[len(scheme):], "/")
		}
	}
	if !exact {
		rest = strings.TrimPrefix(strings.TrimPrefix(rest, "*."), ".")
	}
	if rule.Host, rule.Port, err = splitHost(rest); err != nil {
		return Rule{}, fmt.Errorf("%.80q is not a host: %w", text, err)
	}
	// A bare "com" would open a whole top-level domain.
	_, notAddress := netip.ParseAddr(rule.Host)
	rule.Exact = exact || notAddress == nil || !strings.Contains(rule.Host, ".")
	return rule, nil
}

// MustParseRules parses rules that are written in the source code, and panics if a rule is invalid.
func MustParseRules(texts ...string) (rules []Rule) {
	for _, text := range texts {
		rule, err := ParseRule(text)
		if err != nil {
			panic(err)
		}
		rules = append(rules, rule)
	}
	return rules
}

// RuleFor returns the rule that allows just d.
func RuleFor(d Destination) Rule {
	if d.Port == 80 || d.Port == 443 {
		d.Port = 0
	}
	return Rule{Host: d.Host, Exact: true, Port: d.Port}
}

func (r Rule) String() string {
	text := r.Host
	if r.Port != 0 {
		text = Destination{r.Host, r.Port}.String()
	}
	if _, notAddress := netip.ParseAddr(r.Host); r.Exact && notAddress != nil && strings.Contains(r.Host, ".") {
		return "=" + text
	}
	return text
}

// MarshalText stores a rule as it is written.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is ParseRule.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}

// Covers reports whether the rule allows d.
func (r Rule) Covers(d Destination) bool {
	port := d.Port == r.Port || r.Port == 0 && (d.Port == 80 || d.Port == 443)
	return port && (d.Host == r.Host || !r.Exact && strings.HasSuffix(d.Host, "."+r.Host))
}

func covers(rules []Rule, d Destination) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool { return rule.Covers(d) })
}
