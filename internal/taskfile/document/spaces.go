package document

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// isOddSpace reports whether r looks like a space, or like nothing, and is a
// letter to YAML. Web pages and chat programs put these in text that is copied.
func isOddSpace(r rune) bool {
	return r > unicode.MaxASCII && unicode.Is(unicode.Zs, r) || isZeroWidth(r)
}

func isZeroWidth(r rune) bool { return r == '\u200B' || r == '\u2060' || r == '\uFEFF' }

// OddSpace names the first character of text that only looks like a space. It
// returns "" if there is none.
func OddSpace(text string) string {
	for _, r := range text {
		switch {
		case r == '\u00A0' || r == '\u2007' || r == '\u202F':
			return fmt.Sprintf("a no-break space (%U)", r)
		case isZeroWidth(r):
			return fmt.Sprintf("a zero-width space (%U)", r)
		case isOddSpace(r):
			return fmt.Sprintf("a typographic space (%U)", r)
		}
	}
	return ""
}

// PlainSpaces returns a document with plain spaces for those that only look like
// one, and a Problem that says where they are. Both are nil if there are none.
func PlainSpaces(file []byte) ([]byte, *Problem) {
	data, err := cleanText(file)
	if err != nil || len(file) > MaxBytes || !bytes.ContainsFunc(data, isOddSpace) {
		return nil, nil
	}
	plain := bytes.Map(func(r rune) rune {
		switch {
		case isZeroWidth(r):
			return -1
		case isOddSpace(r):
			return ' '
		}
		return r
	}, data)
	return plain, locateOddSpaces(data)
}

func locateOddSpaces(data []byte) *Problem {
	const maxListed = 5
	var p *Problem
	var others []string
	number := 0
	for line := range bytes.Lines(data) {
		number++
		switch {
		case !bytes.ContainsFunc(line, isOddSpace):
		case p == nil:
			p = &Problem{Line: number, Message: "found " + OddSpace(string(line))}
		case len(others) < maxListed:
			others = append(others, strconv.Itoa(number))
		case len(others) == maxListed:
			others = append(others, "...")
		}
	}
	if len(others) > 0 {
		p.Message += ", and again on line " + strings.Join(others, ", ")
	}
	p.Message += "; use plain spaces"
	return p
}
