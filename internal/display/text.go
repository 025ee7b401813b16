package display

import (
	"unicode"
	"unicode/utf8"
)

// appendInert appends text in a form that no terminal acts on: a control
// character as ^X, and as U+FFFD whatever else is not text or would reorder it.
// Tabs and newlines stay.
func appendInert(dst, text []byte) []byte {
	for _, r := range string(text) {
		switch {
		case r == '\t' || r == '\n':
			dst = append(dst, byte(r))
		case r < ' ' || r == 0x7f:
			dst = append(dst, '^', byte(r)^0x40)
		case r >= utf8.RuneSelf && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			dst = utf8.AppendRune(dst, utf8.RuneError)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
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
