package follow

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dewar/dewar/internal/sys/dirfd"
)

const (
	chunkBytes = 64 << 10
	// maxBackups bounds the files of one log that are open at once.
	maxBackups = 1000
)

// A log is one stream of output, in a file and the backups that rotation makes
// of it: NAME is the newest, then NAME.1, NAME.2 and so on.
type log struct {
	sandbox *dirfd.Dir
	name    string
	// files are those not yet read to their end, oldest first. The newest stays,
	// for it may grow. An open file keeps its content when rotation drops it.
	files []*file
}

func (l *log) path() string { return l.name }

// find queues the files that are newer than those known. It reports whether the
// newest known one has been dropped, and with it perhaps others, unread.
func (l *log) find() (gap bool, err error) {
	parent, base := path.Split(l.name)
	dir, err := l.sandbox.Sub(strings.FieldsFunc(parent, func(r rune) bool { return r == '/' })...)
	if err != nil {
		return false, unlessMissing(err)
	}
	defer dir.Close()
	var known *file
	if len(l.files) > 0 {
		known = l.files[len(l.files)-1]
	}
	// Rotation moves files only to higher numbers, so a scan upwards misses
	// none. It is in order unless a file made meanwhile has overtaken it.
	for range 100 {
		newer, met, err := scan(dir, base, known)
		if len(newer) == 0 {
			return false, err
		}
		again, _ := firstOf(dir, base) // nil does not match
		steady := again.is(newer[0])
		if again != nil {
			again.Close()
		}
		if steady {
			slices.Reverse(newer)
			l.files = append(l.files, newer...)
			return known != nil && !met, nil
		}
		closeAll(newer)
	}
	return false, nil // the next call tries again
}

// scan opens a log's files, newest first, until it meets known.
func scan(dir *dirfd.Dir, base string, known *file) (newer []*file, met bool, err error) {
	// A rotation that is under way leaves one name empty.
	for age, missing := 0, 0; missing < 2 && age <= maxBackups; age++ {
		f, openErr := open(dir, backup(base, age))
		switch {
		case openErr != nil:
			missing++
			err = errors.Join(err, unlessMissing(openErr))
			continue
		case f.is(known):
			f.Close()
			return newer, true, nil
		case slices.ContainsFunc(newer, f.is):
			f.Close()
		default:
			newer = append(newer, f)
		}
		missing = 0
	}
	return newer, false, err
}

func firstOf(dir *dirfd.Dir, base string) (*file, error) {
	if f, err := open(dir, base); err == nil {
		return f, nil
	}
	return open(dir, backup(base, 1))
}

func backup(base string, age int) string {
	if age == 0 {
		return base
	}
	return base + "." + strconv.Itoa(age)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// read passes on what the files held when it began, or about limit bytes of it.
func (l *log) read(buffer []byte, limit int64, emit func([]byte) error) error {
	for len(l.files) > 0 {
		f := l.files[0]
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if info.Size() < f.offset {
			f.offset = 0 // truncated, as by "echo > /dev/stdout"
		}
		for f.offset < info.Size() {
			if limit <= 0 {
				return nil
			}
			n, err := f.ReadAt(buffer, f.offset)
			if n == 0 {
				return unlessEOF(err)
			}
			f.offset, limit = f.offset+int64(n), limit-int64(n)
			if err := emit(buffer[:n]); err != nil {
				return err
			}
		}
		if len(l.files) == 1 {
			break
		}
		f.Close()
		l.files = l.files[1:]
	}
	return nil
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// keepLast skips all but the last lines, and returns how many it lacks.
func (l *log) keepLast(buffer []byte, lines int) (lacking int, err error) {
	// A line is counted at its last byte, which the log's very last byte is
	// whether or not it is a newline. Of lines, so many have been counted.
	counted := 0
	for i, f := range slices.Backward(l.files) {
		info, err := f.Stat()
		if err != nil {
			return 0, err
		}
		for end := info.Size(); end > 0; {
			start := max(0, end-int64(len(buffer)))
			n, err := f.ReadAt(buffer[:end-start], start)
			if unlessEOF(err) != nil {
				return 0, err
			}
			for at := n - 1; at >= 0; at-- {
				if buffer[at] != '\n' && counted > 0 {
					continue
				}
				if counted++; counted > lines {
					closeAll(l.files[:i])
					l.files, f.offset = l.files[i:], start+int64(at)+1
					return 0, nil
				}
			}
			end = start
		}
	}
	return lines - counted, nil
}

func (l *log) close() {
	closeAll(l.files)
	l.files = nil
}
