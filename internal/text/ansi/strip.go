package ansi

import (
	"strings"
	"unicode/utf8"
)

// Strip turns what a program wrote for a terminal into plain text. It removes
// whole escape sequences and every ASCII control character but tab and newline,
// and applies backspaces. Of a line that carriage returns redraw, such as a
// progress bar, it keeps the last version that is not blank.
//
// No sequence reaches past the end of its line, so one that is cut short hides
// nothing that follows. The result may still need package printable.
func Strip(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = ""
		for version := range strings.SplitSeq(line, "\r") {
			if version = stripLine(version); strings.TrimSpace(version) != "" {
				lines[i] = version
			}
		}
	}
	return strings.Join(lines, "\n")
}

func stripLine(line string) string {
	var plain []byte
	for line != "" {
		c := line[0]
		line = line[1:]
		switch {
		case c == '\x1b':
			line = skipSequence(line)
		case c == '\b':
			_, size := utf8.DecodeLastRune(plain)
			plain = plain[:len(plain)-size]
		case c == '\t' || c >= ' ' && c != '\x7f':
			plain = append(plain, c)
		}
	}
	return string(plain)
}

// skipSequence takes what follows an ESC, and returns what follows the sequence.
// The three forms are those of ECMA-48.
func skipSequence(text string) string {
	lastInner := '/' // of the bytes that may come before the final one
	switch {
	case text == "":
		return ""
	case strings.IndexByte("]PX^_", text[0]) >= 0:
		// A title, link or other string ends at a bell, or at the sequence ESC \.
		if end := strings.IndexAny(text, "\a\x1b"); end >= 0 {
			return text[end:]
		}
		return ""
	case text[0] == '[':
		text, lastInner = text[1:], '?'
	}
	text = strings.TrimLeftFunc(text, func(r rune) bool { return r >= ' ' && r <= lastInner })
	if text != "" && text[0] >= '0' && text[0] <= '~' {
		return text[1:]
	}
	return text
}
