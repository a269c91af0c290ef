package network

import (
	"testing"

	"agentbox/internal/gateway"
)

func TestTheSummaryCountsEachRefusalAndNamesEachHostOnce(t *testing.T) {
	contact := func(host, verdict string) gateway.Contact {
		return gateway.Contact{Destination: gateway.Destination{Host: host}, Verdict: verdict, Bytes: 500}
	}
	got := describeContacts([]gateway.Contact{contact("a", gateway.Refused), contact("b", ""), contact("a", gateway.Refused)})
	if want := "3 contacts with 2 hosts, 1.5 kB; 2 refused: a"; got != want {
		t.Errorf("got %q", got)
	}
}
