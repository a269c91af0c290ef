package gateway

import (
	"net"
	"net/netip"
	"slices"
	"strings"
)

type addressRange struct {
	netip.Prefix
	kind string
}

func ranges(kind string, prefixes ...string) (all []addressRange) {
	for _, prefix := range prefixes {
		all = append(all, addressRange{netip.MustParsePrefix(prefix), kind})
	}
	return all
}

var blockedRanges = slices.Concat(
	ranges("a cloud's metadata address", "169.254.169.254/32", "168.63.129.16/32", "100.100.100.200/32", "192.0.0.0/24", "fd00:ec2::/32"),
	ranges("a loopback address", "127.0.0.0/8", "0.0.0.0/8", "::/127"),
	ranges("a link-local address", "169.254.0.0/16", "fe80::/10"),
	ranges("a private address", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
		"100.64.0.0/10", "fc00::/7", "fec0::/10", "64:ff9b:1::/48", "2001::/32"),
	ranges("a multicast or reserved address", "224.0.0.0/3", "ff00::/8"),
)

// embeddedIPv4Offsets maps each IPv6 range that embeds an IPv4 address to the byte offset of that address.
var embeddedIPv4Offsets = map[netip.Prefix]int{
	netip.MustParsePrefix("::/96"): 12, netip.MustParsePrefix("::ffff:0:0:0/96"): 12,
	netip.MustParsePrefix("64:ff9b::/96"): 12, netip.MustParsePrefix("2002::/16"): 2,
}

// classify says why an address is blocked, or returns "" for a public address. own lists the addresses of this machine.
func classify(address netip.Addr, own []netip.Addr) string {
	address = address.Unmap().WithZone("")
	if at := slices.IndexFunc(blockedRanges, func(r addressRange) bool { return r.Contains(address) }); at >= 0 {
		return blockedRanges[at].kind
	}
	for prefix, offset := range embeddedIPv4Offsets {
		if bytes := address.As16(); prefix.Contains(address) {
			return classify(netip.AddrFrom4([4]byte(bytes[offset:])), own)
		}
	}
	if !address.IsValid() || slices.Contains(own, address) {
		return "an address of this machine"
	}
	return ""
}

// isLocalName reports whether a name looks like one of a local network. It is used where the name's addresses cannot be checked,
// as when a proxy resolves the name.
func isLocalName(host string) bool {
	return !strings.Contains(host, ".") || slices.ContainsFunc([]string{".localhost", ".local", ".localdomain", ".internal", ".home.arpa", ".lan"},
		func(suffix string) bool { return strings.HasSuffix(host, suffix) })
}

func ownAddresses() (own []netip.Addr) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

// IsLocal reports whether a host is, by its spelling, one that only --allow-local can open.
func IsLocal(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && classify(address, nil) != ""
}
