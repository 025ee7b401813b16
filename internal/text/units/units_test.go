package units

import (
	"math"
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Bytes(0), "0 B"},
		{Bytes(1023), "1023 B"},
		{Bytes(1024), "1.0 KiB"},
		{Bytes(3 << 19), "1.5 MiB"},
		{Bytes(1<<20 - 1), "1.0 MiB"},
		{Bytes(100<<20 - 1), "100 MiB"},
		{Bytes(-2048), "-2.0 KiB"},
		{Bytes(uint64(math.MaxUint64)), "16.0 EiB"},
		{Duration(0), "0s"},
		{Duration(12 * time.Millisecond), "12ms"},
		{Duration(time.Second - 1), "1.0s"},
		{Duration(time.Minute - 1), "1m00s"},
		{Duration(125 * time.Second), "2m05s"},
		{Duration(187 * time.Minute), "3h07m"},
		{Duration(math.MinInt64), "-106751d23h"},
		{Seconds(52 * 3600), "2d04h"},
		{Seconds(1e300), "104166d16h"},
		{Cores(0.254), "0.25"},
		{Percent(86.6), "87%"},
		{Optional(nil, Cores), "-"},
		{Optional(new(uint64(0)), Bytes), "0 B"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
