// Package units formats quantities, ports and exit codes for people to read.
package units

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

// Count returns a whole number.
func Count(n uint64) string { return strconv.FormatUint(n, 10) }

// Counted returns a number with its noun, as in "1 run" and "2 runs".
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// CPUTime returns the sum of user and system seconds, if both are known.
func CPUTime(user, system *float64) string {
	if user == nil || system == nil {
		return Unknown
	}
	return Seconds(*user + *system)
}

// Ports returns named ports, sorted by name: "admin:31001 http:31000".
func Ports[T int | int64](ports map[string]T) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		pairs = append(pairs, fmt.Sprintf("%s:%d", name, ports[name]))
	}
	return strings.Join(pairs, " ")
}

// Exit completes a sentence about a process: "exited with code 3". A negative
// code is the signal that killed it.
func Exit(code int) string {
	if code >= 0 {
		return fmt.Sprintf("exited with code %d", code)
	}
	if name := unix.SignalName(syscall.Signal(-code)); name != "" {
		return fmt.Sprintf("was killed by signal %d (%s)", -code, name)
	}
	return fmt.Sprintf("was killed by signal %d", -code)
}

// Optional formats a figure that may be unknown.
func Optional[T any](figure *T, format func(T) string) string {
	if figure == nil {
		return Unknown
	}
	return format(*figure)
}
