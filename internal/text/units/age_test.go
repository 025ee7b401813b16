package units

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestParseAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "36h": 36 * time.Hour, "7d": 168 * time.Hour, "2w": 336 * time.Hour,
		"1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "1w1d1s": 192*time.Hour + time.Second,
	} {
		if got, err := ParseAge(text); got != want || err != nil {
			t.Errorf("ParseAge(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "7", "d", "0d", "-1d", "-5m", "1d-5m", "1d2w", "1e3d", "NaNd", "99999w", "yesterday"} {
		if got, err := ParseAge(text); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("ParseAge(%q) = %v, %v; want an error that quotes it", text, got, err)
		}
	}
}

func FuzzParseAge(f *testing.F) {
	f.Add("1w2d3h")
	f.Fuzz(func(t *testing.T, text string) {
		if age, err := ParseAge(text); (err == nil) != (age > 0) {
			t.Errorf("ParseAge(%q) = %v, %v", text, age, err)
		}
	})
}
