package logs

import (
	"io"
	"os"
	"strconv"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/text/ansi"
)

// LastErrors returns the last few lines of a run's stderr as printable text,
// or nothing if they cannot be read.
func (s *Store) LastErrors(process string, run int) string {
	dir, err := s.work.Sub(checkpoint.LogsDir, process, strconv.Itoa(run))
	if err != nil {
		return ""
	}
	defer dir.Close()
	raw := tail(dir, "stderr", ansi.TailBytes)
	raw = append(tail(dir, "stderr.1", ansi.TailBytes-int64(len(raw))), raw...)
	return ansi.LastLines(string(raw))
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
