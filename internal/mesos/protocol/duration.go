package protocol

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

var units = [...]struct {
	name string
	size time.Duration
}{
	{"ns", time.Nanosecond},
	{"us", time.Microsecond},
	{"ms", time.Millisecond},
	{"secs", time.Second},
	{"mins", time.Minute},
	{"hrs", time.Hour},
	{"days", 24 * time.Hour},
	{"weeks", 7 * 24 * time.Hour},
}

// ParseDuration reads one decimal number and one unit, as in "15mins" or
// "1500ms". A value too large for time.Duration becomes the largest, because
// Mesos rounds its own maximum up when it prints it.
func ParseDuration(text string) (time.Duration, error) {
	name := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(text, name), 64)
	for _, unit := range units {
		if unit.name == name && err == nil {
			if ns := math.Round(number * float64(unit.size)); ns < math.MaxInt64 {
				return time.Duration(ns), nil
			}
			return math.MaxInt64, nil
		}
	}
	return 0, fmt.Errorf("%.64q is not a duration: write a number and one of ns, us, ms, secs, mins, hrs, days or weeks, as in 5secs", text)
}

// FormatDuration writes d in the largest unit that it reaches, or in the next one down
// if that avoids a fraction. A negative d counts as zero.
func FormatDuration(d time.Duration) string {
	d = max(d, 0)
	i := len(units) - 1
	for i > 0 && d < units[i].size {
		i--
	}
	if d%units[i].size != 0 && d%units[i-1].size == 0 {
		i--
	}
	return strconv.FormatFloat(float64(d)/float64(units[i].size), 'g', 15, 64) + units[i].name
}
