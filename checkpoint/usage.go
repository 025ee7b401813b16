package checkpoint

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/usage"
)

// UsageFile holds a task's samples, in a RecordDir: each a usage.Sample behind
// its length in four big-endian bytes. Thinning replaces it with a new file.
const UsageFile = "usage"

const (
	// maxUsageBytes leaves 1 MiB of the promised 4 for usage.log. Until it is
	// renamed, a thinned copy counts too, so the two together must fit.
	maxUsageBytes = 2 << 20
	// maxSampleBytes bounds what decoding one record can allocate.
	maxSampleBytes = 256 << 10
)

// ReadUsage calls each with every whole sample in r, whose first byte is at
// offset in its file, and returns the offset after the last one. each may keep
// the sample; an error from it ends the reading and is returned. A torn tail is
// not an error, and other damage is a *DamageError.
//
// To follow a file, call again from the offset returned, and start over from
// zero when os.SameFile says that the name leads to a new file.
func ReadUsage(r io.Reader, offset int64, each func(*usage.Sample) error) (end int64, err error) {
	var eachErr error
	end, _, err = readFrames(r, offset, func(payload []byte) error {
		if len(payload) == 0 || len(payload) > maxSampleBytes {
			return fmt.Errorf("a sample has 1 to %d bytes, not %d", maxSampleBytes, len(payload))
		}
		sample := new(usage.Sample)
		if err := sample.Unmarshal(payload); err != nil {
			return err
		}
		eachErr = each(sample)
		return eachErr
	})
	if eachErr != nil {
		return end, eachErr
	}
	return end, err
}

// UsageWriter writes a UsageFile, and keeps it within 2 MiB by thinning. It is
// not safe for concurrent use.
type UsageWriter struct {
	dir   *dirfd.Dir
	file  *os.File // nil until the first sample
	size  int64    // of the whole records
	torn  bool     // a failed write may have left bytes beyond size
	limit int64
	frame []byte
}

// NewUsageWriter opens a RecordDir, which must exist. Call it before the task
// can rename that directory. The first sample creates the file, in place of
// whatever has its name.
func NewUsageWriter(recordDir string) (*UsageWriter, error) {
	dir, err := dirfd.Open(recordDir)
	if err != nil {
		return nil, err
	}
	return &UsageWriter{dir: dir, limit: maxUsageBytes}, nil
}

// Append adds a sample in one write. After an error, such as a full disk, that
// sample is lost, but the file is sound and later calls may succeed.
func (w *UsageWriter) Append(sample *usage.Sample) error {
	if size := sample.Size(); size > maxSampleBytes {
		return fmt.Errorf("a sample of %d bytes is above the limit of %d", size, maxSampleBytes)
	}
	payload, err := sample.Marshal()
	if err != nil {
		return err
	}
	w.frame = appendFrame(w.frame[:0], payload)
	if err := w.makeRoom(int64(len(w.frame))); err != nil {
		return err
	}
	if _, err := w.file.WriteAt(w.frame, w.size); err != nil {
		w.torn = true
		return err
	}
	w.size += int64(len(w.frame))
	return nil
}

// Close closes the file.
func (w *UsageWriter) Close() error {
	if w.file == nil {
		return w.dir.Close()
	}
	return errors.Join(w.file.Close(), w.dir.Close())
}

func (w *UsageWriter) makeRoom(bytes int64) (err error) {
	switch {
	case w.file == nil:
		w.file, err = w.dir.Create(UsageFile, os.O_RDWR, 0o644)
	case w.size+bytes > w.limit:
		err = w.replace()
	case w.torn:
		err = w.file.Truncate(w.size)
		w.torn = err != nil
	}
	return err
}

// replace puts a thinned copy in the file's place.
func (w *UsageWriter) replace() error {
	const tempName = UsageFile + ".new"
	file, err := w.dir.Create(tempName, os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	var size int64
	framed := func(sample *usage.Sample) int { return lengthBytes + sample.Size() }
	err = w.Thinned(int(w.limit/2), framed, func(sample *usage.Sample) error {
		payload, err := sample.Marshal()
		if err != nil {
			return err
		}
		n, err := out.Write(appendFrame(out.AvailableBuffer(), payload))
		size += int64(n)
		return err
	})
	if err == nil {
		err = out.Flush()
	}
	if err == nil {
		err = w.dir.Rename(tempName, w.dir, UsageFile)
	}
	if err != nil {
		return errors.Join(err, file.Close(), w.dir.Remove(tempName))
	}
	w.file.Close()
	w.file, w.size, w.torn = file, size, false
	return nil
}
