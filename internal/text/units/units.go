// Package units writes quantities for people to read.
package units

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Unknown stands for a figure that was not measured.
const Unknown = "-"

// Bytes returns a size in binary units: "512 B", "1.5 MiB", "120 GiB".
func Bytes[T ~int | ~int64 | ~uint64](n T) string {
	const prefixes = "KMGTPE"
	size := float64(n)
	if math.Abs(size) < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	prefix := 0
	for size /= 1024; math.Abs(size) >= 1023.5; size /= 1024 {
		prefix++
	}
	decimals := 1
	if math.Abs(size) >= 99.95 {
		decimals = 0
	}
	return fmt.Sprintf("%.*f %ciB", decimals, size, prefixes[prefix])
}

// Duration returns a time to about three figures: "12ms", "1.5s", "2m05s",
// "3h07m", "2d04h".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 0:
		return "-" + Duration(-max(d, -math.MaxInt64))
	case d == 0:
		return "0s"
	case d.Round(time.Millisecond) < time.Second:
		return fmt.Sprintf("%dms", d.Round(time.Millisecond).Milliseconds())
	case d.Round(100*time.Millisecond) < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	if d = d.Round(time.Second); d < time.Hour {
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	}
	if d < day {
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// Seconds is Duration for a number of seconds.
func Seconds(secs float64) string {
	const most = 9e9 // about the longest time.Duration
	return Duration(time.Duration(max(-most, min(secs, most)) * float64(time.Second)))
}

// Cores returns a CPU rate or reservation: "0.25".
func Cores(cores float64) string { return strconv.FormatFloat(cores, 'f', 2, 64) }

// Percent returns a figure that is already a percentage: "87%".
func Percent(percent float64) string { return strconv.FormatFloat(percent, 'f', 0, 64) + "%" }

// Optional formats a figure that may be unknown.
func Optional[T any](figure *T, format func(T) string) string {
	if figure == nil {
		return Unknown
	}
	return format(*figure)
}
