package backendtest

import "testing"

// The same contract runs on podman and docker, in testscripts.
func TestTheFakeKeepsTheContract(t *testing.T) {
	fake := &Fake{Dir: t.TempDir(), Program: ContractProgram}
	must(t, fake.Pull(t.Context(), "base", nil))
	Contract(t, fake, "base")
}
