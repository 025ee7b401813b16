package protocol

import (
	"math"
	"testing"
	"time"
)

func TestFormatAndParse(t *testing.T) {
	for text, d := range map[string]time.Duration{
		"0ns": 0, "999ns": 999, "1us": time.Microsecond, "1500ms": 1500 * time.Millisecond, "5secs": 5 * time.Second,
		"90secs": 90 * time.Second, "15mins": 15 * time.Minute, "36hrs": 36 * time.Hour, "10days": 240 * time.Hour,
		"2weeks": 336 * time.Hour, "1.0005secs": 1000500 * time.Microsecond,
	} {
		if got := FormatDuration(d); got != text {
			t.Errorf("FormatDuration(%v) = %q, want %q", d, got, text)
		}
		if got, err := ParseDuration(text); got != d || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v, want %v", text, got, err, d)
		}
	}
}

func TestParseOtherSpellings(t *testing.T) {
	for text, want := range map[string]time.Duration{
		".5secs": 500 * time.Millisecond, "010secs": 10 * time.Second, "2.secs": 2 * time.Second, "15250.2844524716weeks": math.MaxInt64,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "secs", ".secs", "5s", "5 secs", "-1secs", "1.2.3secs", "1e9secs", "1mins5secs"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v, want an error", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("1.25hrs")
	f.Add("99999999999999999999weeks")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		// Fifteen digits are printed.
		again, err := ParseDuration(FormatDuration(d))
		if d < 0 || err != nil || (again-d).Abs() > d/1e14 {
			t.Fatalf("%q is %v, then %q, then %v (%v)", text, d, FormatDuration(d), again, err)
		}
	})
}
