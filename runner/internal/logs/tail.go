package logs

import (
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/text/ansi"
)

// loggerDelay is the time that a container logger gets to take the last output from its
// pipe and store it. Nothing tells when it has.
const loggerDelay = 100 * time.Millisecond

// LastErrors returns the last few lines of a run's stderr as printable text,
// or nothing if they cannot be read.
func (s *Store) LastErrors(process string, run int) string {
	dir, err := s.work.Sub(s.names(process, strconv.Itoa(run))...)
	if err != nil {
		return ""
	}
	defer dir.Close()
	raw := tail(dir, "stderr", 0, ansi.TailBytes)
	raw = append(tail(dir, "stderr.1", 0, ansi.TailBytes-int64(len(raw))), raw...)
	return ansi.LastLines(string(raw))
}

// LastConsoleErrors is LastErrors for a process with a Direct policy, which began when the
// sandbox's stderr had that many bytes. It leaves out all up to the banner, which may be empty.
// It may wait for a moment.
func LastConsoleErrors(sandbox *dirfd.Dir, began int64, banner string) string {
	text := string(consoleErrors(sandbox, began))
	if _, own, found := strings.Cut(text, banner); found {
		text = own
	}
	return ansi.LastLines(text)
}

func consoleErrors(sandbox *dirfd.Dir, began int64) []byte {
	if info, err := os.Stderr.Stat(); err == nil && info.Mode().IsRegular() {
		// Not by its name, which the task may have removed.
		file, err := os.Open("/proc/self/fd/2")
		if err == nil {
			return readEnd(file, began, ansi.TailBytes)
		}
	} else {
		time.Sleep(loggerDelay)
		if unread(int(os.Stderr.Fd())) > 0 {
			return nil // the file does not end as the output does
		}
	}
	return tail(sandbox, "stderr", began, ansi.TailBytes)
}

func tail(dir *dirfd.Dir, name string, start, limit int64) []byte {
	file, err := dir.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil
	}
	return readEnd(file, start, limit)
}

// readEnd returns the end of a file, from start at the earliest, and closes it. A file that is
// shorter than that has been emptied since.
func readEnd(file *os.File, start, limit int64) []byte {
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil
	}
	if start > size {
		start = 0
	}
	text := make([]byte, min(size-start, limit))
	n, _ := file.ReadAt(text, size-int64(len(text))) // what was read stands
	return text[:n]
}
