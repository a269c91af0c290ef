package boxgit

import "testing"

func TestCommittedSize(t *testing.T) {
	f := newFixture(t)
	f.onHost(`printf 'a\nb\n' >file; printf '\0' >binary; git mv secret moved; git add .; git commit -qm work; echo loose >loose`)
	size, err := f.CommittedSize(t.Context())
	check(t, err)
	equal(t, "the size", size.String(), "+2 -1 in 3 files")
}
