package doctor_test

import (
	"errors"
	"slices"
	"testing"

	"agentbox/internal/health"
	"agentbox/internal/lists"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/doctor"
	"agentbox/launcher/internal/spec"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestDoctorNamesWhatWouldStopALaunch(t *testing.T) {
	w := boxtest.New(t)
	expect := func(request spec.Request, want string) {
		t.Helper()
		got := lists.Map(doctor.Check(t.Context(), w.Host, request), func(check health.Check) string { return check.Name + "=" + check.Status })
		if !slices.Contains(got, want) {
			t.Errorf("%s is not among %q", want, got)
		}
	}
	expect(spec.Request{}, "image=warn")
	expect(spec.Request{Net: "wide"}, "settings=fail")
	expect(spec.Request{Blocked: []string{".."}}, "session=fail")
	expect(spec.Request{Agent: "codex"}, "login=warn")
	w.CallsOf(boxtest.Command("true"))
	expect(spec.Request{}, "image=ok")
	w.Backend.Fail = func(string) error { return errors.New("no answer") }
	expect(spec.Request{}, "engine=fail")
}
