package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// parseDuration accepts what time.ParseDuration does, a number of days such as 7d, or a bare number, which counts in
// defaultUnit. A negative length is not valid.
func parseDuration(text string, defaultUnit time.Duration) (length time.Duration, valid bool) {
	number, inDays := strings.CutSuffix(text, "d")
	count, err := strconv.ParseFloat(number, 64)
	if err != nil {
		length, err = time.ParseDuration(text)
		return length, err == nil && length >= 0
	}
	nanoseconds := count * float64(defaultUnit)
	if inDays {
		nanoseconds = count * float64(day)
	}
	return time.Duration(nanoseconds), 0 <= nanoseconds && nanoseconds < math.MaxInt64
}

// duration is a flag's length of time. A bare number counts seconds.
type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) error {
	length, valid := parseDuration(string(text), time.Second)
	if !valid || length == 0 || length > 366*day {
		return fmt.Errorf("%q is not a time of up to a year, such as 90, 30m, 2h or 1d", text)
	}
	d.Duration = length
	return nil
}

// releaseAge is the value of --min-release-age. A bare number counts days, and 0 is no limit.
type releaseAge struct{ time.Duration }

func (r *releaseAge) UnmarshalText(text []byte) error {
	length, valid := parseDuration(string(text), day)
	if !valid || length > 10_000*day {
		return fmt.Errorf("%q is not a number of days up to 10000, such as 7, 0 or 12h", text)
	}
	r.Duration = length
	return nil
}
