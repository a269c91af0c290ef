package cli

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90": 90 * time.Minute, "0.5": 30 * time.Second,
		"45s": 45 * time.Second, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour, "1.5d": 36 * time.Hour,
	} {
		if got, valid := parseDuration(text, time.Minute); !valid || got != want {
			t.Errorf("%q: got %v, %v, want %v", text, got, valid, want)
		}
	}
	for _, text := range []string{"", "d", "soon", "-1", "-1d", "-5m", "1d2h", "7dd", " 7", "NaN", "Inf", "1e30", "200000d"} {
		if got, valid := parseDuration(text, time.Minute); valid {
			t.Errorf("%q was accepted as %v", text, got)
		}
	}
}

func TestDurationFlagsHaveTheirOwnUnitsAndLimits(t *testing.T) {
	const refused = -1
	for _, c := range []struct {
		text         string
		timeout, age time.Duration
	}{
		{"7", 7 * time.Second, 7 * day},
		{"12h", 12 * time.Hour, 12 * time.Hour},
		{"0", refused, 0},
		{"366d", 366 * day, 366 * day},
		{"367d", refused, 367 * day},
		{"10001", 10001 * time.Second, refused},
	} {
		timeout := duration{refused}
		if err := timeout.UnmarshalText([]byte(c.text)); timeout.Duration != c.timeout || (err != nil) != (c.timeout == refused) {
			t.Errorf("%q as a timeout: got %v, %v", c.text, timeout, err)
		}
		age := releaseAge{refused}
		if err := age.UnmarshalText([]byte(c.text)); age.Duration != c.age || (err != nil) != (c.age == refused) {
			t.Errorf("%q as a release age: got %v, %v", c.text, age, err)
		}
	}
}

func TestSinceTakesALengthOfTimeOrADate(t *testing.T) {
	for text, want := range map[string]time.Duration{"90": 90 * time.Second, "2h": 2 * time.Hour, "7d": 7 * day, "400d": 400 * day} {
		var since moment
		before := time.Now()
		if err := since.UnmarshalText([]byte(text)); err != nil || since.Before(before.Add(-want)) || since.After(time.Now().Add(-want)) {
			t.Errorf("%q: got %v, %v", text, since, err)
		}
	}
	var since moment
	if err := since.UnmarshalText([]byte("2026-03-01")); err != nil || !since.Equal(time.Date(2026, 3, 1, 0, 0, 0, 0, time.Local)) {
		t.Errorf("a date: got %v, %v", since, err)
	}
}
