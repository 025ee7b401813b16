package ansi

import (
	"strings"
	"unicode/utf8"

	"github.com/dewar/dewar/internal/text/printable"
)

// TailBytes is how much of the end of its input LastLines looks at. That is far more
// than it keeps, since most of it may be colours and progress bars.
const TailBytes = 64 << 10

// LastLines returns the last few lines of a program's output as printable text,
// short enough for a status message.
func LastLines(output string) string {
	const maxBytes, maxLines = 1024, 5
	if len(output) >= TailBytes {
		output = output[len(output)-TailBytes:]
		// The cut may be inside an escape sequence.
		output = output[max(0, strings.IndexAny(output[:maxBytes], "\r\n\x1b")):]
	}
	lines := strings.Split(strings.TrimSpace(Strip(output)), "\n")
	text := printable.Text(strings.Join(lines[max(0, len(lines)-maxLines):], "\n"))
	for len(text) > maxBytes {
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	return text
}
