package document

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// cleanText returns data as UTF-8 with Unix line ends and no byte order mark.
func cleanText(data []byte) ([]byte, error) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, problemAt(0, "neither UTF-8 nor whole UTF-16 text; save the task as UTF-8")
		}
		data = fromUTF16(data, order)
	}
	data = bytes.TrimLeft(data, "\uFEFF")
	data = bytes.TrimSuffix(data, []byte{0x1A}) // the end-of-file mark of Windows's copy
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if at := bytes.IndexByte(data, 0); at >= 0 {
		return nil, problemAt(lineAt(data, at), "binary data, which is neither JSON, YAML nor Aurora's Thrift payload; save a task as UTF-8 text")
	}
	if !utf8.Valid(data) {
		at := firstInvalid(data)
		return nil, problemAt(lineAt(data, at), "byte 0x%02X is not UTF-8; save the task as UTF-8 text", data[at])
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errEmpty()
	}
	return data, nil
}

func errEmpty() error {
	return problemAt(0, "the task is empty; it needs processes, each with a name and a cmdline")
}

// utf16Order recognises UTF-16 by its mark, or by two leading ASCII characters.
func utf16Order(data []byte) binary.ByteOrder {
	if len(data) < 4 {
		return nil
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		first, second := order.Uint16(data), order.Uint16(data[2:])
		if first == 0xFEFF || 0 < first && first < 0x80 && 0 < second && second < 0x80 {
			return order
		}
	}
	return nil
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	text := make([]byte, 0, len(data)/2)
	for i := 0; i < len(data); i += 2 {
		r := rune(order.Uint16(data[i:]))
		if utf16.IsSurrogate(r) && i+2 < len(data) {
			if pair := utf16.DecodeRune(r, rune(order.Uint16(data[i+2:]))); pair != utf8.RuneError {
				r = pair
				i += 2
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text
}

func firstInvalid(data []byte) int {
	for at := 0; ; {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size <= 1 {
			return at
		}
		at += size
	}
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:offset], []byte("\n"))
}
