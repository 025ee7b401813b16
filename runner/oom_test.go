package runner

import "testing"

func TestTheTasksOOMScoreOutweighsTheExecutorAndLittleMore(t *testing.T) {
	for _, c := range []struct {
		own      int
		reserved int64
		want     int
	}{
		{0, 1, 1000},
		{0, 128 << 20, 501},
		{0, 4 << 30, 16},
		{0, 1 << 50, 1},
		{0, 0, 500},
		{-1000, 4 << 30, -984},
		{990, 4 << 30, 1000},
		{990, 0, 1000},
	} {
		if got := oomScoreAdj(c.own, c.reserved); got != c.want {
			t.Errorf("beside %d, with %d bytes: %d, want %d", c.own, c.reserved, got, c.want)
		}
	}
}
