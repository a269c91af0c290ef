package gateway

import "slices"

// IsWider reports whether a box reaches more in one network mode than in another. An empty mode is not known, and so is neither.
func IsWider(mode, other string) bool {
	narrowestFirst := []string{ModeNone, ModeAllowlist, ModeOpen, ModeHost}
	return other != "" && slices.Index(narrowestFirst, mode) > slices.Index(narrowestFirst, other)
}
