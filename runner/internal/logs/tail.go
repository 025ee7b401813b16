package logs

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/internal/text/printable"
)

// LastErrors returns the last few lines of a run's stderr as printable text,
// or nothing if they cannot be read.
func (s *Store) LastErrors(process string, run int) string {
	// Far more is read than is kept, since most of it may be colours and progress bars.
	const readBytes, maxBytes, maxLines = 64 << 10, 1024, 5
	dir, err := s.work.Sub(checkpoint.LogsDir, process, strconv.Itoa(run))
	if err != nil {
		return ""
	}
	defer dir.Close()
	raw := tail(dir, "stderr", readBytes)
	raw = append(tail(dir, "stderr.1", readBytes-int64(len(raw))), raw...)
	if len(raw) == readBytes {
		// What was read may begin inside an escape sequence.
		raw = raw[max(0, bytes.IndexAny(raw[:maxBytes], "\r\n\x1b")):]
	}
	lines := strings.Split(strings.TrimSpace(ansi.Strip(string(raw))), "\n")
	text := printable.Text(strings.Join(lines[max(0, len(lines)-maxLines):], "\n"))
	for len(text) > maxBytes {
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	return text
}

func tail(dir *dirfd.Dir, name string, limit int64) []byte {
	file, err := dir.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil
	}
	text := make([]byte, min(size, limit))
	n, _ := file.ReadAt(text, size-int64(len(text))) // what was read stands
	return text[:n]
}
