package index

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/usage"
)

// stream is a place in a file that grows, and is now and then replaced.
type stream struct {
	name  string // in the sandbox
	limit int64
	held  *os.File

	seen   version
	offset int64
	anchor [8]byte // the bytes before offset
	err    error
}

// version tells whether a file has changed.
type version struct {
	inode    uint64
	size     int64
	modified int64
}

// follow calls read if the file has changed, with the offset that read last
// returned, or zero if this is another file. It reports whether anything is new.
func (s *stream) follow(sandbox string, read func(file io.ReaderAt, offset, size int64) (int64, error)) bool {
	file, now, err := s.open(sandbox)
	if err != nil {
		repeated := s.err != nil && s.err.Error() == err.Error()
		s.err, s.seen.size = err, -1
		return !repeated
	}
	if file != s.held {
		defer file.Close()
	}
	if now == s.seen {
		return false
	}
	// A file that is replaced twice can get its first inode number back.
	if now.inode != s.seen.inode || now.size < s.offset || s.anchor != bytesBefore(file, s.offset) {
		s.offset = 0
	}
	s.seen = now
	s.offset, s.err = read(file, s.offset, min(now.size, s.limit))
	s.anchor = bytesBefore(file, s.offset)
	if s.err == nil && now.size > s.limit {
		s.err = tooLarge("the file", now.size, s.limit)
	}
	return true
}

// open returns the file that has the name now. From the second call on it holds
// that open: finding it beneath the sandbox costs far more than reading a sample.
func (s *stream) open(sandbox string) (*os.File, version, error) {
	if s.held != nil {
		var stat unix.Stat_t
		if unix.Fstat(int(s.held.Fd()), &stat) == nil && stat.Nlink > 0 {
			return s.held, version{stat.Ino, stat.Size, stat.Mtim.Nano()}, nil
		}
		s.release()
	}
	file, info, err := openRegular(sandbox, s.name)
	if err != nil {
		return nil, version{}, err
	}
	var limit unix.Rlimit
	if s.seen.inode != 0 && unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && uint64(file.Fd()) < limit.Cur/2 {
		s.held = file
	}
	return file, version{info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano()}, nil
}

func (s *stream) release() {
	if s.held != nil {
		s.held.Close()
		s.held = nil
	}
}

func bytesBefore(file io.ReaderAt, offset int64) (last [8]byte) {
	if offset >= int64(len(last)) {
		_, _ = file.ReadAt(last[:], offset-int64(len(last))) // a failure reads as another file
	}
	return last
}

// readNewest finds each collector's newest sample without reading a long file
// from its start. It looks ever further back until enough is satisfied.
func readNewest(file io.ReaderAt, size int64, enough func(*usage.Latest) bool) (latest usage.Latest, end int64, err error) {
	for window := int64(4 << 10); window < size; window *= 8 {
		tail := make([]byte, window)
		if _, err := file.ReadAt(tail, size-window); err != nil {
			break
		}
		if latest, n, ok := resume(tail); ok && enough(&latest) {
			return latest, size - window + n, nil
		}
	}
	end, err = readSamples(io.NewSectionReader(file, 0, size), 0, &latest)
	return latest, end, err
}

// resume reads the samples in bytes that begin in the middle of one. Frames
// carry no mark, so it takes the first place from which whole samples follow
// one another exactly to the end.
func resume(tail []byte) (latest usage.Latest, end int64, ok bool) {
	const (
		timestampTag = 0x09 // the first byte of every sample
		maxTries     = 8
	)
	for at, tries := 0, 0; at+5 <= len(tail) && tries < maxTries; at++ {
		if size := binary.BigEndian.Uint32(tail[at:]); tail[at+4] != timestampTag || size < 9 || int64(size) > int64(len(tail)-at) {
			continue
		}
		tries++
		latest = usage.Latest{}
		if end, err := readSamples(bytes.NewReader(tail[at:]), int64(at), &latest); err == nil && end == int64(len(tail)) {
			return latest, end, true
		}
	}
	return usage.Latest{}, 0, false
}

// buffers spares ReadUsage making one, which is most of a refresh's garbage.
var buffers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

func readSamples(r io.Reader, offset int64, latest *usage.Latest) (int64, error) {
	buffer := buffers.Get().(*bufio.Reader)
	defer buffers.Put(buffer)
	buffer.Reset(r)
	return checkpoint.ReadUsage(buffer, offset, func(sample *usage.Sample) error {
		if !plausible(sample) {
			return errImplausible
		}
		latest.Add(sample)
		return nil
	})
}

func unlessMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}
