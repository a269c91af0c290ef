package audit

import (
	"context"
	"fmt"

	"agentbox/internal/disk"
)

// Damage is a break in the chain.
type Damage struct {
	Seq  int64  `json:"seq"`
	What string `json:"what"`
}

func (d *Damage) Error() string { return "the audit log has been tampered with: " + d.What }

func edited(seq int64) *Damage { return &Damage{seq, fmt.Sprintf("row %d has been edited", seq)} }

func removed(first, last int64) *Damage {
	if first == last {
		return &Damage{first, fmt.Sprintf("row %d has been removed", first)}
	}
	return &Damage{first, fmt.Sprintf("rows %d to %d have been removed", first, last)}
}

// Verify returns the last intact link of the chain. If the chain is broken after that link, the error is a Damage.
func (db *DB) Verify(ctx context.Context) (end Link, err error) {
	var noted head
	if err = db.locked(ctx, func() (err error) {
		if noted, err = disk.ReadJSON[head](db.log.file("head")); err != nil {
			noted, err = db.end(ctx)
		}
		return err
	}); err != nil {
		return end, err
	}
	err = db.Each(ctx, Filter{}, func(r Row) error {
		if r.Seq > end.Seq+1 {
			return removed(end.Seq+1, r.Seq-1)
		}
		if r.Seq != end.Seq+1 || r.Hash != r.digest(end.Hash) || r.Seq == noted.Seq && r.Hash != noted.Hash {
			return edited(r.Seq)
		}
		end = Link{r.Seq, r.Hash}
		return nil
	})
	switch {
	case err != nil:
		return end, err
	case end.Seq < noted.Seq:
		return end, removed(end.Seq+1, noted.Seq)
	case noted.LostAt > 0:
		what := fmt.Sprintf("audit.head, which names its last row, was lost, so rows after %d may have been removed", noted.LostAt)
		return end, &Damage{noted.LostAt, what}
	}
	return end, nil
}
