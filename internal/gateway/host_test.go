package gateway

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	label  = rapid.StringMatching(`[a-w]([a-z0-9-]{0,8}[a-z0-9])?`)
	domain = rapid.Map(rapid.SliceOfN(label, 2, 4), func(labels []string) string { return strings.Join(labels, ".") })
)

func coversText(t *rapid.T, rule, destination string) bool {
	parsed, err := ParseRule(rule)
	if err != nil {
		t.Fatal(err)
	}
	d, err := ParseDestination(destination, 443)
	return err == nil && parsed.Covers(d)
}

func TestHostMatching(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host, extra, port := domain.Draw(t, "host"), label.Draw(t, "extra"), rapid.IntRange(1, 65535).Draw(t, "port")
		withPort := fmt.Sprint(host, ":", port)
		for _, c := range []struct {
			rule, destination string
			want              bool
		}{
			{host, host, true},
			{host, strings.ToUpper(host) + ".", true},
			{strings.ToUpper(host) + ".", host, true},
			{host, extra + "." + host, true},
			{"*." + host, extra + "." + host, true},
			{"=" + host, host, true},
			{"=" + host, extra + "." + host, false},
			{host, extra + host, false},
			{host, host + "." + extra + "0", false},
			{host, host + "@" + extra, false},
			{host, extra + "/." + host, false},
			{extra + "." + host, host, false},
			{extra, host + "." + extra, false},
			{host, withPort, port == 80 || port == 443},
			{withPort, withPort, true},
			{withPort, host, port == 443},
		} {
			if got := coversText(t, c.rule, c.destination); got != c.want {
				t.Fatalf("%s covers %s: got %v", c.rule, c.destination, got)
			}
		}
	})
}

func TestRulesReadBackAsThemselves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule, err := ParseRule(rapid.OneOf(rapid.String(), rapid.StringMatching(`=?\[?[a-fxé0-9.:*]{1,12}\]?(:[0-9]{1,5})?`), domain).Draw(t, "text"))
		if err != nil {
			return
		}
		if again, err := ParseRule(rule.String()); again != rule || err != nil {
			t.Fatalf("%+v reads back as %+v, %v", rule, again, err)
		}
	})
}

func TestEverySpellingOfAPrivateAddress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.SampledFrom([][2]byte{{10, 7}, {127, 0}, {169, 254}, {172, 20}, {192, 168}, {100, 64}, {0, 0}}).Draw(t, "range")
		a := [4]byte{start[0], start[1], rapid.Byte().Draw(t, "c"), rapid.Byte().Draw(t, "d")}
		plain, number := netip.AddrFrom4(a).String(), uint32(a[0])<<24|uint32(a[1])<<16|uint32(a[2])<<8|uint32(a[3])
		for _, spelling := range []string{
			plain, plain + ".", fmt.Sprint(number), fmt.Sprintf("0x%x", number), fmt.Sprintf("0%o.%d.%d.%d", a[0], a[1], a[2], a[3]),
			fmt.Sprint(a[0], ".", number&0xffffff), strings.ReplaceAll(plain, ".", "。"),
			"[::ffff:" + plain + "]", "[64:ff9b::" + plain + "]", "[::" + plain + "]", fmt.Sprintf("[2002:%x:%x::1]", number>>16, number&0xffff),
		} {
			if d, err := ParseDestination(spelling, 80); err == nil && !IsLocal(d.Host) {
				t.Fatalf("%s passes as %s", spelling, d)
			}
		}
	})
}
