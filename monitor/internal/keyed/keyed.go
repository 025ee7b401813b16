// Package keyed reads numbers from the kernel's small text files without
// allocating.
package keyed

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// Uint parses a decimal number, and ignores blanks before it and whatever
// follows it after a blank.
func Uint(text []byte) (n uint64, ok bool) {
	for _, c := range text {
		switch {
		case c >= '0' && c <= '9':
			digit := uint64(c - '0')
			if n >= math.MaxUint64/10 && (n > math.MaxUint64/10 || digit > math.MaxUint64%10) {
				return 0, false
			}
			n, ok = n*10+digit, true
		case c != ' ' && c != '\t' && c != '\n':
			return 0, false
		case ok:
			return n, true
		}
	}
	return n, ok
}

// Line returns the rest of the first line that begins with key, or nil. The key
// includes its separator: "anon " or "RssAnon:".
func Line(text []byte, key string) []byte {
	for line := range bytes.Lines(text) {
		if len(line) >= len(key) && string(line[:len(key)]) == key {
			return line[len(key):]
		}
	}
	return nil
}

// Value returns the number on the line that begins with key.
func Value(text []byte, key string) (uint64, bool) { return Uint(Line(text, key)) }

// Buffer holds one file at a time.
type Buffer struct{ data []byte }

// Record reads, from its start, a file that the kernel formats as one record,
// and so returns whole from one large enough read. The result is valid until
// the Buffer's next use.
func (b *Buffer) Record(fd int) ([]byte, error) {
	for size := max(cap(b.data), 4096); ; size = 2 * cap(b.data) {
		b.data = slices.Grow(b.data[:0], size)
		n, err := pread(fd, b.data[:cap(b.data)], 0)
		if err != nil {
			return nil, err
		}
		if n < cap(b.data) {
			return b.data[:n], nil
		}
	}
}

// List is Record for a file of many records, which comes a page at a time.
func (b *Buffer) List(fd int) ([]byte, error) {
	for b.data = b.data[:0]; ; {
		b.data = slices.Grow(b.data, 4096)
		n, err := pread(fd, b.data[len(b.data):cap(b.data)], int64(len(b.data)))
		if err != nil {
			return nil, err
		}
		if n == 0 {
			return b.data, nil
		}
		b.data = b.data[:len(b.data)+n]
	}
}

func pread(fd int, into []byte, offset int64) (int, error) {
	for {
		if n, err := unix.Pread(fd, into, offset); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
