package display

import (
	"bytes"
	"unicode/utf8"

	"github.com/dewar/dewar/internal/printable"
)

// appendInert appends text in a form that no terminal acts on, but for its tabs
// and newlines.
func appendInert(dst, text []byte) []byte {
	for {
		end := bytes.IndexAny(text, "\t\n")
		if end < 0 {
			return append(dst, printable.Line(string(text))...)
		}
		dst = append(append(dst, printable.Line(string(text[:end]))...), text[end])
		text = text[end+1:]
	}
}

func inert(text string) string { return string(appendInert(nil, []byte(text))) }

// wholeRunes returns the length of text without a character that is cut short.
func wholeRunes(text []byte) int {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return i
			}
			break
		}
	}
	return len(text)
}
