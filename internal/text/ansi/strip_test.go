package ansi

import (
	"strings"
	"testing"
	"unicode/utf8"
)

var stripCases = map[string]struct{ text, want string }{
	"plain":            {"a\tb\n\n  café [1m]\n", "a\tb\n\n  café [1m]\n"},
	"colour":           {"\x1b[1;31merror\x1b[0m: no table", "error: no table"},
	"true colour":      {"\x1b[38:2::1:2:3mred\x1b[m", "red"},
	"gcc":              {"\x1b[01m\x1b[Ka.c:1:\x1b[m\x1b[K x", "a.c:1: x"},
	"tput sgr0":        {"a\x1b(B\x1b[m\x0fb", "ab"},
	"cursor":           {"\x1b[?25l\x1b7a\x1b8\x1b[2 q\x1bc", "a"},
	"title":            {"\x1b]0;naïve\aa", "a"},
	"link":             {"\x1b]8;;file:///a\x1b\\name\x1b]8;;\x1b\\.", "name."},
	"device string":    {"\x1bP+q544e\x1b\\a", "a"},
	"cut short":        {"a\x1b[1;3\nb\x1b]0;title\nc\x1b", "a\nb\nc"},
	"ESC before ESC":   {"\x1b\x1b[1ma\x1bé", "aé"},
	"CRLF":             {"a\r\nb\r\r\n", "a\nb\n"},
	"progress":         {"start\n\r 10%\r 50%\r100%\nfailed", "start\n100%\nfailed"},
	"cleared progress": {"50%\r\x1b[Kfailed\r      \r\x1b[0m", "failed"},
	"spinner":          {"wait |\b/\b⠋\bdone\a", "wait done"},
	"overstrike":       {"\bb\bb_\bu", "bu"},
}

func TestStrip(t *testing.T) {
	for name, c := range stripCases {
		if got := Strip(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzStrip(f *testing.F) {
	for _, c := range stripCases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Strip(text)
		control := strings.ContainsFunc(got, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' })
		if control || Strip(got) != got || strings.Count(got, "\n") != strings.Count(text, "\n") || utf8.ValidString(text) && !utf8.ValidString(got) {
			t.Errorf("%q became %q", text, got)
		}
	})
}
