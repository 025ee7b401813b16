package printable

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`plain "text" \ é 日本 it's`: `plain "text" \ é 日本 it's`,
		"\x1b]0;title\a":           `\x1b]0;title\a`,
		"a\r\nb\tc\x7f":            `a\r\nb\tc\x7f`,
		"\u009b2J\x9b2J":           `\u009b2J\x9b2J`,
		"\u202egnp.exe\u2028":      `\u202egnp.exe\u2028`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestError(t *testing.T) {
	err := Error(&fs.PathError{Op: "open", Path: "a\nb", Err: fs.ErrNotExist})
	if err.Error() != `open a\nb: file does not exist` || !errors.Is(err, fs.ErrNotExist) || Error(nil) != nil {
		t.Errorf("got %q", err)
	}
}

func TestFit(t *testing.T) {
	for _, c := range []struct {
		line    string
		columns int
		want    string
	}{
		{"abcd", 4, "abcd"}, {"abcd", 3, "ab…"}, {"abcd", 1, "…"}, {"abcd", 0, ""}, {"", -1, ""},
		{"日本語", 6, "日本語"}, {"日本語", 4, "日…"}, {"e\u0301e\u0301e\u0301", 2, "e\u0301…"},
	} {
		if got := Fit(c.line, c.columns); got != c.want {
			t.Errorf("Fit(%q, %d) = %q, want %q", c.line, c.columns, got, c.want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("a\x1b[2J\xff日本\u202e", uint8(5))
	f.Fuzz(func(t *testing.T, text string, columns uint8) {
		line := Line(text)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) || Line(line) != line {
			t.Fatalf("Line(%q) = %q", text, line)
		}
		if head, rest := Cut(line, int(columns)); head+rest != line || Width(head) > int(columns) {
			t.Fatalf("Cut(%q, %d) = %q, %q", line, columns, head, rest)
		}
	})
}

func TestASCII(t *testing.T) {
	got := ASCII("ls: ‘café’ — 日…\n\t🙂\xff\x1b")
	if want := "ls: 'caf\\u00e9' - \\u65e5...\n\t\\U0001f642\\xff\\x1b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
