package policy

import (
	"fmt"
	"slices"
)

// UnmarshalText reads its name.
func (b *Bucket) UnmarshalText(text []byte) error {
	at := slices.Index(bucketNames, string(text))
	if at < 0 {
		return fmt.Errorf("%q is no bucket", text)
	}
	*b = Bucket(at)
	return nil
}
