package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// cleanText returns a file as UTF-8 with Unix line ends and no byte order mark.
// A file without a mark must be UTF-8.
func cleanText(file []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	// The decoder turns half a character into U+FFFD, which could end a command.
	if replaced := []byte("\uFFFD"); len(file)%2 != 0 && bytes.HasSuffix(data, replaced) && !bytes.HasSuffix(file, replaced) {
		return nil, problemAt(0, "neither UTF-8 nor whole UTF-16 text; save the task as UTF-8")
	}
	data = bytes.TrimLeft(data, "\uFEFF")       // some tools add a second mark
	data = bytes.TrimSuffix(data, []byte{0x1A}) // the end-of-file mark of Windows's copy
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if at := bytes.IndexByte(data, 0); at >= 0 {
		return nil, problemAt(lineAt(data, at), "binary data that is not Aurora's Thrift payload, or UTF-16 without a byte order mark; save the task as JSON or YAML, in UTF-8")
	}
	if !utf8.Valid(data) {
		_, at, _ := transform.Bytes(encoding.UTF8Validator, data)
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

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:offset], []byte("\n"))
}
