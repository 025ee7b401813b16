package ansi

import (
	"math"
	"testing"
)

func TestPaintNeedsAScreenWithEscapes(t *testing.T) {
	if got := (Screen{Escapes: true}).Paint(Bold+";"+Red, "x"); got != "\x1b[1;31mx\x1b[0m" {
		t.Errorf("with escapes, got %q", got)
	}
	if got := (Screen{Width: 80}).Paint(Red, "x"); got != "x" {
		t.Errorf("without escapes, got %q", got)
	}
}

func TestAShareIsDrawnAndColoured(t *testing.T) {
	for _, c := range []struct {
		share      float64
		bar        string
		hard, soft Style
	}{
		{0, "░░░░", Green, Green},
		{0.01, "█░░░", Green, Green},
		{0.9, "████", Yellow, Yellow},
		{1, "████", Yellow, Yellow},
		{math.Inf(1), "████", Red, Yellow},
	} {
		full, empty := Bar(c.share, 4)
		hard, soft := ShareStyle(c.share, false, Green), ShareStyle(c.share, true, Green)
		if full+empty != c.bar || hard != c.hard || soft != c.soft {
			t.Errorf("%+v: got %s, %s and %s", c, full+empty, hard, soft)
		}
	}
}
