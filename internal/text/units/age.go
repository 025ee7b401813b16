package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseAge reads a length of time above zero. It takes what time.ParseDuration
// takes, after any weeks and days: "90m", "36h", "7d", "2w", "1d12h".
func ParseAge(text string) (time.Duration, error) {
	invalid := fmt.Errorf("%q is not a length of time such as 90m, 36h, 7d or 2w", text)
	var nanos float64
	rest := text
	for _, unit := range []struct {
		suffix string
		length time.Duration
	}{{"w", 7 * 24 * time.Hour}, {"d", 24 * time.Hour}} {
		number, after, found := strings.Cut(rest, unit.suffix)
		if !found {
			continue
		}
		count, err := strconv.ParseFloat(number, 64)
		if err != nil || strings.Trim(number, "0123456789.") != "" {
			return 0, invalid
		}
		nanos, rest = nanos+count*float64(unit.length), after
	}
	if rest != "" {
		short, err := time.ParseDuration(rest)
		if err != nil || short < 0 {
			return 0, invalid
		}
		nanos += float64(short)
	}
	if nanos < 1 || nanos >= math.MaxInt64 {
		return 0, invalid
	}
	return time.Duration(nanos), nil
}
